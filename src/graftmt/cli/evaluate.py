"""`graftmt evaluate`: translate one set of pairs with each checkpoint, and compare them."""

import argparse
import logging
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments
from graftmt.cli.comparing import add_comparison_arguments, print_systems
from graftmt.errors import UserError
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
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="a corpus, or its source and target files (default: the run's validation set)",
    )
    parser.add_argument("--split", metavar="NAME", help="test, or a named validation set; or a split of --data")
    parser.add_argument("--ref", action="append", default=[], metavar="FILE", help="further references, a line each")
    add_comparison_arguments(parser)
    parser.add_argument("--no-loss", action="store_true", help="skip the loss, and so a second pass over the pairs")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="for translations and the report (default: new in runs/evaluations)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier evaluation in DIR")
    parser.add_argument("--wandb", action="store_true", help="log the scores to W&B; any --wandb.KEY implies it")
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    from graftmt.config import load_config
    from graftmt.evaluation.comparison import compare_checkpoints, find_evaluation_set, save_comparison
    from graftmt.reports.evaluation import write_evaluation_report
    from graftmt.store.outputs import output_folder
    from graftmt.store.selection import select_checkpoints

    config = load_config(None, overrides)
    if config.data.columns and not arguments.data:
        raise UserError("data.columns applies to --data FILE. Give that too, or leave it out.")
    if config.data.encoding and not (arguments.data or arguments.ref):
        raise UserError("data.encoding applies to --data and --ref. Give one of them too, or leave it out.")
    checkpoints = select_checkpoints(arguments.checkpoints, arguments.all_checkpoints)
    data = find_evaluation_set(checkpoints, config, arguments.data, arguments.split, arguments.ref)
    # Jobs that start in the same second get different folders.
    new_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    output = user_path(arguments.output or Path("runs", "evaluations", new_name))
    with output_folder(output, "evaluation", arguments.overwrite, [*data.files, *arguments.ref]) as folder:
        systems = compare_checkpoints(
            checkpoints,
            data,
            config,
            arguments.metrics,
            resamples=arguments.resamples,
            loss=not arguments.no_loss,
            device=arguments.device,
            engine=arguments.engine,
            quantization=arguments.quantization,
        )
        save_comparison(systems, folder)
        write_evaluation_report(
            folder / "report.html",
            systems,
            data.references,
            data_name=data.name,
            target_lang=data.target_lang,
            sources=data.sources,
            source_lang=data.source_lang,
        )
    print_systems(systems, arguments.json)
    logger.info("The translations, scores.json and report.html are in %s", output)
    if arguments.wandb or config.wandb.model_fields_set:
        from graftmt.tracking.wandb_runs import log_evaluation

        log_evaluation(config.wandb, [system.as_json() for system in systems])
