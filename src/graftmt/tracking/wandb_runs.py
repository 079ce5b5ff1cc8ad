"""Weights & Biases. It gets settings and numbers, gets sentences only when asked, and never stops a run."""

import logging
import math
import os
import secrets
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from graftmt.config import Config, WandbConfig
from graftmt.scoring.metrics import DIRECTIONS
from graftmt.tracking.trials import exit_as_stopped, in_trial, report
from graftmt.training.callbacks.signals import Interrupted

logger = logging.getLogger(__name__)

STEP = "train/global_step"
START_SECONDS = 20
FINISH_SECONDS = 60
_KILLED = 255  # The exit code that W&B itself gives a run that was interrupted.
_SAMPLE_COLUMNS = ["source", "reference", "translation"]


def new_run_id() -> str:
    return os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)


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
                self._run.log({"samples": _table(rows, _SAMPLE_COLUMNS), STEP: step})

    def log_results(self, results: Mapping[str, Any]) -> None:
        """The scores of the best model become `results/scores/NAME/bleu`, and so on."""
        figures = dict(_figures(results, "results"))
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
    settings = config.model_dump(mode="json", exclude={"train": {"hub_token"}})
    # An agent sets WANDB_DIR by itself; anywhere else it is the user's choice.
    root = folder if in_trial() else Path(os.environ.get("WANDB_DIR") or folder)
    with _wandb_run(config.wandb, root, folder.name, id=run_id, config=settings, resume="allow") as run:
        if run:
            # W&B drops rows whose own step goes back, as it does after a resume from an earlier checkpoint.
            run.define_metric("*", step_metric=STEP)
        yield Tracker(run, reports=True, samples=config.wandb.log_samples)


def log_evaluation(wandb_config: WandbConfig, systems: Sequence[Mapping[str, Any]]) -> None:
    """One W&B run that holds a table with a row for each system."""
    rows = [{"system": str(system.get("system", "")), **dict(_figures(system))} for system in systems]
    root = Path(os.environ.get("WANDB_DIR") or ".").absolute()
    with _wandb_run(wandb_config, root, "evaluation", id=new_run_id(), job_type="evaluation") as run:
        if run:
            run.log({"evaluation": _table(rows, list(dict.fromkeys(key for row in rows for key in row)))})
            run.summary.update({f"{row['system']}/{key}": row[key] for row in rows for key in row.keys() - {"system"}})


def _row(logs: Mapping[str, Any], step: int) -> dict[str, Any]:
    """The Trainer's numbers under their usual names: `eval_bleu` is `eval/bleu`, and `loss` is `train/loss`."""
    return {
        f"eval/{key.removeprefix('eval_')}" if key.startswith("eval_") else f"train/{key}": value
        for key, value in logs.items()
        if isinstance(value, int | float) and key != "step"
    } | {STEP: step}


def _figures(results: Mapping[str, Any], *path: str) -> Iterator[tuple[str, Any]]:
    """Numbers and signatures alone, since any other text might be a user's sentence."""
    for key, value in results.items():
        if isinstance(value, Mapping):
            yield from _figures(value, *path, key)
        elif isinstance(value, int | float) or key.endswith("_signature"):
            yield "/".join((*path, key)), value


def _table(rows: Sequence[Mapping[str, Any]], columns: list[str]) -> Any:
    import wandb

    return wandb.Table(columns=columns, data=[[row.get(column) for column in columns] for row in rows])


@contextmanager
def _wandb_run(config: WandbConfig, root: Path, default_name: str, /, **options: Any) -> Iterator[Any]:
    """A W&B run that is finished on the way out, or None."""
    try:
        run = _start(config, root, default_name, options)
    except Exception as error:
        logger.warning("W&B could not start, so nothing is logged to it: %s", error)
        run = None
    exit_code = 1
    try:
        yield run
        exit_code = 0
    except (Interrupted, KeyboardInterrupt) as stop:
        exit_code = _KILLED
        exit_as_stopped(stop.exit_status - 128 if isinstance(stop, Interrupted) else signal.SIGINT)
        raise
    finally:
        if run:
            try:
                run.finish(exit_code)
            except Exception as error:
                logger.warning("W&B did not finish (%s). %s", error, _how_to_sync(root, "--include-online"))


def _start(config: WandbConfig, root: Path, default_name: str, options: dict[str, Any]) -> Any:
    if config.mode == "disabled":
        return None
    # W&B's own crash reports would leave the machine even when the run falls back to offline.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    ambient = wandb.setup().settings
    mode = ambient.mode if config.mode == "auto" else config.mode
    if mode == "disabled":
        return None
    settings = {
        # Each of these would upload text: the console, log messages, and the diff of tracked data files.
        "console": "off",
        "capture_loggers": None,
        "save_code": False,
        "init_timeout": START_SECONDS,
        "finish_timeout": FINISH_SECONDS,
        "finish_timeout_raises": True,
        "silent": True,
    }
    options |= {"dir": root, "settings": settings, "reinit": "create_new", **_identity(config, ambient, default_name)}
    why = ""
    if mode not in ("offline", "dryrun"):
        try:
            return _start_online(mode, options)
        except (wandb.Error, TimeoutError) as error:
            why = f" ({' '.join(str(error).split())})"
    run = wandb.init(mode="offline", **options)
    logger.info("W&B is offline%s. %s", why, _how_to_sync(root))
    return run


def _start_online(mode: Any, options: dict[str, Any]) -> Any:
    import wandb

    if not wandb.login(prompt=False):
        raise wandb.Error("no login; see `wandb login`")
    try:
        run = wandb.init(mode=mode, **options)
    except (wandb.Error, TimeoutError):
        # The failed attempt still holds the run's id. `wandb.teardown` would free it too, but can hang here.
        wandb.setup().ensure_service().inform_finish(options["id"])
        raise
    logger.info("W&B: %s", run.url)
    return run


def _identity(config: WandbConfig, ambient: Any, default_name: str) -> dict[str, Any]:
    """Our settings come before W&B's own, except that a trial belongs to its sweep's project."""
    identity = {
        "name": config.name or ambient.run_name or default_name,
        "group": config.group,
        "tags": config.tags or None,
    }
    if not (in_trial() and ambient.project):
        identity["project"] = config.project or ambient.project or "graftmt"
    if not (in_trial() and ambient.entity):
        identity["entity"] = config.entity
    return identity


def _how_to_sync(root: Path, *flags: str) -> str:
    return f"To upload this run: wandb sync {shlex.join([*flags, str(root / 'wandb')])}"
