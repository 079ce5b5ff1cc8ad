"""A command's output folder: checked before the work, and filled only when the work is done."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from graftmt.errors import UserError

# The files that tell each kind of folder. An export has a checkpoint's too, so the first match counts.
_MARKS = {
    "run": ("run.json",),
    "export": ("graftmt.json", "model.bin"),
    "checkpoint": ("graftmt.json",),
    "evaluation": ("scores.json",),
    "tokenizer": ("tokenizer.json", "training.yaml"),
}


@contextmanager
def output_folder(
    path: Path, kind: Literal["export", "checkpoint", "evaluation", "tokenizer"], overwrite: bool
) -> Iterator[Path]:
    """As `whole_folder`, for a path that a user gave. `overwrite` replaces only earlier output of the same kind."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give the name of a folder.")
    real = path.resolve()
    if is_model_name(real.name) and _kind_of(real.parent) == "run":
        raise UserError(f"{path} is where a run keeps one of its own models. Choose another folder.")
    # Hidden entries are a file manager's, or the scratch of a job that was killed.
    if path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        if (found := _kind_of(path)) != kind:
            held = f"holds {'an' if found[0] == 'e' else 'a'} {found}" if found else "is not empty"
            raise UserError(f"{path} {held}, and --overwrite replaces only an earlier {kind}. Choose another folder.")
        if not overwrite:
            raise UserError(f"{path} holds an earlier {kind}. Choose another folder, or add --overwrite.")
    with whole_folder(path) as scratch:
        yield scratch


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A scratch folder whose entries move into `path` on success. Entries of other names are never touched."""
    existed = path.exists()
    # Inside an existing folder, since it may be a mount point, or the only place that can be written.
    parent = path if existed else path.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        if not existed:
            new.rename(path)
            return
        for entry in list(new.iterdir()):
            if (path / entry.name).is_dir():
                (path / entry.name).rename(Path(scratch, f"old-{entry.name}"))
            entry.replace(path / entry.name)


def is_model_name(name: str) -> bool:
    """Whether a run keeps a model under this name."""
    return bool(re.fullmatch(r"final|checkpoint-\d+", name))


def _kind_of(folder: Path) -> str | None:
    return next((kind for kind, marks in _MARKS.items() if all((folder / mark).is_file() for mark in marks)), None)
