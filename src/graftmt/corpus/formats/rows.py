"""The one shape that every format is read into."""

from collections.abc import Iterator
from dataclasses import dataclass

from graftmt.errors import UserError

HEAD_ROWS = 200
"""How many rows decide a file's separator and columns."""
MAX_COLUMNS = 16_384

Row = tuple[int, list[str]]
"""The number of a line, spreadsheet row or record, and its cells."""


@dataclass(frozen=True)
class Table:
    name: str
    """The file, with the sheet or split where it has several."""
    rows: Iterator[Row]
    header: list[str] | None = None
    """Set where the format itself names its columns. Otherwise a header may be among the first rows."""
    otherwise: str | None = None
    """The format that the file is in if its columns make no pairs."""


def has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def too_wide(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: over the limit of {MAX_COLUMNS:,} columns. Keep one pair a row.")


def unread_format(name: str, kind: str) -> UserError:
    fix = "Unpack it, and give the files inside."
    if not kind.endswith("archive"):
        fix = (
            "Save its pairs as CSV, xlsx, JSON Lines, TMX, XLIFF or PO, or as two text files with one sentence a line."
        )
    return UserError(f"{name} is {kind}, which graftmt does not read. {fix}")
