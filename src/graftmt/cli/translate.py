"""`graftmt translate`: text to text, line for line."""

import argparse
import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from xxhash import xxh3_128

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments
from graftmt.config import Config, load_config
from graftmt.errors import UserError
from graftmt.store.files import user_path, writing
from graftmt.store.outputs import Inputs, output_file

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
    from graftmt.store.runs import find_checkpoint

    config = load_config(None, overrides)
    source, target = arguments.input, arguments.output
    if source and (source.is_dir() or not source.exists()):
        raise UserError(f"There is no file {source}. Check the path given to --input.")
    model = [find_checkpoint(arguments.checkpoint), config.model.source_tokenizer, config.model.target_tokenizer]
    windows = input_windows(source, config.data.encoding)
    if target and target.is_file() and not (source.is_file() if source else sys.stdin.seekable()):
        windows = _unless_piped_from(target, windows, config.data.encoding)
    with _open_output(target, arguments.overwrite, [source or "-", *model]) as output:
        _translate_windows(arguments, config, windows, output)


def _translate_windows(
    arguments: argparse.Namespace, config: Config, windows: Iterable[list[str]], output: TextIO
) -> None:
    from graftmt.decoding.translator import Translator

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
    for window in windows:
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


@contextmanager
def _open_output(path: Path | None, overwrite: bool, inputs: Inputs) -> Iterator[TextIO]:
    """A file takes its name only when it is complete. If the job stops early, the lines so far stay beside it."""
    if path is None:
        with writing("standard output"):
            yield sys.stdout
    elif path.is_fifo() or path.is_char_device():
        with writing(path), path.open("w", encoding="utf-8") as stream:
            yield stream
    else:
        with output_file(path, overwrite, inputs, keep_unfinished=True) as new, new.open("w", encoding="utf-8") as file:
            yield file


def _unless_piped_from(target: Path, windows: Iterable[list[str]], encoding: str | None) -> Iterator[list[str]]:
    """Passes `windows` on, and raises at their end if they were the text of `target`. A pipe hides where it starts."""
    from graftmt.corpus.text import read_lines

    piped, kept = xxh3_128(), xxh3_128()
    for window in windows:
        piped.update("".join(map(str.strip, window)).encode())
        yield window
    # What cannot be read as text did not come through the pipe.
    with suppress(UserError):
        for line in read_lines(target, encoding):
            kept.update(line.strip().encode())
    if piped.digest() == kept.digest() != xxh3_128().digest():
        raise UserError(f"{target} is also an input of this command. Choose another name.")


def _log_summary(translator: "Translator", seconds: float) -> None:
    stats, engine = translator.stats, translator.engine
    counts = {"split": stats.split, "truncated": stats.truncated, "stopped at the cap": stats.capped}
    notes = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    lines = f"{stats.lines:,} line{'s' * (stats.lines != 1)}"
    logger.info("Translated %s in %.1f s with %s on %s%s.", lines, seconds, engine.name, engine.device, notes)
