"""Converted models, kept between commands under a cap on their total size."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import ctranslate2
from filelock import FileLock

from graftmt.store.cache import MODELS, cache_root, entries_of, evict, remove
from graftmt.store.files import digest
from graftmt.store.folders import fill_cache_entry, is_intact
from graftmt.store.hub import files_of_model

# Raise this when the same checkpoint would be converted to other files.
_LAYOUT = 2


@contextmanager
def cached_conversion(checkpoint: Path, variant: str, convert: Callable[[Path], None]) -> Iterator[Path]:
    """The folder that `convert` filled, now or earlier. No other process evicts it until the block ends.

    A failure is not kept, since its cause, such as too little memory, may have passed by the next command.
    """
    root = cache_root() / MODELS
    folder = root / _key(checkpoint, variant)
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        fill_cache_entry(folder, convert)
        os.utime(folder)
        # What a killed process left.
        for broken in (entry for entry in entries_of(root) if not is_intact(entry)):
            remove(broken)
        evict(root, is_spared=lambda entry: entry == folder)
        yield folder


def _key(checkpoint: Path, variant: str) -> str:
    # Hashing the weights would take longer than loading them. Unlike mtime, ctime changes under `cp -p` too.
    # A file goes by its inode, so that its folder may be renamed.
    files = [file for file in files_of_model(checkpoint) if file.suffix != ".json" or file.name == "config.json"]
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    return digest(_LAYOUT, stamps, variant, version("graftmt"), ctranslate2.__version__)
