"""`graftmt average`: one checkpoint from the mean of several."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS
from graftmt.errors import UserError
from graftmt.store.files import user_path

logger = logging.getLogger(__name__)

SETTINGS = PLAIN_CHECKPOINT_SETTINGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="a checkpoint, or a run for its best one")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the new checkpoint's folder")
    of_a_run = parser.add_mutually_exclusive_group()
    of_a_run.add_argument("--all-checkpoints", action="store_true", help="take every checkpoint that a run has kept")
    of_a_run.add_argument("--last", type=int, metavar="N", help="take a run's N newest checkpoints")
    parser.add_argument("--overwrite", action="store_true", help="replace the checkpoint in DIR")


def run(arguments: argparse.Namespace, overrides: Sequence[str]) -> None:
    from graftmt.config import load_config
    from graftmt.store.outputs import output_folder
    from graftmt.store.selection import select_checkpoints

    config, output = load_config(None, overrides), user_path(arguments.output)
    selected = dict(select_checkpoints(arguments.checkpoints, arguments.all_checkpoints, arguments.last))
    folders = [folder.resolve() for folder in selected.values()]
    if len(set(folders)) < 2:
        raise UserError("Give two or more different checkpoints, or a run with --all-checkpoints or --last N.")
    inputs = [*folders, config.model.source_tokenizer, config.model.target_tokenizer]
    with output_folder(output, "checkpoint", arguments.overwrite, inputs) as folder:
        from graftmt.model.averaging import average_checkpoints

        average_checkpoints(list(selected.values()), folder, config)
    logger.info("Saved the mean of %s in %s.", ", ".join(selected), output)
