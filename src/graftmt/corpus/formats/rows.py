"""The one shape that every format is read into."""

from collections.abc import Iterator
from dataclasses import dataclass

HEAD_ROWS = 200
"""How many rows decide a file's separator and columns."""

Row = tuple[int, list[str]]
"""The number of a line, spreadsheet row or record, and its cells."""


@dataclass(frozen=True)
class Table:
    name: str
    """The file, with the sheet or split where it has several."""
    rows: Iterator[Row]
    header: list[str] | None = None
    """Set where the format itself names its columns. Otherwise a header may be among the first rows."""


def has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))
