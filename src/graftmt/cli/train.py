"""`graftmt train`."""

import argparse
import shlex
from typing import Any

from rich.console import Console
from rich.text import Text

from graftmt.cli.comparing import print_table
from graftmt.cli.tuning.launcher import command_start, undo_launcher_thread_limit
from graftmt.cli.tuning.memory import ask_for_huge_pages
from graftmt.config import load_config
from graftmt.corpus.reader import check_corpora
from graftmt.progress import activity

SETTINGS = ("model", "data", "train", "generate", "wandb")
_SAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace the output folder's run with a new one")


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help="a YAML file, or the name of a shipped config such as ko2en.yaml")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    undo_launcher_thread_limit()
    ask_for_huge_pages()
    config = load_config(arguments.config, overrides)
    check_corpora(config.data)
    with activity("Working", bar=not config.train.trainer_keys.get("disable_tqdm")):
        from graftmt.training.libraries import silence_false_alarms
        from graftmt.training.run import train

        silence_false_alarms()

        results = train(
            config, overwrite=arguments.overwrite, started=command_start() if arguments.is_process else None
        )
    if results:
        _print_summary(results)


def _print_summary(results: dict[str, Any]) -> None:
    from graftmt.reports.scores import score_table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"Trained for {results['steps']:,} steps ({results['epochs']:.3g} epochs) in {results['train_seconds']:,.0f} "
        f"seconds. The best model is from step {results['best_step']:,}."
    )
    if parts := results.get("seconds"):
        spent = ", ".join(
            f"{part.replace('_', '-')} {seconds:,.0f}" for part, seconds in parts.items() if seconds >= 0.5
        )
        console.print(f"The command took {results['command_seconds']:,.0f} seconds: {spent}.")
    if scores := results["scores"]:
        table = score_table(scores)
        console.print()
        rows = [[name, *(cell.value for cell in cells)] for name, cells in table.rows.items()]
        print_table(["Set", *table.headings], rows)
    for sample in results["samples"][:_SAMPLES]:
        console.print()
        for label, text in sample.items():
            console.print(Text.assemble((f"{label:<12}", "dim"), text), soft_wrap=True)
    folder = results["folder"]
    console.print(f"\nReport: {folder}/report.html\nNext:   graftmt translate {shlex.quote(folder)}", soft_wrap=True)
