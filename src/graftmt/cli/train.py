"""`graftmt train`."""

import argparse
import shlex
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from graftmt.config import load_config
from graftmt.corpus.reader import check_corpora
from graftmt.training.threads import undo_launcher_thread_limit

SETTINGS = ("model", "data", "train", "generate", "wandb")
_SCORES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}
_SAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help="a YAML file, or the name of a shipped config such as ko2en.yaml")
    parser.add_argument("--overwrite", action="store_true", help="delete the run that is in the output folder")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    config = load_config(arguments.config, overrides)
    check_corpora(config.data)
    undo_launcher_thread_limit()
    from graftmt.training.run import train

    if results := train(config, overwrite=arguments.overwrite):
        _print_summary(results)


def _print_summary(results: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"Trained for {results['steps']:,} steps ({results['epochs']:.3g} epochs) in {results['train_seconds']:,.0f} "
        f"seconds. The best model is from step {results['best_step']:,}."
    )
    if scores := results["scores"]:
        shown = [key for key in _SCORES if key in next(iter(scores.values()))]
        table = Table("Set", *(_SCORES[key] for key in shown), "Length ratio", box=None, pad_edge=False)
        for name, found in scores.items():
            table.add_row(name, *(f"{found[key]:.1f}" for key in shown), f"{found['length_ratio']:.2f}")
        console.print("", table, sep="\n")
    for sample in results["samples"][:_SAMPLES]:
        console.print()
        for label, text in sample.items():
            console.print(Text.assemble((f"{label:<12}", "dim"), text), soft_wrap=True)
    folder = results["folder"]
    console.print(f"\nReport: {folder}/report.html\nNext:   graftmt translate {shlex.quote(folder)}", soft_wrap=True)
