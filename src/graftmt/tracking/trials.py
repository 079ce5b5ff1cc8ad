"""What a run does differently as a trial of a sweep, under `wandb agent` or `graftmt sweep`."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from graftmt.config import Config
from graftmt.errors import UserError

logger = logging.getLogger(__name__)

TRIAL_FOLDER = "GRAFTMT_TRIAL"
"""The environment variable in which `graftmt sweep` names a trial's folder."""
_REPORTS = "metrics.jsonl"
_SERVER_SECONDS = 10


def in_trial() -> bool:
    return _trial_folder(Path()) is not None


def as_trial(config: Config) -> Config:
    """A trial has a folder of its own, and never scores `data.test`. Any other run's config is returned as it is.

    The `data` section stays whole, so that trials drop the pairs that overlap the test set, and share one cache.
    """
    if (folder := _trial_folder(Path(config.train.output_dir))) is None:
        return config
    metric = _metric_of_agent(config)
    if metric and not metric.get("goal") and goal_of(name := str(metric.get("name"))) == "maximize":
        raise UserError(
            f"This sweep's metric has no goal, so W&B would look for the lowest {name}. "
            "Add `goal: maximize` under `metric`, and make the sweep again with `wandb sweep`."
        )
    train = config.train.model_copy(update={"output_dir": str(folder), "score_test": False})
    return config.model_copy(update={"train": train})


def goal_of(key: str) -> Literal["minimize", "maximize"] | None:
    """Which way a logged key gets better, as far as its name tells: `eval/news_bleu`, `train/pairs_per_second`."""
    from graftmt.scoring.metrics import DIRECTIONS

    directions = DIRECTIONS | {"second": 1, "seconds": -1}
    direction = directions.get(key.replace("/", "_").rpartition("_")[2])
    return None if direction is None else "maximize" if direction > 0 else "minimize"


def report(rows: Iterable[Mapping[str, Any]], *, restart: bool = False) -> None:
    """Pass metrics to the `graftmt sweep` that started this run, if one did."""
    if folder := os.environ.get(TRIAL_FOLDER):
        with Path(folder, _REPORTS).open("w" if restart else "a", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def read_reports(folder: Path) -> list[dict[str, Any]]:
    if not (path := folder / _REPORTS).exists():
        return []
    # What follows the last line end is still being written.
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n")[:-1]]


def _metric_of_agent(config: Config) -> dict[str, Any]:
    """The `metric` of the sweep that `wandb agent` is running. Only the server holds it."""
    path = [os.environ.get(f"WANDB_{name}") for name in ("ENTITY", "PROJECT", "SWEEP_ID")]
    is_offline = {config.wandb.mode, os.environ.get("WANDB_MODE")} & {"offline", "dryrun", "disabled"}
    if not all(path) or is_offline or os.environ.get("RANK", "0") != "0":
        return {}
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    try:
        if wandb.login(prompt=False):
            return dict(wandb.Api(timeout=_SERVER_SECONDS).sweep("/".join(map(str, path))).config.get("metric") or {})
    except Exception as error:  # A fault of W&B never stops a run.
        logger.warning("Could not read the sweep's goal from W&B: %s", error)
    return {}


def _trial_folder(output_dir: Path) -> Path | None:
    if folder := os.environ.get(TRIAL_FOLDER):
        return Path(folder)
    sweep_id, run_id = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_RUN_ID")
    return output_dir / sweep_id / run_id if sweep_id and run_id else None
