"""JSON and JSON Lines, told apart by their content, since either is often saved under the other's name."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graftmt.corpus.formats.records import table_of_records, too_deep
from graftmt.corpus.formats.rows import Row, Table
from graftmt.corpus.text import Text
from graftmt.errors import UserError

_RESOURCES = "one language's strings by key, as apps keep them"
# Numbers stay as typed, and so do the tabs that scripts leave unescaped.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json_table(text: Text) -> Table:
    if _is_one_value_a_line(text.head()):
        lines = enumerate(text.lines(), 1)
        records = ((number, _decode(line, text.name, number)) for number, line in lines if line.strip())
        table = table_of_records(text.name, records)
    else:
        document = _decode(text.whole().rstrip() or "[]", text.name, 1)
        table = table_of_records(text.name, enumerate(_records_in(document, text.name), 1))
        if _may_be_resources(document):
            table = replace(table, otherwise=_RESOURCES)
    return replace(table, rows=_whole_characters(table))


def _is_one_value_a_line(head: str) -> bool:
    """Whether the first line, or the second in case the first is broken, is a whole value with no indent."""
    first, second, *_ = [*re.split(r"\s*[\r\n]", head.strip(), maxsplit=2), ""]
    return bool(second) and (first[0] + first[-1] in ("{}", "[]") or first[0] + second[0] + second[-1] == "{{}")


def _may_be_resources(document: Any) -> bool:
    """Strings by key, perhaps in sections. Unlike records, the sections have keys of their own."""
    if not isinstance(document, dict) or not all(isinstance(value, str | dict) for value in document.values()):
        return False
    sections = [frozenset(value) for value in document.values() if isinstance(value, dict)]
    return (len(sections) < len(document) or len(set(sections)) == len(sections)) and not _record_lists(document)


def _decode(document: str, name: str, line: int) -> Any:
    try:
        return _DECODER.decode(document)
    except json.JSONDecodeError as error:
        place = f"{name}, line {line + error.lineno - 1}"
        raise UserError(f"{place}: not valid JSON at character {error.colno} ({error.msg}). Mend the line.") from None
    except RecursionError:
        raise too_deep(name, line) from None


def _records_in(document: Any, name: str) -> list[Any]:
    """The records of a list, of a wrapper such as AI Hub's `{"data": [...]}`, or of any layout that pandas writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    groups = {key: value for key, value in document.items() if isinstance(value, dict | list) and value}
    if nested := _record_lists(document):
        records = max(nested, key=lambda values: (values is document.get("data"), len(values)))
        if isinstance(records[0], dict) and sum(set(map(str, other[0])) == set(records[0]) for other in nested) > 1:
            raise UserError(f"{name} holds several lists of such records. Save each list as a file of its own.")
        return records
    if len(groups) == len(document) > 1:
        if all(isinstance(column, list) for column in groups.values()):
            return _transposed({key: dict(enumerate(column)) for key, column in groups.items()})
        if all(isinstance(group, dict) for group in groups.values()):
            by_column = all(key.isdecimal() for group in groups.values() for key in group)
            return _transposed(groups) if by_column else list(groups.values())
    return [document]


def _record_lists(document: dict[str, Any]) -> list[list[Any]]:
    found = []
    wrappers = [document]
    for wrapper in wrappers:
        wrappers.extend(value for value in wrapper.values() if isinstance(value, dict))
        found += [value for value in wrapper.values() if isinstance(value, list) and value]
    return [values for values in found if isinstance(values[0], dict | list)]


def _transposed(columns: dict[str, Any]) -> list[dict[str, Any]]:
    indices = dict.fromkeys(index for column in columns.values() for index in column)
    return [{key: column.get(index) for key, column in columns.items()} for index in indices]


def _whole_characters(table: Table) -> Iterator[Row]:
    for line, cells in table.rows:
        if half := _SURROGATE.search(text := "".join(cells)):
            raise UserError(f"{table.name}, line {line}: {half[0]!a} is half a character. Remove the escape.")
        # An escaped NUL is padding, like a bare one.
        yield line, [cell.replace("\0", " ") for cell in cells] if "\0" in text else cells
