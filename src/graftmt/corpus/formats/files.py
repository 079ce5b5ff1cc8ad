"""Which reader a file goes to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from graftmt.corpus.encoding import declared_encoding
from graftmt.corpus.formats.delimited import read_delimited
from graftmt.corpus.formats.json_files import read_json_table
from graftmt.corpus.formats.rows import Table, unread_format
from graftmt.corpus.packing import COMPRESSED_SUFFIXES, open_bytes
from graftmt.corpus.signatures import JSON, PO, TMX, XLIFF, binary_format, text_format
from graftmt.corpus.text import Text
from graftmt.store.cache import TABLES

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_TEXT_FORMATS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), JSON),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), XLIFF),
    ".tmx": TMX,
    ".po": PO,
}
# Their lines have no telling start, and some split at a comma.
_UNREAD_BY_SUFFIX = {
    ".yaml": "a YAML file",
    ".yml": "a YAML file",
    ".properties": "a Java properties file",
    ".xml": "XML that is neither TMX nor XLIFF",
    ".html": "an HTML page",
}
_START_BYTES = 2**14
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", *_WORKBOOKS, *_PARQUET, *_TEXT_FORMATS}
"""The cache's folder for tables that were given in memory."""


def unpacked_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name


def suffix_of(path: Path) -> str:
    return Path(unpacked_name(path)).suffix.lower()


def read_tables(path: Path, encoding: str | None, languages: Sequence[str]) -> Iterator[Table]:
    """The file's one table, or one for each sheet. `languages` are the two to take from a translation memory."""
    name, suffix = str(path), suffix_of(path)
    if path.parent.parent.name == TABLES:
        name = f"The table given in Python (saved as {path})"
    # Each library is imported for its own format only, so that a small CSV is answered at once.
    with open_bytes(path) as file:
        if suffix in _WORKBOOKS:
            from graftmt.corpus.formats.spreadsheets import read_workbook

            yield from read_workbook(file, name, path.stat().st_size)
        elif suffix in _PARQUET:
            from graftmt.corpus.formats.arrow import read_parquet

            yield read_parquet(file, name, path.stat().st_size)
        else:
            yield _read_text(file, name, suffix, encoding, languages)


def _read_text(file: BinaryIO, name: str, suffix: str, encoding: str | None, languages: Sequence[str]) -> Table:
    start = file.read(_START_BYTES)
    file.seek(0)
    if kind := binary_format(start, name):
        raise unread_format(name, kind)
    text = Text(file, name, encoding or declared_encoding(start))
    kind = text_format(text.head()) or _TEXT_FORMATS.get(suffix) or _UNREAD_BY_SUFFIX.get(suffix)
    if kind is None:
        return read_delimited(text)
    if kind == JSON:
        return read_json_table(text)
    if kind == TMX:
        from graftmt.corpus.formats.tmx import read_tmx

        return read_tmx(text, languages)
    if kind == XLIFF:
        from graftmt.corpus.formats.xliff import read_xliff

        return read_xliff(text, languages)
    if kind == PO:
        from graftmt.corpus.formats.po import read_po

        return read_po(text, languages)
    raise unread_format(name, kind)
