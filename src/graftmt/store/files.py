"""Paths as users type them, JSON files, and writes that a kill cannot leave half made."""

import errno
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from graftmt.errors import UserError

logger = logging.getLogger(__name__)

# safetensors, tokenizers and torch write from native code, and say why they failed only in words.
_NO_SPACE = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "PytorchStreamWriter failed writing",
    "unexpected pos",
)


def user_path(name: str | Path) -> Path:
    # Path.expanduser raises on the name of Excel's lock files, `~$book.xlsx`.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def unused_path(path: Path) -> Path:
    """`page.html`, or else the first of `page-2.html`, `page-3.html` and so on that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not os.path.lexists(name))


def is_disk_full(error: BaseException) -> bool:
    return not isinstance(error, UserError) and any(words in str(error) for words in _NO_SPACE)


@contextmanager
def system_faults_explained() -> Iterator[None]:
    """A full disk, or a file that cannot be opened, becomes a `UserError`."""
    try:
        yield
    except Exception as error:
        named = error if isinstance(error, OSError) and error.filename else None
        if is_disk_full(error):
            fault = "The disk is full, or a quota is used up" + (f", for {named.filename}" if named else "")
            raise UserError(f"{fault}. Free some space, and run the command again.") from error
        if named and not isinstance(error, BrokenPipeError):
            raise UserError(f"{named.filename}: {named.strerror}.") from error
        raise


@contextmanager
def writing(name: str | Path, scratch: Path | None = None) -> Iterator[None]:
    """A full disk becomes an `OSError` for `name`, unless the error already names a file outside `scratch`."""
    try:
        yield
    except Exception as error:
        file = getattr(error, "filename", None)
        if is_disk_full(error) and (not file or (scratch and Path(file).is_relative_to(scratch))):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(name)) from error
        raise


@contextmanager
def atomic_file(path: Path, keep_unfinished: bool = False) -> Iterator[Path]:
    """A scratch file that takes the name `path` once it is written and on the disk."""
    # Commands that share a sweep may write at the same moment.
    name = f"{path.name}.{os.getpid()}.partial"
    # In containers process ids repeat, so an earlier job's unfinished work may have this name.
    partial = unused_path(path.with_name(name)) if keep_unfinished else path.with_name(f".{name}")
    try:
        with writing(path, partial):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.touch()
            yield partial
            flush_to_disk(partial)
            partial.replace(path)
    finally:
        if keep_unfinished and partial.exists() and partial.stat().st_size:
            logger.warning("What was written so far is in %s.", partial)
        elif partial.exists():
            partial.unlink()


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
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


def file_digest(path: Path, algorithm: Any = "sha256") -> str:
    if not path.is_file():
        raise UserError(f"{path} is not a regular file, and it is read more than once. Save it to a file first.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest(*parts: Any) -> str:
    """A name for a cache entry, from everything that it depends on."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
