"""Bytes to lines, for files and pipes alike, and the normal form of text."""

import codecs
import logging
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from graftmt.corpus.encoding import choose_encoding, is_plain_ascii
from graftmt.corpus.packing import open_bytes
from graftmt.corpus.signatures import binary_format, text_format
from graftmt.errors import UserError

logger = logging.getLogger(__name__)

MAX_FIELD_CHARS = 1_000_000
MAX_DOCUMENT_CHARS = 2**31
_BLOCK_BYTES = 2**18


def normalize(text: str) -> str:
    """NFC, with each run of whitespace as one space and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_lines(path: str | Path, encoding: str | None = None) -> Iterator[str]:
    """A file's lines as typed, blank ones included, without their line ends."""
    with open_bytes(Path(path)) as file:
        yield from Text(file, str(path), encoding).lines()


def read_sentences(path: Path, encoding: str | None = None) -> Iterator[str]:
    """A plain text file's lines in normal form, less the blank ones."""
    with open_plain_text(path, encoding) as text:
        yield from filter(None, map(normalize, text.lines()))


@contextmanager
def open_plain_text(path: Path, encoding: str | None) -> Iterator["Text"]:
    """A file of one sentence a line. In any other format, the tags or timestamps would pass for sentences."""
    with open_bytes(path) as file:
        text = Text(file, str(path), encoding)
        if kind := text_format(text.head()):
            raise not_plain_text(text.name, kind)
        yield text


def not_plain_text(name: str, kind: str) -> UserError:
    return UserError(f"{name} is {kind}, not plain text. Save its sentences as text, one a line.")


def too_long(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: over the limit of {MAX_FIELD_CHARS:,} characters. Split or remove it.")


class Text:
    """An open file or pipe as text. Each pass starts from the top, so a pipe has one, and only one may be under way."""

    def __init__(self, file: Any, name: str, encoding: str | None = None) -> None:
        self.name = name
        self.is_pipe = not file.seekable() or file.isatty()
        self._file = file
        self._start = 0 if self.is_pipe else file.tell()
        self._given = encoding
        self._chosen: str | None = None

    @property
    def encoding(self) -> str:
        return self._chosen or self._given or "utf-8"

    def blocks(self) -> Iterator[str]:
        line, encoding = 1, None
        for block in chain(self._byte_blocks(), [b""]):
            if encoding != self.encoding:
                encoding = self.encoding
                decoder = codecs.getincrementaldecoder(encoding)()
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(encoding, "ignore").count("\n")
                raise self._not_text(line) from None
            # Crawls and fixed-width exports leave a few NULs. Binary files and misread UTF-16 are full of them.
            if 5 * text.count("\0") > len(text):
                raise self._not_text(line)
            line += text.count("\n")
            # Files that were joined with `cat` have byte-order marks in the middle.
            yield text.replace("\ufeff", "").replace("\0", " ")

    def head(self) -> str:
        return next(self.blocks())

    def whole(self) -> str:
        """For the formats that are parsed as one document."""
        blocks, chars = [], 0
        for block in self.blocks():
            blocks.append(block)
            chars += len(block)
            if chars > MAX_DOCUMENT_CHARS:
                raise UserError(f"{self.name} is over the limit of 2 GB for one document. Save it as JSON Lines.")
        return "".join(blocks).rstrip("\x1a")

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self.arriving_lines())

    def arriving_lines(self) -> Iterator[list[str]]:
        """The whole lines that each read brings: one at a terminal, and a block's worth from a file."""
        blocks = self.blocks()
        head = ""
        while "\n" not in head and len(head) < _BLOCK_BYTES and (block := next(blocks, None)) is not None:
            head += block
        # A lone CR is text, except in a file that ends its lines with nothing else, as Excel for Mac does.
        lone_returns = head.count("\r") - head.count("\r\n")
        line_end = "\r" if lone_returns > head.count("\n") and not head.endswith("\n") else "\n"
        count, rest = 0, ""
        for block in chain([head], blocks):
            text = rest + block
            *lines, rest = text.split(line_end)
            # Only a line that began in an earlier block can be this long.
            if len(lines[0] if lines else rest) > MAX_FIELD_CHARS:
                raise too_long(self.name, count + 1)
            count += len(lines)
            yield [line.rstrip("\r") for line in lines] if "\r" in text else lines
        # DOS tools end a file with Ctrl-Z.
        if rest := rest.rstrip("\r\x1a"):
            yield [rest]

    def _byte_blocks(self) -> Iterator[bytes]:
        """The encoding is chosen on the way, since any amount of ASCII may come first."""
        if not self.is_pipe:
            self._file.seek(self._start)
        # A pipe gives what has arrived, so that no line waits for one that has not been typed.
        blocks = iter(partial(self._file.read1 if self.is_pipe else self._file.read, _BLOCK_BYTES), b"")
        for number, block in enumerate(blocks):
            if number == 0 and (kind := binary_format(block, self.name)):
                raise UserError(f"{self.name} is {kind}, not text. Unpack it, or save what it holds as text.")
            if not (self._chosen or is_plain_ascii(block)):
                # The first few bytes of a line are too few to judge by.
                sample = bytearray(block)
                while not sample.rstrip(b"\0").endswith(b"\n") and len(sample) <= _BLOCK_BYTES:
                    if not (more := next(blocks, b"")):
                        break
                    sample += more
                block = bytes(sample)
                self._chosen = choose_encoding(block, self._given)
                if not (self._given or self._chosen.startswith("utf")):
                    logger.info("Reading %s as %s. If that is wrong, set data.encoding.", self.name, self._chosen)
            yield block

    def _not_text(self, line: int) -> UserError:
        return UserError(
            f"{self.name}, line {line}: this is not {self.encoding} text. If the line is damaged, mend it. "
            "If the whole file is in another encoding, name it, as in --data.encoding=cp949 (Korean) or "
            "--data.encoding=cp1252 (Western European)."
        )
