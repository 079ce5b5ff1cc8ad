"""Bytes to text: gzip, encodings, line ends and normal form."""

import codecs
import gzip
import io
import logging
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from graftmt.errors import UserError
from graftmt.files import user_path

logger = logging.getLogger(__name__)

MAX_FIELD_CHARS = 1_000_000
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 100
_BLOCK_BYTES = 2**18


def normalize(text: str) -> str:
    """NFC, with each run of whitespace as one space and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_lines(path: str | Path, encoding: str | None = None) -> Iterator[str]:
    """A file's lines as typed, blank ones included, without their line ends."""
    with open_bytes(Path(path)) as file:
        yield from Text(file, str(path), encoding).lines()


def read_sentences(path: Path, encoding: str | None = None) -> Iterator[str]:
    """A file's lines in normal form, less the blank ones."""
    return filter(None, map(normalize, read_lines(path, encoding)))


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The file's content, unpacked if it is gzipped, and seekable even if it is a pipe."""
    try:
        opened = user_path(path).open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    with opened:
        file: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())
        is_gzip = file.read(2) == b"\x1f\x8b"
        packed_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        if is_gzip:
            file = cast(BinaryIO, gzip.GzipFile(fileobj=file))
            try:
                check_unpacked_size(str(path), packed_bytes, file.seek(_unpacked_limit(packed_bytes) + 1))
            except (OSError, EOFError, zlib.error) as error:
                raise UserError(f"{path} is a damaged gzip file ({error}). Copy or download it again.") from None
            file.seek(0)
        yield file


def check_unpacked_size(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > _unpacked_limit(packed_bytes):
        raise UserError(
            f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB and over {MAX_UNPACKED_RATIO} times its size, "
            "which is the limit. If it really is a corpus, save it as an uncompressed CSV."
        )


def _unpacked_limit(packed_bytes: int) -> int:
    return max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_bytes)


def too_long(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: over the limit of {MAX_FIELD_CHARS:,} characters. Split or remove it.")


class Text:
    """An open file as text. Each pass starts from the top, and only one may be under way."""

    def __init__(self, file: BinaryIO, name: str, encoding: str | None = None) -> None:
        self.file = file
        self.name = name
        self.encoding = encoding or self._detect_encoding()

    def blocks(self) -> Iterator[str]:
        self.file.seek(0)
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        for block in chain(iter(partial(self.file.read, _BLOCK_BYTES), b""), [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object[: error.start].decode(self.encoding, "ignore").count("\n")
                raise self._not_text(line) from None
            # Crawls and fixed-width exports leave a few NULs. Binary files and misread UTF-16 are full of them.
            if 5 * text.count("\0") > len(text):
                raise self._not_text(line)
            line += text.count("\n")
            # Files that were joined with `cat` have byte-order marks in the middle.
            yield text.replace("\ufeff", "").replace("\0", " ")

    def head(self) -> str:
        return next(self.blocks())

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._lines_by_block())

    def _lines_by_block(self) -> Iterator[list[str]]:
        # A lone CR is text, except in a file that ends its lines with nothing else, as Excel for Mac does.
        head = self.head().replace("\r\n", "\n")
        line_end = "\r" if head.count("\r") > head.count("\n") and not head.endswith("\n") else "\n"
        count, rest = 0, ""
        for block in self.blocks():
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

    def _detect_encoding(self) -> str:
        # ASCII says nothing, however much of it comes first. The sample is short, so that a damaged byte further on
        # is reported by its line and does not pass for a sign of another encoding.
        pages = iter(partial(self.file.read, 1024), b"")
        first = next(pages, b"")
        telling = (page for page in chain([first], pages) if not page.isascii())
        sample = b"".join(islice(telling, 4)) or first
        # HZ and UTF-7 are spelt in ASCII, so ordinary punctuation can pass for them.
        found = chardet.detect(sample, prefer_superset=True, compat_names=False, exclude_encodings=("hz", "utf-7"))
        encoding = found["encoding"] or "utf-8"
        if not (sample.isascii() or encoding.startswith("utf")):
            logger.info("Reading %s as %s. If that is wrong, set data.encoding.", self.name, encoding)
        return encoding

    def _not_text(self, line: int) -> UserError:
        return UserError(
            f"{self.name}, line {line}: this is not {self.encoding} text. "
            "Mend the line, save the file as UTF-8, or name its encoding, as in --data.encoding=cp949."
        )
