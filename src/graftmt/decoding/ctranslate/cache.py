"""Converted models, kept between commands under a cap on their total size."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import ctranslate2
from filelock import FileLock

from graftmt.errors import UserError
from graftmt.store.files import cache_root, digest
from graftmt.store.folders import fill_cache_entry, is_intact
from graftmt.store.hub import files_of_model

_SIZE_VARIABLE = "GRAFTMT_MODEL_CACHE_GB"
_DEFAULT_GIGABYTES = 10
# Raise this when the same checkpoint would be converted to other files.
_LAYOUT = 2
# An entry or its scratch. GRAFTMT_CACHE may name a folder in which users keep models of their own.
_OUR_NAME = re.compile(r"\.?[0-9a-f]{24}(\..+)?")


@contextmanager
def cached_conversion(checkpoint: Path, variant: str, convert: Callable[[Path], None]) -> Iterator[Path]:
    """The folder that `convert` filled, now or earlier. No other process evicts it until the block ends.

    A failure is not kept, since its cause, such as too little memory, may have passed by the next command.
    """
    root, max_bytes = cache_root() / "ctranslate2", max_cache_bytes()
    folder = root / _key(checkpoint, variant)
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        fill_cache_entry(folder, convert)
        os.utime(folder)
        _evict(root, max_bytes, keep=folder)
        yield folder


def _key(checkpoint: Path, variant: str) -> str:
    # Hashing the weights would take longer than loading them. Unlike mtime, ctime changes under `cp -p` too.
    # A file goes by its inode, so that its folder may be renamed.
    files = [file for file in files_of_model(checkpoint) if file.suffix != ".json" or file.name == "config.json"]
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    return digest(_LAYOUT, stamps, variant, version("graftmt"), ctranslate2.__version__)


def _evict(root: Path, max_bytes: float, keep: Path) -> None:
    """Remove the least recently used, and whatever a killed process left."""
    others = [folder for folder in root.iterdir() if _OUR_NAME.fullmatch(folder.name) and folder != keep]
    total = 0
    for folder in [keep, *sorted(others, key=lambda folder: -folder.stat().st_mtime_ns)]:
        if intact := is_intact(folder):
            total += sum(file.stat().st_size for file in folder.rglob("*"))
        if folder != keep and (total > max_bytes or not intact):
            shutil.rmtree(folder, ignore_errors=True)


def max_cache_bytes() -> float:
    text = os.environ.get(_SIZE_VARIABLE) or _DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError:
        raise UserError(f"{_SIZE_VARIABLE} is {text!r}, but should be a number of gigabytes, such as 10.") from None
