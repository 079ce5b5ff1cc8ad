"""From what a folder already holds to where a run starts: afresh, from a checkpoint, or not at all."""

import logging
import math
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from transformers import TrainerState

from graftmt.config import Config
from graftmt.config.loading import to_yaml
from graftmt.errors import UserError
from graftmt.store.files import read_json, write_text
from graftmt.store.model_files import first_damage, model_damage, resuming_damage
from graftmt.store.runs import FINAL, STATE, number_of
from graftmt.training.planning.plan import Plan
from graftmt.training.state.clock import seconds_until
from graftmt.training.state.folder import RunFolder
from graftmt.training.state.ownership import RESULTS, SAMPLES, SETTINGS, has_outcome, own_files
from graftmt.training.state.protection import protect_files, refuse_model_folder
from graftmt.training.state.ranking import Ranking
from graftmt.training.state.record import ELSEWHERE, Record, read_record
from graftmt.training.state.schedule import Schedule

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    record: Record
    checkpoint: Path | None = None
    """To resume from."""
    has_steps_left: bool = True
    is_finished: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    """What earlier starts spent on reaching the checkpoint, by part."""
    damaged: dict[Path, str] = field(default_factory=dict)
    """The checkpoints that are passed over, with the reasons."""


def lock_and_read(folder: RunFolder, overwrite: bool) -> Record | None:
    """Locks the folder. With `overwrite`, only an unfinished run that was itself started with it may be resumed."""
    refuse_model_folder(folder.path)
    folder.lock()
    earlier = read_record(folder.path)
    return earlier if earlier and _holds_work(folder, earlier) and (earlier.is_overwriting or not overwrite) else None


def find_start(folder: RunFolder, earlier: Record | None, now: Record, plan: Plan, overwrite: bool) -> Start:
    """Refuses whatever would lose work or mix two runs. Changes nothing."""
    if not earlier:
        return _fresh_start(folder, now, plan.settings)
    if changes := now.changes_since(earlier, length_too=overwrite):
        listed = "".join(f"\n  {change}" for change in changes)
        raise UserError(
            f"{folder.path} holds a run that cannot resume with these changes:{listed}\n"
            f"Undo them, {ELSEWHERE}, or pass --overwrite to replace that run."
        )
    outcome_damage = None
    if earlier.stage == "finished" or (earlier.stage is None and (folder.path / RESULTS).exists()):
        outcome_damage = first_damage([folder.path / RESULTS, folder.path / STATE]) or model_damage(folder.path / FINAL)
        if not outcome_damage and _stays_finished(folder, earlier, now, plan):
            return Start(earlier, has_steps_left=False, is_finished=True)
    protect_files(folder, plan.settings, now, earlier, is_resumed=True)
    return _resumed_start(folder, earlier, now, plan, outcome_damage)


def open_run(folder: RunFolder, start: Start, plan: Plan, *, fp16: bool) -> None:
    """Clears away what came after `start`, and writes what describes the run. An earlier result stays."""
    for checkpoint, damage in start.damaged.items():
        logger.warning("%s, so %s was moved to %s.", damage, checkpoint.name, folder.set_checkpoint_aside(checkpoint))
    if start.checkpoint:
        # The Trainer would load fp16's loss scale even into a run that has given fp16 up.
        folder.delete([] if fp16 else start.checkpoint.glob("scaler.pt"))
        folder.forget_samples_after(number_of(start.checkpoint))
    elif replaced := read_record(folder.path):
        if _holds_work(folder, replaced):
            logger.info("The earlier run is kept in %s until this one finishes.", folder.set_run_aside(replaced))
        folder.update_record(stage="replaced")
        folder.delete(own_files(folder.path, replaced))
    folder.open(start.record)
    folder.tidy()
    write_text(folder.path / SETTINGS, to_yaml(plan.settings.model_dump(mode="json")))
    if not start.checkpoint:
        plan.corpus.save_to_run(folder.path)


def _holds_work(folder: RunFolder, record: Record) -> bool:
    """Whether the run ever saved a model, wherever that is now."""
    has_saved = (folder.path / SAMPLES).exists() if record.stage is None else record.saved_step > 0
    return record.stage != "replaced" and (has_saved or bool(folder.checkpoints()) or has_outcome(folder.path, record))


