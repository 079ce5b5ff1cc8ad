"""What the cache folder holds, and keeping each part of it under a size."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from graftmt.errors import UserError
from graftmt.store.files import user_path

CORPORA, MODELS, TABLES, DATA_SETS = "corpora", "ctranslate2", "python-tables", "datasets"
TRANSLATIONS = "translations"
CONTENTS = {
    CORPORA: "Prepared corpora",
    MODELS: "Converted models",
    TRANSLATIONS: "Synthetic pairs",
    TABLES: "Data that was given in Python",
    DATA_SETS: "Where hub data sets lie",
}
_LIMITS = {
    CORPORA: ("GRAFTMT_CORPUS_CACHE_GB", 20),
    MODELS: ("GRAFTMT_MODEL_CACHE_GB", 10),
    TRANSLATIONS: ("GRAFTMT_TRANSLATION_CACHE_GB", 10),
}
# An entry or its scratch. GRAFTMT_CACHE may name a folder in which users keep files of their own.
_OUR_NAME = re.compile(r"\.?[0-9a-f]{24}(\..+)?")


def cache_root(chosen: str | Path | None = None) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "graftmt"
    return user_path(chosen or os.environ.get("GRAFTMT_CACHE") or default)


def entries_of(part: Path) -> list[Path]:
    """The most recently used first."""
    found = {}
    for entry in part.glob("*"):
        with suppress(FileNotFoundError):
            found[entry] = entry.stat().st_mtime_ns
    return sorted((entry for entry in found if _OUR_NAME.fullmatch(entry.name)), key=lambda entry: -found[entry])


def size_of(entry: Path) -> int:
    total = 0
    for file in (entry, *entry.rglob("*")):
        # Another command may be at work in it.
        with suppress(FileNotFoundError):
            total += file.stat().st_size * file.is_file()
    return total


def remove(entry: Path) -> None:
    if entry.is_dir():
        shutil.rmtree(entry, ignore_errors=True)
    else:
        entry.unlink(missing_ok=True)


def evict(part: Path, is_spared: Callable[[Path], bool]) -> None:
    """Removes the least recently used entries, down to the part's limit."""
    total, limit = 0, max_bytes(part.name)
    for entry in entries_of(part):
        total += size_of(entry)
        with suppress(FileNotFoundError):
            if total > limit and not is_spared(entry):
                remove(entry)


def max_bytes(part_name: str) -> float:
    if part_name not in _LIMITS:
        return float("inf")
    variable, default = _LIMITS[part_name]
    text = os.environ.get(variable) or default
    try:
        return float(text) * 1e9
    except ValueError:
        raise UserError(f"{variable} is {text!r}, but should be a number of gigabytes, such as 10.") from None
