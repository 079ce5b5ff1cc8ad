"""Pairs that are held in memory, saved as files, so that they are read as any file is and a run can resume on them."""

import glob
import json
import os
import re
import sys
from collections import Counter
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graftmt.corpus.headers import names_two_sides
from graftmt.errors import UserError
from graftmt.languages import SIDES
from graftmt.store.cache import TABLES, cache_root
from graftmt.store.files import digest, file_digest, flush_to_disk, writing

_FILE_NAME = re.compile(r".*\.[A-Za-z]\w*|\S*[/\\*]\S*")


def with_tables_saved(value: Any, cache_dir: str | Path | None = None) -> Any:
    """A `data` section, or one corpus, with a path in place of each DataFrame, data set and list of pairs.

    The files are named after their content, and lie under the section's own `cache_dir` if it sets one.
    """
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if _is_a(value, "datasets", "DatasetDict"):
        return str(_save(value, cache_dir))
    if isinstance(value, Mapping):
        cache_dir = value.get("cache_dir") or cache_dir
        # The key `dataset` takes the name of one.
        return {
            "path" if key == "dataset" and _is_table(item) else key: with_tables_saved(item, cache_dir)
            for key, item in value.items()
        }
    if isinstance(value, Iterator | ItemsView) and not (value := list(value)):
        raise UserError("The iterator holds no pairs. If it was read before, give a list in its place.")
    if _is_table(value):
        kind = type(value).__name__
        return str(_save({kind: value}, cache_dir) / f"{kind}.jsonl")
    return [with_tables_saved(item, cache_dir) for item in value] if _is_list(value) else value


def _is_a(value: Any, library: str, *classes: str) -> bool:
    """A library that nobody has imported has no instances, and importing it takes seconds."""
    return library in sys.modules and isinstance(value, tuple(getattr(sys.modules[library], name) for name in classes))


def _is_list(value: Any) -> bool:
    return (isinstance(value, Sequence) and not isinstance(value, str | bytes)) or _is_a(value, "numpy", "ndarray")


def _is_table(value: Any) -> bool:
    if _is_list(value):
        return any(map(_is_row, value))
    return _is_a(value, "pandas", "DataFrame", "Series") or _is_a(value, "datasets", "Dataset", "DatasetDict")


def _is_row(item: Any) -> bool:
    """Whether an item of a list is a pair. The others are corpora, such as `{source: FILE, target: FILE}`."""
    if _is_list(item):
        return any(isinstance(cell, str) and not _names_files(cell) for cell in item)
    if not isinstance(item, Mapping) or _is_table(item):
        return False
    if set(SIDES) <= item.keys():
        return not all(_names_files(item[side]) for side in SIDES)
    return item.keys().isdisjoint({"path", "dataset", *SIDES}) or names_two_sides(map(str, item))


def _names_files(value: Any) -> bool:
    """A mistyped name counts too, so that it is reported and not trained on."""
    if not isinstance(value, str) or "\0" in value:
        return isinstance(value, os.PathLike)
    return bool(_FILE_NAME.fullmatch(value) or glob.glob(value))  # noqa: PTH207


def _save(tables: Mapping[str, Any], cache_dir: str | Path | None) -> Path:
    """The folder that holds each table as NAME.jsonl."""
    root = cache_root(cache_dir).absolute() / TABLES
    root.mkdir(parents=True, exist_ok=True)
    with writing(root), TemporaryDirectory(prefix=".", dir=root) as scratch:
        files = {name: Path(scratch, f"{name}.jsonl") for name in tables}
        folder = root / digest({name: _write(table, name, files[name]) for name, table in tables.items()})
        folder.mkdir(exist_ok=True)
        for file in files.values():
            flush_to_disk(file)
            file.replace(folder / file.name)
    return folder


def _write(table: Any, name: str, path: Path) -> str:
    """Returns the hash of what was written."""
    what = f"The {name}" if name == type(table).__name__ else f"The {name} split"
    encode = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=_plain).encode
    # Half a character is written as its escape, which the reader reports with its row.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(f"{encode(record)}\n" for record in _records(table, what))
    if not path.stat().st_size:
        raise UserError(f"{what} holds no pairs. Give one that does, or leave it out.")
    return file_digest(path)


def _records(table: Any, what: str) -> Iterable[Mapping[Any, Any]]:
    if _is_a(table, "datasets", "Dataset"):
        return chain.from_iterable(batch.to_pylist() for batch in table.with_format("arrow").iter(1000))
    if not _is_a(table, "pandas", "DataFrame"):
        return _records_of_rows(table, None, what)
    # A named index was a column once. It comes last, so that the others keep their numbers.
    levels = {name: table.index.get_level_values(name) for name in table.index.names if name not in (None, *table)}
    rows = zip(*(column for _, column in table.items()), *levels.values(), strict=True)
    names = [*table.columns, *levels]
    return _records_of_rows(rows, None if names == list(range(len(names))) else names, what)


def _records_of_rows(rows: Iterable[Any], names: Sequence[Any] | None, what: str) -> Iterator[Mapping[Any, Any]]:
    """Rows with no `names` may begin with a header. Otherwise two cells are the source and the target."""
    keys = _distinct(names or ())
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) or hasattr(row, "_asdict"):
            yield dict(row) if isinstance(row, Mapping) else row._asdict()
        elif not _is_list(row):
            raise UserError(f"{what}: row {number}, {row!r:.60}, is not a pair. Give each as (source, target).")
        elif not keys and names_two_sides(map(str, row)):
            keys = _distinct(row)
        else:
            keys = keys or _distinct(SIDES if len(row) == 2 else range(1, len(row) + 1))
            if len(row) != len(keys):
                raise UserError(f"{what}: row {number} has {len(row)} items, and those before it have {len(keys)}.")
            yield dict(zip(keys, row, strict=True))


def _distinct(names: Iterable[Any]) -> list[str]:
    """Columns may share a name, and the fields of a record may not."""
    keys, seen = [], Counter[str]()
    for name in map(str, names):
        seen[folded := name.strip().casefold()] += 1
        keys.append(name if seen[folded] == 1 else f"{name} {seen[folded]}")
    return keys


def _plain(cell: Any) -> Any:
    """A cell of a type that JSON lacks."""
    if isinstance(cell, bytes) or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return cell.tolist() if hasattr(cell, "tolist") else str(cell)
