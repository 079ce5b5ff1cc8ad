"""From a run, a checkpoint or a hub id to the folder of one model."""

from pathlib import Path

from graftmt.errors import UserError
from graftmt.files import read_json, user_path
from graftmt.folders import is_model_name
from graftmt.tokenization.hub import model_folder, tokenizer_folder

WHOLE_MARK = "complete"


def find_checkpoint(name: str | Path, key: str = "checkpoint", weights: bool = True) -> Path:
    """The folder of one model. A run means its best model, also while it is unfinished."""
    folder = (model_folder if weights else tokenizer_folder)(name, key)
    if (folder / "config.json").is_file():
        return folder
    if (folder / "final" / "config.json").is_file():
        return folder / "final"
    # A run of plain transformers marks nothing, but writes its state last.
    unmarked = [] if _is_run(folder) else _checkpoints_with(folder, "trainer_state.json")
    if not (checkpoints := whole_checkpoints(folder) or unmarked):
        raise UserError(f"{key}: {name} holds no model: it has no config.json, final/ or finished checkpoint-N/.")
    # The state holds the path at the time of training, and the run may have moved since.
    best = Path(read_json(checkpoints[-1] / "trainer_state.json").get("best_model_checkpoint") or "").name
    return folder / best if folder / best in checkpoints else checkpoints[-1]


def run_folder_of(checkpoint: str | Path) -> Path | None:
    """The run that a folder is, or lies in."""
    folder = user_path(checkpoint).resolve()
    run = folder.parent if is_model_name(folder.name) else folder
    return run if _is_run(run) else None


def whole_checkpoints(run: str | Path) -> list[Path]:
    """The checkpoints that were written to the end, by step."""
    return _checkpoints_with(Path(run), WHOLE_MARK)


def _checkpoints_with(run: Path, file: str) -> list[Path]:
    found = [path.parent for path in run.glob(f"checkpoint-*/{file}")]
    steps = {int(step): path for path in found if (step := path.name.removeprefix("checkpoint-")).isdecimal()}
    return [steps[step] for step in sorted(steps)]


def _is_run(folder: Path) -> bool:
    return (folder / "config.yaml").is_file()
