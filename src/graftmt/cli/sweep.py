"""`graftmt sweep`: run a W&B sweep file with no server."""

import argparse
import logging
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from graftmt.cli.comparing import print_table
from graftmt.errors import UserError
from graftmt.store.files import json_text

if TYPE_CHECKING:
    from graftmt.sweeps.study import TrialResult

logger = logging.getLogger(__name__)

SETTINGS = ("model", "data", "train", "generate", "wandb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="SWEEP.yaml", help="a path, or a shipped sweep: sweeps/bayes or sweeps/grid")
    parser.add_argument("--count", type=_positive, metavar="N", help="stop at N trials in all, earlier ones included")
    parser.add_argument("--workers", type=_positive, default=1, metavar="N", help="trials at a time (default: 1)")
    parser.add_argument("--retry-failed", action="store_true", help="run the trials that failed once more")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each trial, unrounded")


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    import optuna

    from graftmt.sweeps.file import load_sweep
    from graftmt.sweeps.run import Sweep

    # The sweep reports its own progress.
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sweep = Sweep(load_sweep(arguments.file), overrides)
    results = sweep.run(arguments.count, arguments.workers, arguments.retry_failed)
    if arguments.json:
        print(json_text([asdict(result) for result in results]))
    else:
        _print_trials(results, sweep.file.metric.name)
    for result in results:
        if result.note:
            logger.warning("%s failed: %s", result.name, result.note)
    if results[0].state != "finished":
        raise UserError(f"No trial finished. See {sweep.log_of(results[0].name)}, then add --retry-failed.")
    logger.info("The best model is in %s", sweep.folder / results[0].name)
    logger.info("To train with its settings: graftmt train --config %s", shlex.quote(str(sweep.folder / "best.yaml")))


def _print_trials(results: Sequence["TrialResult"], metric: str) -> None:
    names = list(dict.fromkeys(name for result in results for name in result.values))
    rows = []
    for result in results:
        cells = ["" if result.score is None else result.score, result.reports, *map(result.values.get, names)]
        rows.append([result.name, result.state, *(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells)])
    print_table(["Trial", "State", metric, "Scored", *names], rows, text_columns=2)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)
