"""A sweep's state: an Optuna study in SQLite, which several commands may share."""

import math
import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState

from graftmt.errors import UserError
from graftmt.store.files import atomic_file, digest, write_text
from graftmt.sweeps.file import SweepFile
from graftmt.sweeps.folder import (
    DATABASE,
    LOCKS,
    RESULT_FILES,
    in_the_way,
    later_trials,
    names_taken,
    trial_name,
)
from graftmt.sweeps.space import draw, grid_point, leaves

_STUDY = "sweep"
_INPUTS = "inputs of "
_BUSY_SECONDS = 60
_RANDOM_START_TRIALS = 5
_STATES = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


@dataclass(frozen=True)
class TrialResult:
    name: str
    state: str
    """finished, pruned, failed or unfinished."""
    score: float | None
    """The best value of the sweep's metric."""
    reports: int
    """How many times the metric was logged."""
    values: dict[str, Any]
    note: str


@dataclass(frozen=True)
class Claim:
    """An unfinished trial that this process alone may run. The system frees its lock if the process dies."""

    name: str
    trial: optuna.Trial
    lock: FileLock


class Study:
    def __init__(self, sweep: SweepFile, folder: Path, settings: Mapping[str, Any]) -> None:
        """Opens the study in `folder`, or starts one. `settings` are those of the command line."""
        self.sweep, self._folder = sweep, folder
        self._locks = folder / LOCKS
        _refuse_foreign(folder)
        self._locks.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._locks / "sweep.lock")
        with self._lock:
            if not (folder / DATABASE).exists():
                with atomic_file(folder / DATABASE) as partial:
                    storage = _storage(partial)
                    new = optuna.create_study(storage=storage, study_name=_STUDY, direction=sweep.metric.goal)
                    new.set_user_attr("written", [])
                    storage.engine.dispose()
            self._storage = _storage(folder / DATABASE)
            self._study = optuna.load_study(
                storage=self._storage, study_name=_STUDY, sampler=_sampler(sweep), pruner=_pruner(sweep)
            )
            self._refuse_changes(folder, settings)
            self.id: str = self._remember("id", secrets.token_hex(4))
            # A stored sweep may have no record of what it wrote.
            self._remember("written", list(self._result_digests().values()))

    def claim(self, limit: int | None) -> Claim | None:
        """An abandoned trial, else a new one while there are fewer than `limit`."""
        with self._lock:
            trials = self._trials()
            for index, frozen in enumerate(trials):
                if frozen.state == TrialState.RUNNING and (claim := self._take(index, frozen.number)):
                    return claim
            waiting = any(frozen.state == TrialState.WAITING for frozen in trials)
            if not waiting and limit is not None and len(trials) >= limit:
                return None
            if taken := later_trials(self._folder, len(trials)):
                raise in_the_way(taken)
            number = self._study.ask().number
            return self._take([frozen.number for frozen in self._trials()].index(number), number)

    def retry_failed(self) -> None:
        with self._lock:
            for frozen in self._trials():
                if frozen.state == TrialState.FAIL:
                    self._study.enqueue_trial(frozen.params, {"retry_of": _origin(frozen)})

    def should_prune(self, claim: Claim, scores: Sequence[float]) -> bool:
        """Records the scores that are new since the last call, and says whether the trial lost at a bracket."""
        trial, rule = claim.trial, self.sweep.early_terminate
        for iteration in range(trial.user_attrs.get("reports", 0) + 1, len(scores) + 1):
            score, best = scores[iteration - 1], trial.user_attrs.get("score")
            best = min((s for s in (best, score) if s is not None and math.isfinite(s)), key=self._rank, default=None)
            trial.set_user_attr("score", best)
            trial.set_user_attr("reports", iteration)
            if rule and iteration < (rule.max_iter or math.inf):
                trial.report(score if rule.strict or best is None else best, iteration)
                if trial.should_prune():
                    return True
        return False

    def close(self, claim: Claim, state: str, note: str = "") -> None:
        claim.trial.set_user_attr("note", note)
        final = next(key for key, name in _STATES.items() if name == state)
        with self._lock:
            self._study.tell(claim.trial, claim.trial.user_attrs["score"] if state == "finished" else None, final)
            claim.lock.release()

    def results(self) -> list[TrialResult]:
        """Finished trials from best to worst, then the others."""
        results = [
            TrialResult(
                name=trial_name(index),
                state=_STATES.get(frozen.state, "unfinished"),
                score=frozen.user_attrs.get("score"),
                reports=frozen.user_attrs.get("reports", 0),
                values=frozen.user_attrs.get("values", {}),
                note=frozen.user_attrs.get("note", ""),
            )
            for index, frozen in enumerate(self._trials())
        ]
        return sorted(results, key=lambda result: (result.state != "finished", self._rank(result.score)))

    def inputs(self) -> dict[str, dict[str, Any]]:
        """What each trial began with, by its name. The study keeps it, since Optuna seals a trial that has ended."""
        return {key.removeprefix(_INPUTS): value for key, value in self._study.user_attrs.items() if _INPUTS in key}

    def set_inputs(self, name: str, inputs: Mapping[str, Any]) -> None:
        self._study.set_user_attr(_INPUTS + name, inputs)

    def edited_results(self) -> list[Path]:
        """The result files that now hold something that no command of this sweep wrote."""
        with self._lock:
            written = self._study.user_attrs["written"]
            return [path for path, found in self._result_digests().items() if found not in written]

    def write_results(self, texts: Mapping[str, str]) -> None:
        """Writes each text under its name, except over a file that the user has edited."""
        with self._lock:
            edited = self.edited_results()
            # Recorded first, so that a kill cannot leave one of our files looking like the user's.
            written = {*self._study.user_attrs["written"], *map(digest, texts.values())}
            self._study.set_user_attr("written", sorted(written))
            for name, text in texts.items():
                if self._folder / name not in edited:
                    write_text(self._folder / name, text)

    def _result_digests(self) -> dict[Path, str]:
        paths = filter(Path.exists, (self._folder / name for name in RESULT_FILES))
        return {path: digest(path.read_bytes().decode(errors="replace")) for path in paths}

    def _rank(self, score: float | None) -> float:
        return math.inf if score is None else self.sweep.metric.rank(score)

    def _trials(self) -> list[FrozenTrial]:
        """Each trial's latest attempt, in the order in which they first began."""
        return list({_origin(frozen): frozen for frozen in self._study.get_trials(deepcopy=False)}.values())

    def _take(self, index: int, number: int) -> Claim | None:
        lock = FileLock(self._locks / f"{trial_name(index)}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        study_id = self._storage.get_study_id_from_name(_STUDY)
        trial = optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study_id, number))
        parameters = self.sweep.parameters
        values = grid_point(parameters, index) if self.sweep.method == "grid" else draw(parameters, trial)
        trial.set_user_attr("values", values)
        return Claim(trial_name(index), trial, lock)

    def _remember(self, key: str, value: Any) -> Any:
        """The value that `key` had when the sweep first started."""
        if key not in self._study.user_attrs:
            self._study.set_user_attr(key, value)
        return self._study.user_attrs[key]

    def _refuse_changes(self, folder: Path, settings: Mapping[str, Any]) -> None:
        fixed = {"program", "command", "method", "early_terminate"}
        search = self.sweep.model_dump(mode="json", include=fixed)
        search["metric"] = [self.sweep.metric.name, self.sweep.metric.goal]
        # A list, since the order of parameters decides the order of a grid.
        search["parameters"] = [[name, leaf.model_dump(mode="json")] for name, leaf in leaves(self.sweep.parameters)]
        search["command-line settings"] = dict(settings)
        first = self._remember("search", search)
        if changed := [key for key in search if search[key] != first.get(key)]:
            raise UserError(
                f"{folder} holds a sweep with different {', '.join(changed)}. "
                "Undo the change, or give the sweep another `name`."
            )


