"""The checkpoints that a command's arguments stand for."""

from collections.abc import Sequence
from pathlib import Path

from graftmt.errors import UserError
from graftmt.store.files import user_path
from graftmt.store.runs import complete_checkpoints, find_checkpoint


def select_checkpoints(names: Sequence[str], every: bool = False, last: int | None = None) -> list[tuple[str, Path]]:
    """(name, folder) for each. A run stands for its best model, or else for `every` checkpoint or its `last` few."""
    if not names:
        raise UserError("Name at least one checkpoint.")
    if not every and last is None:
        return [(name, find_checkpoint(name)) for name in names]
    selected = []
    for name in names:
        run = user_path(name)
        if not (kept := complete_checkpoints(run) if run.is_dir() else []):
            raise UserError(f"{name} has no checkpoint-N folders that graftmt finished. Name the checkpoints.")
        if last is not None and not 0 < last <= len(kept):
            raise UserError(f"{name} has {len(kept)} checkpoints, so --last must be from 1 to {len(kept)}.")
        selected += [(str(run / folder.name), folder) for folder in kept[-(last or len(kept)) :]]
    return selected
