"""A run's logs, on their way to W&B and to `graftmt sweep`."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from graftmt.config import Config
from graftmt.scoring.metrics import DIRECTIONS
from graftmt.tracking.trials import in_trial, report
from graftmt.tracking.wandb_runs import figures_of, table_of, wandb_run

logger = logging.getLogger(__name__)

STEP = "train/global_step"
_SAMPLE_COLUMNS = ["source", "reference", "translation"]


class Tracker(TrainerCallback):
    """Passes the Trainer's logs to a W&B run, and to `graftmt sweep`."""

    def __init__(self, run: Any = None, *, reports: bool = False, samples: bool = False) -> None:
        self._run = run
        self._reports = reports
        self._samples = samples
        self._best: dict[str, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.remember(state.log_history)

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any], **_: Any) -> None:
        self.log(logs, state.global_step)

    def remember(self, log_history: Sequence[Mapping[str, Any]]) -> None:
        """A resumed run's best score may lie before its checkpoint."""
        history = [_row(logs, logs["step"]) for logs in log_history]
        for row in history:
            self._keep_best(row)
        if self._reports:
            report(history, restart=True)

    def log(self, logs: Mapping[str, Any], step: int) -> None:
        row = _row(logs, step)
        self._keep_best(row)
        if self._reports:
            report([row])
        if self._run:
            with self._surviving():
                self._run.log(row)
                # A sweep ranks runs by their summaries, which would otherwise hold the last score.
                self._run.summary.update(self._best)

    def log_samples(self, step: int, rows: Sequence[Mapping[str, Any]]) -> None:
        """Each row has a source, a reference and a translation."""
        if self._run and self._samples:
            with self._surviving():
                self._run.log({"samples": table_of(rows, _SAMPLE_COLUMNS), STEP: step})

    def log_results(self, results: Mapping[str, Any]) -> None:
        """The scores of the best model become `results/scores/NAME/bleu`, and so on."""
        figures = dict(figures_of(results, "results"))
        if self._reports:
            report([figures])
        if self._run:
            with self._surviving():
                self._run.summary.update({**self._best, **figures})

    def _keep_best(self, row: Mapping[str, float]) -> None:
        for key, value in row.items():
            direction = DIRECTIONS.get(key.removeprefix("eval/").rpartition("_")[2])
            if direction and key.startswith("eval/") and math.isfinite(value):
                self._best[key] = (max if direction > 0 else min)(value, self._best.get(key, value))

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.warning("W&B stopped working, and training goes on without it: %s", error)
            self._run = None


@contextmanager
def track(config: Config, run_folder: str | Path, run_id: str) -> Iterator[Tracker]:
    """A callback for the Trainer. The same `run_id` goes on with the same W&B run."""
    if os.environ.get("RANK", "0") != "0":
        yield Tracker()
        return
    folder = Path(run_folder).absolute()
    settings = config.model_dump(mode="json")
    # An agent sets WANDB_DIR by itself; anywhere else it is the user's choice.
    root = folder if in_trial() else Path(os.environ.get("WANDB_DIR") or folder)
    with wandb_run(config.wandb, root, folder.name, id=run_id, config=settings, resume="allow") as run:
        if run:
            # W&B drops rows whose own step goes back, as it does after a resume from an earlier checkpoint.
            run.define_metric("*", step_metric=STEP)
        yield Tracker(run, reports=True, samples=config.wandb.log_samples)


def _row(logs: Mapping[str, Any], step: int) -> dict[str, Any]:
    """The Trainer's numbers under their usual names: `eval_bleu` is `eval/bleu`, and `loss` is `train/loss`."""
    return {
        f"eval/{key.removeprefix('eval_')}" if key.startswith("eval_") else f"train/{key}": value
        for key, value in logs.items()
        if isinstance(value, int | float) and key != "step"
    } | {STEP: step}
