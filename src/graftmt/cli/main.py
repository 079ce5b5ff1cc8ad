"""The `graftmt` command.

Each subcommand is the module of its name in this package, with `add_arguments(parser)`,
`run(arguments, overrides)` and `SETTINGS`, the sections or dotted keys that it honours.
"""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper

from graftmt.config.loading import dotted, parse_overrides, split_overrides
from graftmt.errors import UserError, nearest
from graftmt.progress import MessageStream
from graftmt.store.files import system_faults_explained, writing

COMMANDS = {
    "train": "Train a translator",
    "translate": "Translate text, line for line",
    "evaluate": "Score and compare checkpoints",
    "score": "Score and compare text files, with no model",
    "analyze": "Report what a corpus holds, before training on it",
    "pairs": "Print a corpus as it is read",
    "prepare": "Download models and prepare data, for offline compute nodes",
    "sweep": "Search over settings, with no server",
    "average": "Average the weights of checkpoints",
    "export": "Convert a checkpoint to CTranslate2",
    "serve": "Serve checkpoints over HTTP, with a page",
    "tokenizer": "Train a tokenizer",
    "cache": "Show what the caches hold, or empty them",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    _log_to_stderr()
    # Windows would write a redirected stdout in its code page, which lacks most of the world's letters.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with system_faults_explained():
            _dispatch(list(sys.argv[1:] if argv is None else argv), is_process=argv is None)
            with writing("standard output"):
                sys.stdout.flush()
    except UserError as error:
        _drop_unwritable_output()
        print(f"graftmt: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has enough.
        _drop_unwritable_output()
        return 1
    return 0


def _drop_unwritable_output() -> None:
    """Python would fail again when it flushes at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(argv: list[str], *, is_process: bool) -> None:
    """`is_process` says that this process was started for the command, whose time then includes its start-up."""
    parser = argparse.ArgumentParser(prog="graftmt", description="Train a translator from pretrained parts.")
    parser.add_argument("--version", action="version", version=f"graftmt {version('graftmt')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv or ["--help"])

    command = import_module(f"graftmt.cli.{argv[0]}")
    subparser = subparsers.choices[argv[0]]
    subparser.epilog = f"Settings are given as --section.key=value. Used here: {', '.join(command.SETTINGS) or 'none'}."
    command.add_arguments(subparser)
    flags, overrides = split_overrides(argv[1:])
    arguments = subparser.parse_args(flags, argparse.Namespace(is_process=is_process))
    _refuse_unused(argv[0], overrides, command.SETTINGS)
    command.run(arguments, overrides)


def _refuse_unused(command: str, overrides: list[str], settings: Sequence[str]) -> None:
    for key in dotted(parse_overrides(overrides)):
        if not any(f"{key}.".startswith(f"{used}.") or used.startswith(f"{key}.") for used in settings):
            hint = f"Did you mean {nearest(key, settings)}?" if settings else "It takes no settings."
            raise UserError(f"`graftmt {command}` has no setting {key}. {hint}")


def _log_to_stderr() -> None:
    logger = logging.getLogger("graftmt")
    # Launchers start the same command in every process, and one voice is enough.
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.handlers = [logging.StreamHandler(MessageStream())]
    logger.propagate = False