def _fresh_start(folder: RunFolder, now: Record, config: Config) -> Start:
    replaced = read_record(folder.path)
    protect_files(folder, config, now, replaced, is_resumed=False)
    # A job that was killed before its first checkpoint is still the same run to W&B.
    if replaced and replaced.stage != "replaced" and not (_holds_work(folder, replaced) or now.changes_since(replaced)):
        return Start(replace(now, run_id=replaced.run_id))
    return Start(now)


def _stays_finished(folder: RunFolder, earlier: Record, now: Record, plan: Plan) -> bool:
    train, state = plan.settings.train, TrainerState.load_from_json(folder.path / STATE)
    _, steps = _continued(earlier, now, plan, state)
    if _has_steps_left(plan, state, steps) and not now.has_length_of(earlier):
        return False
    length = "minutes" if train.minutes else "max_steps" if train.step_limit else "num_train_epochs"
    fix = "early_stopping_patience" if state.global_step < steps else length
    logger.info(
        "%s is finished. To train it further, raise train.%s. To start again, pass --overwrite.", folder.path, fix
    )
    return True


def _resumed_start(folder: RunFolder, earlier: Record, now: Record, plan: Plan, outcome_damage: str | None) -> Start:
    """From the newest checkpoint that has all that the rest of the run needs."""
    damaged = {path: damage for path in folder.checkpoints()[::-1] if (damage := model_damage(path, STATE))}
    sound = [path for path in folder.checkpoints() if path not in damaged]
    for checkpoint in sound[::-1]:
        state = TrainerState.load_from_json(checkpoint / STATE)
        record, steps = _continued(earlier, now, plan, state)
        has_steps_left = _has_steps_left(plan, state, steps)
        if not (has_steps_left and (damage := resuming_damage(checkpoint))):
            break
        damaged[checkpoint] = damage
    else:
        reasons = [outcome_damage, damaged[max(damaged, key=number_of)] if damaged else "its checkpoints are gone"]
        raise _cannot_go_on(folder, " and ".join(filter(None, reasons)), sound)

    if not model_damage(folder.path / FINAL):
        # Going on replaces final/, which must not be the last copy of the best model.
        usable, ranking = [path for path in sound if path not in damaged], Ranking(plan.settings.train, state)
        published = None if first_damage([folder.path / RESULTS]) else read_json(folder.path / RESULTS)["best_step"]
        source = folder.path / f"checkpoint-{published or state.best_global_step or state.global_step}"
        if ranking.best_of([*usable, source]) not in usable:
            raise _cannot_go_on(folder, damaged.get(source, f"{source} is gone"), sound)
    if outcome_damage:
        logger.warning("%s, and will be made again.", outcome_damage)
    logger.info("Resuming from %s, at step %d of %d.", checkpoint, state.global_step, steps)
    return Start(record, checkpoint, has_steps_left, seconds=seconds_until(state), damaged=damaged)


def _continued(earlier: Record, now: Record, plan: Plan, state: TrainerState) -> tuple[Record, int]:
    """The record with which the run goes on from `state`, and the step at which it ends."""
    record = replace(
        now,
        run_id=earlier.run_id,
        chosen=earlier.chosen,
        revisions=earlier.revisions,
        saved_step=state.global_step,
        is_overwriting=earlier.is_overwriting or now.is_overwriting,
    )
    if not (minutes := plan.settings.train.minutes):
        return record, plan.steps
    schedule = earlier.schedule if minutes == earlier.settings.get("train.minutes") else _schedule_for(minutes, state)
    return replace(record, schedule=schedule), Schedule(schedule).steps


def _has_steps_left(plan: Plan, state: TrainerState, steps: int) -> bool:
    return state.global_step < steps and not Ranking(plan.settings.train, state).out_of_patience


def _schedule_for(minutes: float, state: TrainerState) -> list[list[int]]:
    """A new budget, of which the steps so far have used a part."""
    spent = seconds_until(state)
    steps_left = (60 * minutes - sum(spent.values())) / spent["training"] * state.global_step
    return [[0, state.global_step + max(math.ceil(steps_left), 0)]]


def _cannot_go_on(folder: RunFolder, reason: str, sound: list[Path]) -> UserError:
    models = sound if model_damage(folder.path / FINAL) else [folder.path / FINAL]
    other_fix = f"{ELSEWHERE}, or pass --overwrite to start again."
    if models:
        other_fix = f"or {ELSEWHERE} and start from its model, with --model.checkpoint={shlex.quote(str(models[-1]))}"
    return UserError(f"{folder.path} cannot go on, since {reason}. Restore that from a copy, {other_fix}")
