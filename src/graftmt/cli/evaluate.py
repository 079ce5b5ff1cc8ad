"""`graftmt evaluate`: translate sets of pairs with each checkpoint, and compare them."""

import argparse
import logging
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments, add_pipeline_arguments
from graftmt.cli.comparing import add_comparison_arguments, print_comparisons
from graftmt.config import load_config
from graftmt.store.files import user_path

logger = logging.getLogger(__name__)

SETTINGS = ("generate", "wandb", "data.columns", "data.encoding", *PLAIN_CHECKPOINT_SETTINGS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoints", nargs="+", metavar="CHECKPOINT", help="a run, a checkpoint, an export or a hub id"
    )
    parser.add_argument("--all-checkpoints", action="store_true", help="take every checkpoint that a run has kept")
    parser.add_argument(
        "--data",
        action="append",
        nargs="+",
        default=[],
        metavar="FILE",
        help="a corpus, or its source and target files; each --data is scored apart (default: the validation set)",
    )
    parser.add_argument("--split", metavar="NAME", help="test, or a named validation set; or a split of --data")
    parser.add_argument(
        "--ref", dest="references", action="append", default=[], metavar="FILE", help="further references, a line each"
    )
    add_comparison_arguments(parser)
    parser.add_argument(
        "--no-loss", dest="loss", action="store_false", help="skip the loss, and so a second pass over the pairs"
    )
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="for translations and the report (default: new in runs/evaluations)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier evaluation in DIR")
    parser.add_argument("--wandb", action="store_true", help="log the scores to W&B; any --wandb.KEY implies it")
    add_pipeline_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    from graftmt.evaluation.run import run_evaluation

    # Jobs that start in the same second get different folders.
    new_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    arguments.output = output = user_path(arguments.output or Path("runs", "evaluations", new_name))
    options = {name: value for name, value in vars(arguments).items() if name not in ("command", "is_process", "json")}
    compared = run_evaluation(config=load_config(None, overrides), **options)
    print_comparisons(compared, arguments.json)
    logger.info("The translations, scores.json and report.html are in %s", output)
