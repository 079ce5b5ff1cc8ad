"""Converted models, kept between commands under a cap on their total size."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import ctranslate2
from filelock import FileLock
from xxhash import xxh3_128

from graftmt.store.cache import MODELS, cache_root, entries_of, evict, remove
from graftmt.store.files import digest
from graftmt.store.folders import fill_cache_entry, is_intact
from graftmt.store.hub import files_of_model

# Raise this when the same checkpoint would be converted to other files.
_LAYOUT = 3
_SAMPLES, _SAMPLE_BYTES = 128, 4096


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
    files = [file for file in files_of_model(checkpoint) if file.suffix != ".json" or file.name == "config.json"]
    return digest(_LAYOUT, list(map(_stamp, files)), variant, version("graftmt"), ctranslate2.__version__)


def _stamp(file: Path) -> tuple[int, int, str]:
    """Hashing all of the weights would take longer than loading them. `cp -p` keeps a time, so some are hashed."""
    stat, sample = file.stat(), xxh3_128()
    with file.open("rb", buffering=0) as content:
        for start in range(0, stat.st_size, max(stat.st_size // _SAMPLES, _SAMPLE_BYTES)):
            content.seek(start)
            sample.update(content.read(_SAMPLE_BYTES))
    return stat.st_size, stat.st_mtime_ns, sample.hexdigest()
