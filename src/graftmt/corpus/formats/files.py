"""Which format a file is in."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from graftmt.corpus.formats.delimited import read_delimited
from graftmt.corpus.formats.json_files import read_json_table
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.text import Text, open_bytes
from graftmt.errors import UserError

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
_ARCHIVES = {".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"}
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".tmx", *_WORKBOOKS, *_JSON, *_PARQUET}


def unpacked_name(path: Path) -> str:
    return path.name[:-3] if path.name.lower().endswith(".gz") else path.name


def suffix_of(path: Path) -> str:
    return Path(unpacked_name(path)).suffix.lower()


def read_tables(path: Path, encoding: str | None, languages: Sequence[str]) -> Iterator[Table]:
    """The file's one table, or one for each sheet. `languages` are the two to take from a translation memory."""
    name, suffix = str(path), suffix_of(path)
    if suffix in _ARCHIVES:
        raise UserError(f"{path} is an archive. Unpack it, and give the files inside.")
    # Each library is imported for its own format only, so that a small CSV is answered at once.
    with open_bytes(path) as file:
        if suffix in _WORKBOOKS:
            from graftmt.corpus.formats.spreadsheets import read_workbook

            yield from read_workbook(file, name, path.stat().st_size)
        elif suffix in _PARQUET:
            from graftmt.corpus.formats.arrow import read_parquet

            yield read_parquet(file, name, path.stat().st_size)
        elif suffix in (".tmx", ".xml"):
            from graftmt.corpus.formats.tmx import read_tmx

            yield read_tmx(Text(file, name, encoding), languages)
        else:
            text = Text(file, name, encoding)
            is_json = suffix in _JSON or text.head().lstrip().startswith(('{"', '[{"'))
            yield read_json_table(text) if is_json else read_delimited(text)
