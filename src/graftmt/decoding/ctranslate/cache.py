"""Converted models, kept between commands under a cap on their total size."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import ctranslate2
from filelock import FileLock

from graftmt.config.cache import cache_root
from graftmt.decoding.engine import Unsupported
from graftmt.errors import UserError
from graftmt.files import digest

_SIZE_VARIABLE = "GRAFTMT_MODEL_CACHE_GB"
_DEFAULT_GIGABYTES = 10
_MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin")
_REFUSAL = "unsupported.txt"


@contextmanager
def cached_conversion(checkpoint: Path, variant: str, convert: Callable[[Path], None]) -> Iterator[Path]:
    """The folder that `convert` filled, now or earlier. No other process evicts it until the block ends.

    A refusal is kept too, so that a model which cannot be converted is tried once.
    """
    root, max_bytes = cache_root() / "ctranslate2", _max_bytes()
    folder = root / _key(checkpoint, variant)
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        if not folder.is_dir():
            _fill(folder, convert)
        os.utime(folder)
        _evict(root, max_bytes, keep=folder)
        if (folder / _REFUSAL).is_file():
            raise Unsupported((folder / _REFUSAL).read_text("utf-8"))
        yield folder


def _key(checkpoint: Path, variant: str) -> str:
    # Hashing the weights would take longer than loading them. Unlike mtime, ctime changes under `cp -p` too.
    # A file goes by its inode, so that its folder may be renamed.
    files = sorted(file for pattern in _MODEL_FILES for file in checkpoint.glob(pattern))
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    return digest(stamps, variant, version("graftmt"), ctranslate2.__version__)


def _fill(folder: Path, convert: Callable[[Path], None]) -> None:
    # One name serves, under the lock, so what a killed process leaves is cleared by the next.
    partial = folder.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        convert(partial)
        partial.rename(folder)
    except Unsupported as refusal:
        folder.mkdir()
        (folder / _REFUSAL).write_text(str(refusal), "utf-8")
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _evict(root: Path, max_bytes: float, keep: Path) -> None:
    """Remove the least recently used."""
    others = [folder for folder in root.iterdir() if folder.is_dir() and folder != keep]
    total = 0
    for folder in [keep, *sorted(others, key=lambda folder: -folder.stat().st_mtime_ns)]:
        total += sum(file.stat().st_size for file in folder.iterdir())
        if total > max_bytes and folder != keep:
            # Renamed first, so that an interrupted removal leaves nothing that passes for a model.
            shutil.rmtree(folder.rename(folder.with_suffix(".evicted")))


def _max_bytes() -> float:
    text = os.environ.get(_SIZE_VARIABLE) or _DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError:
        raise UserError(f"{_SIZE_VARIABLE} is {text!r}, but should be a number of gigabytes, such as 10.") from None
