"""Paths as users type them, JSON files, and writes that a kill cannot leave half made."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graftmt.errors import UserError


def user_path(name: str | Path) -> Path:
    # Path.expanduser raises on the name of Excel's lock files, `~$book.xlsx`.
    return Path(os.path.expanduser(name))  # noqa: PTH111


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A scratch file that takes the name `path` once it is written and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Commands that share a sweep may write at the same moment.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False)


def write_json(path: Path, content: Any) -> None:
    write_text(path, f"{json_text(content)}\n")


def read_json(path: Path) -> dict[str, Any]:
    """A file that holds one object. A missing one is empty, since each of a model's settings files is optional."""
    if not path.is_file():
        return {}
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Copy or download it again.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is damaged (it holds no settings). Copy or download it again.")
    return content


def digest(*parts: Any) -> str:
    """A name for a cache entry, from everything that it depends on."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
