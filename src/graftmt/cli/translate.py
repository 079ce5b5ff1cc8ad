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

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS, add_engine_arguments, add_pipeline_arguments
from graftmt.config import Config, load_config
from graftmt.errors import UserError
from graftmt.store.files import user_path, writing
from graftmt.store.outputs import Inputs, output_file
from graftmt.text.documents import FORMATS, MAX_DOCUMENT_CHARS, format_of
from graftmt.text.flags import FlagCounts

if TYPE_CHECKING:
    from graftmt.decoding.translator import Translator

logger = logging.getLogger(__name__)

SETTINGS = ("generate", "data.encoding", *PLAIN_CHECKPOINT_SETTINGS)
_PROGRESS_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a run's folder, a checkpoint, an export or a hub id")
    parser.add_argument(
        "--input", type=_path, metavar="FILE", help="text, subtitles or Markdown (default: standard input)"
    )
    parser.add_argument("--format", choices=FORMATS, help="of the input (default: by its suffix, else text)")
    parser.add_argument("--output", type=_path, metavar="FILE", help="default: standard output")
    parser.add_argument("--overwrite", action="store_true", help="replace the output file")
    parser.add_argument("--json", action="store_true", help="print each line as JSON, with its confidence and flags")
    parser.add_argument("--n-best", type=int, metavar="N", help="print each line's N best, with scores, as JSON")
    parser.add_argument(
        "--batch-tokens", type=int, metavar="N", help="source tokens in a batch; lower it to save memory"
    )
    add_pipeline_arguments(parser)
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from graftmt.decoding.lines import input_windows
    from graftmt.store.runs import find_checkpoint

    config = load_config(None, overrides)
    source, target = arguments.input, arguments.output
    if source and (source.is_dir() or not source.exists()):
        raise UserError(f"There is no file {source}. Check the path given to --input.")
    if arguments.raw and (arguments.glossary or arguments.format not in (None, "text")):
        raise UserError("--raw hands each line to the model as it is, so it takes no --glossary or --format.")
    arguments.format = arguments.format or ("text" if arguments.raw else format_of(source))
    arguments.n_best = arguments.n_best if arguments.n_best is not None else _more_than_one(config)
    if arguments.n_best is not None and (arguments.json or arguments.format != "text"):
        raise UserError("An n-best list is JSON for each line of plain text. Leave out --json, and set --format text.")
    model = [find_checkpoint(arguments.checkpoint), config.model.source_tokenizer, config.model.target_tokenizer]
    windows = input_windows(source, config.data.encoding)
    if target and target.is_file() and not (source.is_file() if source else sys.stdin.seekable()):
        windows = _unless_piped_from(target, windows, config.data.encoding)
    with _open_output(target, arguments.overwrite, [source or "-", arguments.glossary, *model]) as output:
        _translate_windows(arguments, config, windows, output)


def _translate_windows(
    arguments: argparse.Namespace, config: Config, windows: Iterable[list[str]], output: TextIO
) -> None:
    from graftmt.decoding.translator import Translator

    typed = arguments.input is None and sys.stdin.isatty()
    translator = Translator.load(
        arguments.checkpoint,
        config,
        raw=arguments.raw,
        glossary=arguments.glossary,
        device=arguments.device,
        engine=arguments.engine,
        quantization=arguments.quantization,
        batch_tokens=arguments.batch_tokens,
        low_latency=typed,
    )
    if typed:
        logger.info("Type a sentence and press Enter. Ctrl-D ends.")

    start = reported = time.monotonic()
    flagged, number = FlagCounts(), 0
    for window in windows if arguments.format == "text" else [_document(windows)]:
        for text, flags in _translate(translator, window, arguments):
            output.write(f"{text}\n")
            flagged.add(number := number + 1, flags)
        output.flush()
        if typed:
            flagged.log()
            flagged = FlagCounts()
        elif time.monotonic() - reported > _PROGRESS_SECONDS:
            logger.info("%s lines so far", f"{number:,}")
            reported = time.monotonic()
    if not typed:
        lines, engine = f"{number:,} line{'s' * (number != 1)}", translator.engine
        logger.info(
            "Translated %s in %.1f s with %s on %s.", lines, time.monotonic() - start, engine.name, engine.device
        )
        flagged.log()


def _translate(
    translator: "Translator", lines: list[str], arguments: argparse.Namespace
) -> Iterator[tuple[str, list[str]]]:
    """Each line to print, with its flags."""
    if arguments.n_best is not None:
        for best in translator.translate_n_best(lines, arguments.n_best):
            yield json.dumps([translation._asdict() for translation in best], ensure_ascii=False), []
        return
    for line in translator.translate_lines_of(lines, arguments.format, confidence=arguments.json):
        fields = {"text": line.text, "confidence": line.confidence, "flags": line.flags}
        yield json.dumps(fields, ensure_ascii=False) if arguments.json else line.text, line.flags


def _document(windows: Iterable[list[str]]) -> list[str]:
    lines, chars = [], 0
    for window in windows:
        lines += window
        if (chars := chars + sum(map(len, window))) > MAX_DOCUMENT_CHARS:
            raise UserError(f"A document may have {MAX_DOCUMENT_CHARS:,} characters. Split it, or use --format text.")
    return lines


def _more_than_one(config: Config) -> int | None:
    return config.generate.num_return_sequences if config.generate.num_return_sequences > 1 else None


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
