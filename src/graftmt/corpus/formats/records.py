"""Records with named, possibly nested fields, as a table. `{"translation": {"ko": ...}}` has `translation.ko`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from graftmt.corpus.formats.rows import HEAD_ROWS, Row, Table
from graftmt.errors import UserError

MAX_NESTING = 50


def table_of_records(name: str, records: Iterable[tuple[int, Any]]) -> Table:
    """Records that are lists are rows like those of a CSV, with or without a header."""
    records = iter(records)
    head = list(islice(records, HEAD_ROWS))
    flat = ((line, _flatten(record, name, line)) for line, record in chain(head, records))
    if all(isinstance(record, list) for _, record in head):
        return Table(name, ((line, list(fields.values())) for line, fields in flat))
    header = list(dict.fromkeys(key for line, record in head for key in _flatten(record, name, line)))
    return Table(name, _rows(flat, header), header)


def cell_text(value: Any) -> str:
    """A value as a spreadsheet shows it."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # pandas stores a missing text as NaN.
        return "" if value != value else f"{value:.15g}"
    return "" if value is None or isinstance(value, bytes) else str(value)


def too_deep(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: nested past the limit of {MAX_NESTING} levels. Flatten the records.")


def _rows(records: Iterable[tuple[int, dict[str, str]]], header: list[str]) -> Iterator[Row]:
    for line, fields in records:
        cells = [fields.get(key, "") for key in header]
        # A record with none of the known fields is not blank, and must not vanish as if it were.
        yield line, cells if any(cells) else cells + list(fields.values())


def _flatten(record: Any, name: str, line: int, prefix: str = "", depth: int = 1) -> dict[str, str]:
    if depth > MAX_NESTING:
        raise too_deep(name, line)
    if not isinstance(record, dict | list):
        record = [record]
    fields = {}
    for key, value in record.items() if isinstance(record, dict) else enumerate(record, 1):
        column = f"{prefix}{key}".strip().casefold()
        if isinstance(value, str):
            fields[column] = value
        elif isinstance(value, dict | list):
            fields.update(_flatten(value, name, line, f"{column}.", depth + 1))
        else:
            fields[column] = cell_text(value)
    return fields
