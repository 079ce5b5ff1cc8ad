"""`graftmt train`."""

import argparse
import os
import re
import shlex

from rich.console import Console
from rich.text import Text

from graftmt import api
from graftmt.cli.comparing import print_scores, print_table
from graftmt.cli.tuning.launcher import command_start, ending_by_signal_under_agent, undo_launcher_thread_limit
from graftmt.cli.tuning.memory import memory_tuned
from graftmt.config import Config
from graftmt.config.loading import SHIPPED_CONFIGS
from graftmt.training.results import Results

SETTINGS = ("model", "data", "train", "generate", "wandb")
_COMMON = [
    "data.train",
    "data.validation",
    "data.test",
    "data.source_lang",
    "data.target_lang",
    "model.encoder",
    "model.decoder",
    "model.checkpoint",
    "train.output_dir",
    "train.minutes",
    "train.num_train_epochs",
    "train.learning_rate",
    "generate.num_beams",
]
_FIRST_STOP = re.compile(r"[.:](?:\s|$)")
_SAMPLES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace the output folder's run with a new one")
    # Each recipe's first sentence says what it is for.
    recipes = {file.name: file.read_text("utf-8")[2:] for file in sorted(SHIPPED_CONFIGS.glob("*.yaml"))}
    settings = {f"--{key}": _description(*key.split(".")) for key in _COMMON}
    for title, entries in {"recipes, for --config": recipes, "common settings": settings}.items():
        lines = (f"{name:<26}{_FIRST_STOP.split(text)[0]}" for name, text in entries.items())
        parser.add_argument_group(title, "\n".join(lines))
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


def _description(section: str, key: str) -> str:
    return type(getattr(Config(), section)).model_fields[key].description


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help="a YAML file, or the name of a shipped config such as ko2en.yaml")


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    undo_launcher_thread_limit()
    started = command_start() if arguments.is_process else None
    with memory_tuned(), ending_by_signal_under_agent():
        results = api.train(arguments.config, overrides, overwrite=arguments.overwrite, started=started)
    if os.environ.get("RANK", "0") == "0":
        _print_summary(results)


def _print_summary(results: Results) -> None:
    from graftmt.reports.scores import adaptation_tables, score_table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"Trained for {results.steps:,} steps ({results.epochs:.3g} epochs) in {results.train_seconds:,.0f} "
        f"seconds. The best model is from step {results.best_step:,}."
    )
    if parts := results.seconds:
        spent = ", ".join(
            f"{part.replace('_', '-')} {seconds:,.0f}" for part, seconds in parts.items() if seconds >= 0.5
        )
        console.print(f"The command took {results.command_seconds:,.0f} seconds: {spent}.")
    if scores := results.scores:
        table = score_table(scores)
        console.print()
        rows = [[name, *(cell.value for cell in cells)] for name, cells in table.rows.items()]
        print_table(["Set", *table.headings], rows)
    for name, change in adaptation_tables(results.adaptation).items():
        console.print()
        print_scores(change, name)
    for sample in results.samples[:_SAMPLES]:
        console.print()
        for label, text in sample.items():
            console.print(Text.assemble((f"{label:<12}", "dim"), text), soft_wrap=True)
    folder = str(results.folder)
    console.print(f"\nReport: {folder}/report.html\nNext:   graftmt translate {shlex.quote(folder)}", soft_wrap=True)
