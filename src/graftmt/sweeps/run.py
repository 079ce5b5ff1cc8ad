"""A sweep from start to end: start trials, follow their scores, prune, and write the results."""

import logging
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from graftmt.config.loading import merge, parse_overrides, read_yaml, to_yaml
from graftmt.errors import UserError, nearest
from graftmt.store.files import json_text, user_path
from graftmt.sweeps import processes
from graftmt.sweeps.checks import example_config
from graftmt.sweeps.file import SweepFile
from graftmt.sweeps.folder import BEST, LOGS, TRIALS, in_the_way
from graftmt.sweeps.inputs import Survey, changes
from graftmt.sweeps.study import Claim, Study, TrialResult
from graftmt.tracking.trials import read_reports

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
FAILURES_WITHOUT_A_LIMIT = 5
"""A sweep with no limit on its trials ends when this many have failed and none has done better."""


@dataclass(frozen=True)
class _Running:
    claim: Claim
    process: subprocess.Popen[bytes]


class Sweep:
    def __init__(self, file: SweepFile, overrides: Sequence[str] = ()) -> None:
        """`overrides` are added to every trial's command."""
        self.file = file
        output_dir = user_path(example_config(file, overrides).train.output_dir).absolute()
        self.folder = output_dir / re.sub(r"[^\w-]+", "-", file.name)
        self._overrides = list(overrides)
        self._study = Study(file, self.folder, parse_overrides(overrides))
        self._running: dict[int, _Running] = {}

    def run(self, count: int | None = None, workers: int = 1, retry_failed: bool = False) -> list[TrialResult]:
        """Runs until the sweep has `count` trials in all. Interrupted trials are taken up by the next call."""
        limit, metric = self.file.trial_limit(count), self.file.metric
        logger.info("Sweep to %s %s, with %s trials, in %s", metric.goal, metric.name, limit or "endless", self.folder)
        self._refuse_edited_results()
        self._refuse_changed_inputs()
        if retry_failed:
            self._study.retry_failed()
        environments = processes.worker_environments(workers)
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            while self._step(limit, environments):
                time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            logger.warning("Stopping the trials. The same command resumes the sweep.")
            raise
        finally:
            processes.stop((trial.process.pid, self.folder / trial.claim.name) for trial in self._running.values())
            for trial in self._running.values():
                trial.claim.lock.release()
            signal.signal(signal.SIGTERM, handler)
        results = self._write_results()
        self._refuse_edited_results()
        return results

    def log_of(self, name: str) -> Path:
        return self.folder / LOGS / f"{name}.log"

    def _refuse_edited_results(self) -> None:
        if edited := self._study.edited_results():
            raise in_the_way(edited)

    def _refuse_changed_inputs(self) -> None:
        """Trials that failed, or stopped with no score, do not count: what changed may be their cure."""
        recorded, survey = self._study.inputs(), Survey()
        running = {trial.claim.name for trial in self._running.values()}
        for trial in self._study.results():
            if trial.name not in running and (trial.score is None or trial.state == "failed"):
                continue
            before = recorded.get(trial.name, {})
            now = survey.inputs(self._command(trial.values), self.folder / trial.name)
            if changed := changes(before, now):
                raise UserError(
                    f"{', '.join(changed)} changed after {trial.name} of {self.folder} began, so later trials could "
                    "not be ranked with it. Undo the change, or give the sweep another `name`."
                )
            if before | now != before:
                self._study.set_inputs(trial.name, before | now)

    def _command(self, values: Mapping[str, Any]) -> list[str]:
        return [*self.file.command_for(values), *self._overrides]

    def _record_inputs(self, claim: Claim) -> None:
        command = self._command(claim.trial.user_attrs["values"])
        self._study.set_inputs(claim.name, Survey().inputs(command, self.folder / claim.name))

    def _step(self, limit: int | None, environments: list[dict[str, str]]) -> bool:
        """Whether any trial is unfinished. Another command's trials count, since they are ours if it dies."""
        for worker, environment in enumerate(environments):
            if worker in self._running and self._follow(self._running[worker]):
                del self._running[worker]
                self._write_results()
            if worker not in self._running and (claim := self._study.claim(0 if self._is_over(limit) else limit)):
                self._running[worker] = self._start(claim, environment)
        return bool(self._running) or any(result.state == "unfinished" for result in self._study.results())

    def _is_over(self, limit: int | None) -> bool:
        results, metric = self._study.results(), self.file.metric
        ended = [result for result in results if result.state != "unfinished"]
        if limit is None and len(ended) >= FAILURES_WITHOUT_A_LIMIT and {r.state for r in ended} == {"failed"}:
            return True
        return metric.target is not None and any(
            result.score is not None and metric.rank(result.score) <= metric.rank(metric.target) for result in results
        )

    def _start(self, claim: Claim, environment: dict[str, str]) -> _Running:
        folder, known = self.folder / claim.name, claim.trial.user_attrs
        try:
            self._refuse_changed_inputs()
        except UserError:
            claim.lock.release()
            raise
        self._record_inputs(claim)
        if "pid" in known:
            # A sweep that was killed outright leaves its trial running, and holding the folder.
            processes.stop([(known["pid"], folder)])
        values = " ".join(f"{name}={value}" for name, value in known["values"].items())
        logger.info("%s %s: %s", claim.name, "resumes" if "pid" in known else "starts", values)
        wandb = {
            "WANDB_RUN_ID": f"{self._study.id}-{claim.name}",
            "WANDB_RUN_GROUP": self.file.name,
            "WANDB_PROJECT": self.file.project,
            "WANDB_ENTITY": self.file.entity,
        }
        environment = environment | {key: value for key, value in wandb.items() if value}
        process = processes.start(self._command(known["values"]), folder, self.log_of(claim.name), environment)
        claim.trial.set_user_attr("pid", process.pid)
        return _Running(claim, process)

    def _follow(self, running: _Running) -> bool:
        """Takes in a trial's new scores, and says whether it has ended."""
        claim, metric = running.claim, self.file.metric.name
        # The status comes first, so that no score can arrive after the reading of an ended trial.
        status = running.process.poll()
        reports = read_reports(self.folder / claim.name)
        scores = [row[metric] for row in reports if metric in row]
        for score in scores[claim.trial.user_attrs.get("reports", 0) :]:
            logger.info("%s: %s %.4g", claim.name, metric, score)
        if status is not None:
            # It is too late to prune, but later trials are compared with these scores.
            while self._study.should_prune(claim, scores):
                pass
            state, note = self._outcome(claim, status, {key for row in reports for key in row})
        elif self._study.should_prune(claim, scores):
            processes.stop([(running.process.pid, self.folder / claim.name)])
            running.process.wait()
            state, note = "pruned", ""
        else:
            return False
        if "files" not in self._study.inputs()[claim.name]:
            # Only now is it known what a wrapper script gave the trial.
            self._record_inputs(claim)
        self._study.close(claim, state, note)
        logger.info("%s %s%s", claim.name, state, note and f": {note} (see {self.log_of(claim.name)})")
        return True

    def _outcome(self, claim: Claim, status: int, logged: set[str]) -> tuple[str, str]:
        metric = self.file.metric.name
        if status < 0:
            return "failed", f"Ended by a signal: {signal.strsignal(-status)}."
        if status > 0:
            return "failed", processes.last_words(self.log_of(claim.name)) or f"Exit status {status}."
        if claim.trial.user_attrs.get("score") is None:
            hint = f" Did you mean {nearest(metric, logged)}?" if logged and metric not in logged else ""
            return "failed", f"It logged no finite {metric}.{hint}"
        return "finished", ""

    def _write_results(self) -> list[TrialResult]:
        results = self._study.results()
        texts = {TRIALS: f"{json_text(list(map(asdict, results)))}\n"}
        if results and results[0].state == "finished":
            settings = read_yaml(self.folder / results[0].name / "config.yaml")
            # An ordinary run: in a folder of its own, and scoring the test set.
            best = merge(settings, {"train": {"output_dir": str(self.folder / "best"), "score_test": True}})
            texts[BEST] = to_yaml(best)
        self._study.write_results(texts)
        return results
