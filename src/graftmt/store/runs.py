"""From a run, a checkpoint or a hub id to the folder of one model."""

import logging
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from graftmt.errors import UserError
from graftmt.store.files import read_json, user_path
from graftmt.store.folders import is_model_name
from graftmt.store.hub import RUN_RECORD, model_folder, tokenizer_folder

logger = logging.getLogger(__name__)

FINAL = "final"
REPLACED = "replaced"
STATE = "trainer_state.json"
COMPLETE_MARK = "complete"


def find_checkpoint(name: str | Path, key: str = "checkpoint", weights: bool = True) -> Path:
    """The folder of one model. A run means its `final/`, or its best checkpoint if it has never finished."""
    folder = (model_folder if weights else tokenizer_folder)(name, key)
    if is_run(folder) and (model := _model_of_run(folder)):
        return model
    if (folder / "config.json").is_file():
        return folder
    if model := _model_of_run(folder):
        return model
    for replaced in reversed(replaced_runs(folder)):
        if model := _model_of_run(replaced):
            logger.warning("%s has saved no model yet, so this is the one that it will replace: %s.", name, model)
            return model
    raise UserError(f"{key}: {name} holds no model: it has no config.json, final/ or finished checkpoint-N/.")


def is_run(folder: Path) -> bool:
    return (folder / RUN_RECORD).is_file()


def run_folder_of(checkpoint: str | Path) -> Path | None:
    """The run that a folder is, or lies in."""
    folder = user_path(checkpoint).resolve()
    run = folder.parent if is_model_name(folder.name) else folder
    return run if is_run(run) else None


def complete_checkpoints(run: str | Path) -> list[Path]:
    """The checkpoints that were written to the end, by step.

    Copying can lose the empty marks, and plain transformers makes none. The state, which is written last, then
    stands for the mark, except in a checkpoint that is newer than the last known save, and may be cut short.
    """
    checkpoints = numbered(Path(run), "checkpoint")
    marked = [checkpoint for checkpoint in checkpoints if (checkpoint / COMPLETE_MARK).exists()]
    saved_step = _readable_record(Path(run)).get("saved_step", number_of(marked[-1]) if marked else math.inf)
    return [
        path for path in checkpoints if path in marked or (number_of(path) <= saved_step and (path / STATE).exists())
    ]


def replaced_runs(run: Path) -> list[Path]:
    """The earlier runs that `--overwrite` has set aside until this one finishes, oldest first."""
    return [folder for folder in numbered(run, REPLACED) if _readable_record(folder).get("is_set_aside")]


def numbered(folder: Path, prefix: str) -> list[Path]:
    """The entries that are named `prefix-N`, by N."""
    found = (path for path in folder.glob(f"{prefix}-*") if re.fullmatch(rf"{prefix}-[1-9][0-9]*", path.name))
    return sorted(found, key=number_of)


def number_of(path: Path) -> int:
    """A checkpoint's step."""
    return int(path.name.rpartition("-")[2])


def _model_of_run(run: Path) -> Path | None:
    if (run / FINAL / "config.json").is_file():
        return run / FINAL
    checkpoints = complete_checkpoints(run)
    while checkpoints:
        try:
            state = read_json(checkpoints[-1] / STATE)
        except UserError as damage:
            if len(checkpoints) == 1:
                raise
            logger.warning("%s Until then, %s is left out.", damage, checkpoints.pop().name)
        else:
            # The state holds the path at the time of training, and the run may have moved since.
            best = run / Path(state.get("best_model_checkpoint") or "").name
            return best if best in checkpoints else checkpoints[-1]
    return None


def _readable_record(run: Path) -> dict[str, Any]:
    """A damaged record stops training, but must not keep anyone from the run's models."""
    with suppress(UserError):
        return read_json(run / RUN_RECORD)
    return {}
