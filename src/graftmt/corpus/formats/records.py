"""Records with named, possibly nested fields, as a table. `{"translation": {"ko": ...}}` has `translation.ko`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from graftmt.corpus.formats.rows import HEAD_ROWS, MAX_COLUMNS, Row, Table, too_wide
from graftmt.corpus.headers import is_metadata, names_a_language, names_two_sides, role_of
from graftmt.errors import UserError

MAX_NESTING = 50


def table_of_records(name: str, records: Iterable[tuple[int, Any]]) -> Table:
    """Records that are lists are rows like those of a CSV, with or without a header."""
    records = iter(records)
    head = list(islice(records, HEAD_ROWS))
    while path := _path_to_pairs(name, head):
        records = _unnested(chain(head, records), path)
        head = list(islice(records, HEAD_ROWS))
    flat = ((line, _flatten(record, name, line)) for line, record in chain(head, records))
    if all(isinstance(record, list) for _, record in head):
        return Table(name, ((line, list(fields.values())) for line, fields in flat))
    header = list(dict.fromkeys(key for line, record in head for key in _flatten(record, name, line)))
    if len(header) > MAX_COLUMNS:
        raise too_wide(name, head[-1][0])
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


def _path_to_pairs(name: str, head: list[tuple[int, Any]]) -> tuple[str, ...]:
    """The keys that lead to a list of pairs within each record, such as a dialogue's turns.

    It holds most of the text, unlike a list of terms, and its items have two sides, unlike a chat's messages.
    """
    chars: Counter[tuple[str, ...]] = Counter()
    sides: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    outer_keys = set()
    for line, record in head:
        for path, value in _fields(record) if isinstance(record, dict) else ():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                for item in value[:HEAD_ROWS]:
                    fields = _flatten(item, name, line)
                    chars[path] += sum(map(len, fields.values()))
                    sides[path].update(key for key, text in fields.items() if _is_side(key, text))
            elif isinstance(value, str):
                chars[()] += len(value)
                outer_keys.add(str(path[-1]).casefold())
    if names_two_sides(outer_keys):
        return ()
    path = max(chars, key=chars.__getitem__, default=())
    counts = [count for _, count in sides[path].most_common(2)]
    return path if len(counts) == 2 and 2 * counts[1] > counts[0] else ()


def _fields(record: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    wrappers: list[tuple[tuple[str, ...], dict[str, Any]]] = [((), record)]
    for path, wrapper in wrappers:
        for key, value in wrapper.items():
            if isinstance(value, dict):
                wrappers.append(((*path, key), value))
            else:
                yield (*path, key), value


def _is_side(key: str, text: str) -> bool:
    is_worded = " " in text and any(map(str.isalpha, text))
    return is_worded or (not is_metadata(key) and (names_a_language(key) or role_of(key) is not None))


def _unnested(records: Iterable[tuple[int, Any]], path: tuple[str, ...]) -> Iterator[tuple[int, Any]]:
    """A record for each item of the list, which has the outer record's fields too."""
    for line, record in records:
        outer = {".".join(map(str, keys)): value for keys, value in _fields(record)} if isinstance(record, dict) else {}
        prefix = ".".join(map(str, path))
        items = outer.pop(prefix, None)
        if not isinstance(items, list) or not items:
            yield line, outer or record
            continue
        for item in items:
            fields = item.items() if isinstance(item, dict) else [(prefix, item)]
            yield line, outer | {f"{prefix}.{key}" if key in outer else key: value for key, value in fields}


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
    if len(record) > MAX_COLUMNS:
        raise too_wide(name, line)
    fields = {}
    for key, value in record.items() if isinstance(record, dict) else enumerate(record, 1):
        column = f"{prefix}{key}".strip().casefold()
        if isinstance(value, str):
            fields[column] = value
        elif isinstance(value, dict | list):
            fields.update(_flatten(value, name, line, f"{column}.", depth + 1))
            if len(fields) > MAX_COLUMNS:
                raise too_wide(name, line)
        else:
            fields[column] = cell_text(value)
    return fields
