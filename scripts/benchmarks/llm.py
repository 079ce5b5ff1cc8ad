"""One Tatoeba epoch with SmolLM2 as the decoder, beside distilgpt2: fitted, with a random bridge, and with LoRA.

    python scripts/benchmarks/llm.py TATOEBA --work runs/llm [--runs NAME ...]

TATOEBA is a folder with train.csv, dev.csv and test.csv. Prints a Markdown table.
"""

import argparse
from pathlib import Path

from measuring import Bench, print_table

RUNS = {
    "distilgpt2": ("ko2en.yaml", {}),
    "smollm2": ("ko2en-llm.yaml", {}),
    "lora": ("ko2en-llm.yaml", {"model.lora": 16}),
    "random-bridge": ("ko2en-llm.yaml", {"model.bridge": "random"}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tatoeba", type=Path, metavar="TATOEBA")
    parser.add_argument("--work", type=Path, default=Path("runs/llm"))
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    options = parser.parse_args()
    files = {"train": "train.csv", "validation": "dev.csv", "test": "test.csv"}
    common = {f"data.{key}": options.tatoeba / file for key, file in files.items()} | {"train.num_train_epochs": 1}
    rows = []
    for name in options.runs:
        recipe, settings = RUNS[name]
        run = Bench(options.work).train(name, common | settings, recipe)
        scores = (run["scores"][split][metric] for split in ("validation", "test") for metric in ("bleu", "chrf"))
        rows.append([name, round(run["command_seconds"]), round(run["train_seconds"]), run["optimiser_mb"], *scores])
    print_table(
        ["Run", "Whole command", "Training", "Optimiser MB", "Dev BLEU", "Dev chrF", "Test BLEU", "Test chrF"], rows
    )
