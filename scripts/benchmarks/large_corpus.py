"""Half an hour on 200,000 Japanese-English pairs, beside the stock `Seq2SeqTrainer`.

    python scripts/benchmarks/large_corpus.py DATA/kftt --work runs/large-corpus

graftmt's minutes cover its whole command, and stock's all go to training. graftmt translates the test set for both.
"""

import argparse
import sys
from pathlib import Path

from measuring import OUR_ALLOCATOR, Bench, print_table

from graftmt.config import load_config
from graftmt.store.files import read_json

STOCK_BATCH = 16


def compare(bench: Bench, data: Path, minutes: float) -> None:
    test = data / "test.ja", data / "test.en"
    settings = {"data.source_lang": "ja", "data.train": data / "train.*", "data.validation": data / "dev.*"}
    runs = {"graftmt": bench.train("graftmt", settings | {"train.minutes": minutes})}
    scores = {"graftmt": bench.evaluate("graftmt", "test", *test)}

    options = {"train": data / "train", "minutes": minutes, "batch-size": STOCK_BATCH, "save": bench.work / "stock"}
    flags = [*(f"--{key}={value}" for key, value in options.items()), "--languages", "ja", "en"]
    runs["Stock"] = bench.baseline("stock", sys.executable, "stock.py", *flags, **OUR_ALLOCATOR)
    # Stock's model gets the same guards against loops.
    halves, search = load_config("ko2en.yaml").model, read_json(bench.work / "graftmt/final/generation_config.json")
    same = [
        f"--generate.{key}={search[key]}" for key in ("max_length_ratio", "no_repeat_ngram_size", "renormalize_logits")
    ]
    same += [f"--model.source_tokenizer={halves.encoder}", f"--model.target_tokenizer={halves.decoder}"]
    scores["Stock"] = bench.evaluate(
        "stock", "test", *test, settings=[*same, "--data.source_lang=ja", "--data.target_lang=en"]
    )

    headings = ["Run", "Command, seconds", "Steps", "Pairs a second", "Test BLEU", "Test chrF", "Length"]
    rows = (
        [
            name,
            round(run["command_seconds"]),
            run["steps"],
            run["pairs_per_second"],
            score["bleu"],
            score["chrf"],
            f"{score['length_ratio']:.2f}",
        ]
        for (name, run), score in zip(runs.items(), scores.values(), strict=True)
    )
    print_table(headings, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="KFTT")
    parser.add_argument("--work", type=Path, default=Path("runs/large-corpus"))
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    compare(Bench(arguments.work), arguments.data, arguments.minutes)
