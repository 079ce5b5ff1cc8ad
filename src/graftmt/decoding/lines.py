"""Input in windows of lines, so that memory stays flat and no line waits for one that has not been typed."""

import codecs
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from graftmt.corpus.text import MAX_FIELD_CHARS, Text, read_lines, too_long
from graftmt.errors import UserError

WINDOW_LINES = 2048
WINDOW_CHARS = 2**19
_READ_BYTES = 2**18


def input_windows(path: Path | None, encoding: str | None = None) -> Iterator[list[str]]:
    """Of a file, or of standard input for None."""
    if path is None:
        stream = sys.stdin.buffer
        if stream.seekable() and not stream.isatty() and stream.tell() == 0:
            yield from _windows(Text(stream, "standard input", encoding).lines())
        else:
            yield from _arriving_windows(stream, "standard input", encoding)
    elif path.is_fifo() or path.is_char_device():
        with path.open("rb") as pipe:
            yield from _arriving_windows(pipe, str(path), encoding)
    else:
        yield from _windows(read_lines(path, encoding))


def _windows(lines: Iterable[str]) -> Iterator[list[str]]:
    window: list[str] = []
    chars = 0
    for line in lines:
        window.append(line)
        chars += len(line)
        if len(window) == WINDOW_LINES or chars >= WINDOW_CHARS:
            yield window
            window, chars = [], 0
    if window:
        yield window


def _arriving_windows(stream: Any, name: str, encoding: str | None) -> Iterator[list[str]]:
    """The whole lines that have arrived: one at a terminal, and a pipe's worth behind a fast writer."""
    block = stream.read1(_READ_BYTES)
    encoding = encoding or _encoding_of(block, name)
    decoder = codecs.getincrementaldecoder(encoding)()
    count, rest = 0, ""
    while True:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line = count + error.object[: error.start].decode(encoding, "ignore").count("\n") + 1
            raise UserError(
                f"{name}, line {line}: this is not {encoding} text. Name its encoding, as in --data.encoding=cp949."
            ) from None
        *lines, rest = (rest + text.replace("\ufeff", "")).split("\n")
        if len(lines[0] if lines else rest) > MAX_FIELD_CHARS:
            raise too_long(name, count + 1)
        count += len(lines)
        yield from _windows(lines)
        if not block:
            break
        block = stream.read1(_READ_BYTES)
    if rest:
        yield [rest]


def _encoding_of(first_block: bytes, name: str) -> str:
    """The block may be a few bytes that end within a character, too few to outweigh UTF-8."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(first_block)
    except UnicodeDecodeError:
        return Text(io.BytesIO(first_block), name).encoding
    return "utf-8"
