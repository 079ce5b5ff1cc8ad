"""Three pairs of real halves, each with a fitted and a random bridge, and the English to Korean recipe.

    python scripts/benchmarks/pairings.py TATOEBA --work runs/pairings

TATOEBA is a folder with train.csv, dev.csv and test.csv. Prints Markdown tables.
"""

import argparse
from pathlib import Path

from measuring import Bench, Result, print_table

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PAIRINGS = {
    "MiniLM with distilgpt2": (MINILM, "distilbert/distilgpt2"),
    "Multilingual DistilBERT with distilgpt2": (
        "distilbert/distilbert-base-multilingual-cased",
        "distilbert/distilgpt2",
    ),
    "XLM-R with GPT-2": ("FacebookAI/xlm-roberta-base", "openai-community/gpt2"),
}
EPOCHS = 0.25


def train_pairing(bench: Bench, tatoeba: Path, name: str, bridge: str) -> Result:
    encoder, decoder = PAIRINGS[name]
    settings = {"model.encoder": encoder, "model.decoder": decoder, "model.bridge": bridge}
    # A model with a random bridge may never stop by itself.
    settings |= {"data.validation_pairs": 0, "train.num_train_epochs": EPOCHS, "generate.max_new_tokens": 40}
    files = {"data.train": tatoeba / "train.csv", "data.test": tatoeba / "test.csv"}
    return bench.train(f"{name.replace(' ', '-')}-{bridge}", settings | files)


def train_en2ko(bench: Bench, tatoeba: Path) -> Result:
    files = {"train": "train.csv", "validation": "dev.csv", "test": "test.csv"}
    return bench.train("en2ko", {f"data.{key}": tatoeba / file for key, file in files.items()}, "en2ko.yaml")


def cells(run: Result) -> list[object]:
    return [round(run["train_seconds"]), run["scores"]["test"]["bleu"], run["scores"]["test"]["chrf"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tatoeba", type=Path, metavar="TATOEBA")
    parser.add_argument("--work", type=Path, default=Path("runs/pairings"))
    options = parser.parse_args()
    bench, scores = Bench(options.work), ["Seconds", "Test BLEU", "Test chrF"]
    rows = [
        [name, bridge, *cells(train_pairing(bench, options.tatoeba, name, bridge))]
        for name in PAIRINGS
        for bridge in ("fitted", "random")
    ]
    print_table(["Halves", "Bridge", *scores], rows)
    print_table(["Recipe", *scores], [["en2ko.yaml", *cells(train_en2ko(bench, options.tatoeba))]])
