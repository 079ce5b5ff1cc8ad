"""`graftmt translate`: text to text, line for line."""

import argparse
import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments
from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.files import user_path

if TYPE_CHECKING:
    from graftmt.decoding.translator import Translator

logger = logging.getLogger(__name__)

SETTINGS = ("generate", "data.encoding", *PLAIN_CHECKPOINT_SETTINGS)
_PROGRESS_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a run's folder, a checkpoint, an export or a hub id")
    parser.add_argument("--input", type=_path, metavar="FILE", help="one sentence a line (default: standard input)")
    parser.add_argument("--output", type=_path, metavar="FILE", help="default: standard output")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file")
    parser.add_argument("--n-best", type=int, metavar="N", help="print each line's N best, with scores, as JSON")
    parser.add_argument(
        "--batch-tokens", type=int, metavar="N", help="source tokens in a batch; lower it to save memory"
    )
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from graftmt.decoding.lines import input_windows
    from graftmt.decoding.translator import Translator

    config = load_config(None, overrides)
    _check_files(arguments.input, arguments.output, arguments.overwrite)
    typed = arguments.input is None and sys.stdin.isatty()
    translator = Translator.load(
        arguments.checkpoint,
        config,
        device=arguments.device,
        engine=arguments.engine,
        quantization=arguments.quantization,
        batch_tokens=arguments.batch_tokens,
        low_latency=typed,
    )
    count = arguments.n_best
    if count is None and config.generate.num_return_sequences > 1:
        count = config.generate.num_return_sequences
    if typed:
        logger.info("Type a sentence and press Enter. Ctrl-D ends.")

    start = reported = time.monotonic()
    with _open_output(arguments.output) as output:
        for window in input_windows(arguments.input, config.data.encoding):
            output.writelines(f"{line}\n" for line in _translate(translator, window, count))
            output.flush()
            if not typed and time.monotonic() - reported > _PROGRESS_SECONDS:
                logger.info("%s lines so far", f"{translator.stats.lines:,}")
                reported = time.monotonic()
    if not typed:
        _log_summary(translator, time.monotonic() - start)


def _translate(translator: "Translator", lines: list[str], count: int | None) -> list[str]:
    first_line = translator.stats.lines + 1
    if count is None:
        return translator.translate(lines, first_line=first_line)
    lists = translator.translate_n_best(lines, count, first_line=first_line)
    return [json.dumps([translation._asdict() for translation in best], ensure_ascii=False) for best in lists]


def _path(text: str) -> Path | None:
    return None if text == "-" else user_path(text)


def _check_files(source: Path | None, target: Path | None, overwrite: bool) -> None:
    """Before the model loads, which can take a while."""
    if source and (source.is_dir() or not source.exists()):
        raise UserError(f"There is no file {source}. Check the path given to --input.")
    if target and target.is_dir():
        raise UserError(f"{target} is a folder. Give --output the name of a file.")
    if target and target.is_file():
        if source and source.samefile(target):
            raise UserError(f"{target} is also the input. Give --output another name.")
        if not overwrite:
            raise UserError(f"{target} exists. Choose another name, or pass --overwrite.")


@contextmanager
def _open_output(path: Path | None) -> Iterator[TextIO]:
    """A file takes its name only when it is whole. If the job stops early, the lines so far stay beside it."""
    if path is None:
        yield sys.stdout
    elif path.is_fifo() or path.is_char_device():
        with path.open("w", encoding="utf-8") as stream:
            yield stream
    else:
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("w", encoding="utf-8") as file:
                yield file
            partial.replace(path)
        finally:
            if partial.exists() and partial.stat().st_size:
                logger.warning("The lines translated so far are in %s.", partial)
            else:
                partial.unlink(missing_ok=True)


def _log_summary(translator: "Translator", seconds: float) -> None:
    stats, engine = translator.stats, translator.engine
    counts = {"split": stats.split, "truncated": stats.truncated, "stopped at the cap": stats.capped}
    notes = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    lines = f"{stats.lines:,} line{'s' * (stats.lines != 1)}"
    logger.info("Translated %s in %.1f s with %s on %s%s.", lines, seconds, engine.name, engine.device, notes)
