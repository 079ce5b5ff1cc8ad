"""Folders that are filled only when the work is done, so that a kill or a full disk costs no earlier result."""

import logging
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from graftmt.errors import UserError
from graftmt.store.files import flush_to_disk, read_json, write_json, writing

logger = logging.getLogger(__name__)

_WORK = ".graftmt-partial"
_PLAN = "plan.json"
_SIZES = "sizes.json"
# Readers know a result by these. They leave first and arrive last, so a part never passes for all of it.
_TELLING = ("config.json", "tokenizer.json", "scores.json")


@contextmanager
def atomic_folder(path: Path, outdated: Callable[[list[str]], Iterable[str]] = lambda names: ()) -> Iterator[Path]:
    """A scratch folder whose files move into `path` on success, in place of any with the same names.

    `outdated` is given those names just before. It returns further files to remove, or raises to call the move off.
    """
    real = path.resolve()
    # Inside an existing folder, since it may be a mount point, or the only place that can be written.
    work = real / _WORK if real.is_dir() else real.with_name(f".{real.name}{_WORK}")
    with writing(path, work), _locked(work, path):
        _settle(work)
        try:
            (new := work / "new").mkdir()
            yield new
            if work.parent != real:
                new.rename(real)
                return
            arriving = file_names(new)
            leaving = [name for name in {*outdated(arriving), *arriving} if (real / name).is_file()]
            for name in arriving:
                flush_to_disk(new / name)
            write_json(work / _PLAN, {"leaving": _telling_last(leaving)[::-1], "arriving": _telling_last(arriving)})
            _settle(work)
        finally:
            # Also ends a move that Ctrl-C cut short.
            _settle(work)


def fill_cache_entry(entry: Path, build: Callable[[Path], None]) -> None:
    """Builds `entry`, unless it is there and intact. The caller holds a lock on it."""
    if is_intact(entry):
        return
    if entry.exists():
        logger.info("The cache entry %s is incomplete, so it is built again.", entry)
        shutil.rmtree(entry)
    with atomic_folder(entry) as new:
        build(new)
        write_json(new / _SIZES, {name: (new / name).stat().st_size for name in file_names(new)})


def is_intact(entry: Path) -> bool:
    """Whether every file of a cache entry has the size that it was written with."""
    try:
        sizes = read_json(entry / _SIZES)
        return bool(sizes) and all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, UserError):
        return False


def file_names(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def is_model_name(name: str) -> bool:
    """Whether a run keeps a model under this name."""
    return bool(re.fullmatch(r"final|checkpoint-\d+", name))


@contextmanager
def _locked(work: Path, path: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, so whatever its holder finds in `work` is a dead job's."""
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another command is writing {path}. Wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (work / "lock").unlink(missing_ok=True)
            work.rmdir()


def _settle(work: Path) -> None:
    """Carries out the planned move, if there is one, and clears the scratch. After a kill it goes on where it was.

    All old files leave before a new one arrives. So the two are never mixed, and `new` or `old` always has a full set.
    """
    plan = read_json(work / _PLAN)
    for name in plan.get("leaving", ()):
        if not (work / "old" / name).exists():
            _move(work.parent / name, work / "old" / name)
    for name in plan.get("arriving", ()):
        _move(work / "new" / name, work.parent / name)
    (work / _PLAN).unlink(missing_ok=True)
    for entry in work.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != "lock":
            entry.unlink()


def _move(file: Path, destination: Path) -> None:
    if file.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        file.replace(destination)


def _telling_last(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (name in _TELLING, name))
