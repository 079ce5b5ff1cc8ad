"""From what a folder already holds to where a run starts: afresh, from a checkpoint, or not at all."""

import logging
import math
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from transformers import TrainerState

from graftmt.config import Config
from graftmt.config.loading import to_yaml
from graftmt.corpus.reader import corpus_files, text_files, validation_corpora
from graftmt.errors import UserError
from graftmt.files import read_json, user_path, write_text
from graftmt.tokenization.prepare import PreparedCorpus
from graftmt.training.folder import FINAL, RECORD, RESULTS, STATE, RunFolder
from graftmt.training.plan import Plan
from graftmt.training.ranking import Ranking, step_of
from graftmt.training.record import Record
from graftmt.training.schedule import Schedule
from graftmt.training.stopwatch import seconds_until

logger = logging.getLogger(__name__)

_ELSEWHERE = "choose another train.output_dir"


@dataclass(frozen=True)
class Start:
    record: Record
    checkpoint: Path | None = None
    """To resume from."""
    has_steps_left: bool = True
    is_finished: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    """What earlier starts spent on reaching the checkpoint, by part."""


def run_to_resume(folder: RunFolder, overwrite: bool) -> Record | None:
    """Locks the folder. A run that never reached a checkpoint has nothing to lose, and does not count."""
    folder.lock()
    if overwrite and any(int(os.environ.get(f"{name}_RESTART_COUNT", 0)) for name in ("SLURM", "TORCHELASTIC")):
        logger.warning("This job was requeued, so --overwrite does not apply again.")
    elif overwrite:
        return None
    return _read_record(folder) if folder.checkpoints() or (folder.path / FINAL).exists() else None


def find_start(folder: RunFolder, earlier: Record | None, now: Record, plan: Plan) -> Start:
    """Refuses whatever would lose work or mix two runs. Changes nothing."""
    if not earlier:
        return _fresh_start(folder, now, plan.config)
    if changes := now.changes_since(earlier):
        listed = "".join(f"\n  {change}" for change in changes)
        raise UserError(
            f"{folder.path} holds a run that cannot resume with these changes:{listed}\n"
            f"Undo them, {_ELSEWHERE}, or pass --overwrite to delete that run."
        )
    record = replace(now, run_id=earlier.run_id, chosen=earlier.chosen)
    checkpoints, finished = folder.checkpoints(), (folder.path / RESULTS).is_file()
    if not (checkpoints or finished):
        raise _cannot_go_on(folder, "its checkpoints are gone")
    state = TrainerState.load_from_json((folder.path if finished else checkpoints[-1]) / STATE)
    ranking = Ranking(plan.config.train, state)
    if minutes := plan.config.train.minutes:
        same = minutes == earlier.settings.get("train.minutes")
        record = replace(record, schedule=earlier.schedule if same else _schedule_for(minutes, state))
    steps = Schedule(record.schedule).steps if minutes else plan.steps
    has_steps_left = state.global_step < steps and not ranking.out_of_patience
    if finished and (now.has_length_of(earlier) or not has_steps_left):
        length = "minutes" if minutes else "max_steps" if plan.config.train.step_limit else "num_train_epochs"
        fix = "early_stopping_patience" if state.global_step < steps else length
        logger.info(
            "%s is finished. To train it further, raise train.%s. To start again, pass --overwrite.", folder.path, fix
        )
        return Start(record, has_steps_left=False, is_finished=True)

    # Going on replaces final/, which must not be the last copy of the best model.
    needed = {state.global_step, state.best_global_step or state.global_step}
    if finished and (gone := needed - set(map(step_of, checkpoints))):
        raise _cannot_go_on(folder, f"checkpoint-{min(gone)} is gone")
    if has_steps_left and not any(checkpoints[-1].glob("optimizer*")):
        raise _cannot_go_on(folder, f"{checkpoints[-1].name} has no optimiser state")
    logger.info("Resuming from %s, at step %d of %d.", checkpoints[-1], state.global_step, steps)
    return Start(record, checkpoints[-1], has_steps_left, seconds=seconds_until(state))


def _schedule_for(minutes: float, state: TrainerState) -> list[list[int]]:
    """A new budget, of which the steps so far have used a part."""
    spent = seconds_until(state)
    steps_left = (60 * minutes - sum(spent.values())) / spent["training"] * state.global_step
    return [[0, state.global_step + max(math.ceil(steps_left), 0)]]


def open_run(folder: RunFolder, start: Start, config: Config, corpus: PreparedCorpus, *, fp16: bool) -> None:
    """Clears away what came after `start`, and writes what describes the run."""
    if start.checkpoint:
        folder.delete([*folder.outcome(start.record.sets), *folder.torn_checkpoints()])
        # The Trainer would load fp16's loss scale even into a run that has given fp16 up.
        folder.delete([] if fp16 else start.checkpoint.glob("scaler.pt"))
        folder.forget_samples_after(step_of(start.checkpoint))
    elif replaced := _read_record(folder):
        folder.delete(folder.entries(replaced.sets))
    folder.open(asdict(start.record))
    write_text(folder.path / "config.yaml", to_yaml(config.model_dump(mode="json")))
    if not start.checkpoint:
        corpus.save_to_run(folder.path)


def _fresh_start(folder: RunFolder, now: Record, config: Config) -> Start:
    replaced = _read_record(folder)
    doomed = folder.entries(replaced.sets) if replaced else []
    if foreign := [entry for entry in folder.entries(now.sets) if entry not in doomed]:
        names = ", ".join(str(entry.relative_to(folder.path)) for entry in foreign)
        raise UserError(
            f"{folder.path} holds {names}, which no run of graftmt wrote and this one would replace. "
            f"Move what you want to keep, or {_ELSEWHERE}."
        )
    if doomed:
        _protect_inputs(folder, doomed, config)
    # A job that was killed before its first checkpoint is still the same run to W&B.
    retried = replaced and not folder.checkpoints() and not folder.outcome([]) and not now.changes_since(replaced)
    return Start(replace(now, run_id=replaced.run_id) if replaced and retried else now)


def _protect_inputs(folder: RunFolder, doomed: list[Path], config: Config) -> None:
    keys = ("checkpoint", "encoder", "decoder", "source_tokenizer", "target_tokenizer")
    inputs = {user_path(name): f"model.{key}" for key in keys if (name := getattr(config.model, key))}
    data = config.data
    inputs |= dict.fromkeys(text_files(data.monolingual), "data.monolingual")
    corpora = [("train", data.train), ("test", data.test)]
    for split, corpus in [*corpora, *(("validation", corpus) for corpus in validation_corpora(data).values())]:
        inputs |= dict.fromkeys(corpus_files(corpus, data, split) if corpus else [], f"data.{split}")
    for path, key in inputs.items():
        path = path.resolve()
        if path == folder.path.resolve() or any(path.is_relative_to(entry.resolve()) for entry in doomed):
            raise UserError(f"Starting again in {folder.path} would delete {path}, which {key} names; {_ELSEWHERE}.")


def _read_record(folder: RunFolder) -> Record | None:
    if not (path := folder.path / RECORD).exists():
        return None
    try:
        return Record(**read_json(path)).migrated()
    except TypeError:
        raise UserError(f"{path} was not written by this version of graftmt. Move it, or {_ELSEWHERE}.") from None


def _cannot_go_on(folder: RunFolder, reason: str) -> UserError:
    return UserError(
        f"{folder.path} cannot be trained further, since {reason}. Start a new run from its best model, with "
        f"--model.checkpoint={folder.path} and another train.output_dir."
    )
