"""Input in windows of lines, so that memory stays flat and no line waits for one that has not been typed."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from graftmt.corpus.text import Text, read_lines

WINDOW_LINES = 2048
WINDOW_CHARS = 2**19


def input_windows(path: Path | None, encoding: str | None = None) -> Iterator[list[str]]:
    """Of a file, or of standard input for None."""
    if path is None:
        yield from _stream_windows(sys.stdin.buffer, "standard input", encoding)
    elif path.is_fifo() or path.is_char_device():
        with path.open("rb") as pipe:
            yield from _stream_windows(pipe, str(path), encoding)
    else:
        yield from _windows(read_lines(path, encoding))


def _stream_windows(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[list[str]]:
    text = Text(stream, name, encoding)
    for lines in text.arriving_lines() if text.is_pipe else [text.lines()]:
        yield from _windows(lines)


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