def _refuse_foreign(folder: Path) -> None:
    """Changes nothing, so that a refusal leaves the folder as it was."""
    # Listed first, since a second command may be starting this very sweep, whose database comes before the rest.
    taken = names_taken(folder)
    if not (database := folder / DATABASE).exists():
        if taken:
            raise in_the_way(taken)
        return
    try:
        with closing(sqlite3.connect(database, timeout=_BUSY_SECONDS)) as connection:
            if connection.execute("SELECT 1 FROM studies WHERE study_name = ?", [_STUDY]).fetchall():
                return
    except sqlite3.Error:
        pass
    raise UserError(f"{database} is damaged, or is not a sweep's. Restore it, or give the sweep another `name`.")


def _storage(database: Path) -> optuna.storages.RDBStorage:
    url = f"sqlite:///{quote(str(database))}"
    return optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": {"timeout": _BUSY_SECONDS}})


def _origin(frozen: FrozenTrial) -> int:
    return frozen.user_attrs.get("retry_of", frozen.number)


def _sampler(sweep: SweepFile) -> optuna.samplers.BaseSampler:
    # A seed would make a resumed sweep draw its first values again.
    if sweep.method == "bayes":
        return optuna.samplers.TPESampler(n_startup_trials=_RANDOM_START_TRIALS)
    return optuna.samplers.RandomSampler()


def _pruner(sweep: SweepFile) -> optuna.pruners.BasePruner:
    # What W&B calls hyperband has one series of brackets, which is Optuna's successive halving.
    if rule := sweep.early_terminate:
        return optuna.pruners.SuccessiveHalvingPruner(rule.first_bracket, rule.eta)
    return optuna.pruners.NopPruner()
