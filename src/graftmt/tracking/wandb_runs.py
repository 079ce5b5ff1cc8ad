"""Weights & Biases. It gets settings and numbers, gets sentences only when asked, and never stops a run."""

import logging
import os
import secrets
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graftmt.config import WandbConfig
from graftmt.errors import Interrupted
from graftmt.tracking.trials import in_trial

logger = logging.getLogger(__name__)

START_SECONDS = 20
FINISH_SECONDS = 60
_KILLED = 255  # The exit code that W&B itself gives a run that was interrupted.


def new_run_id() -> str:
    return os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)


def log_evaluation(wandb_config: WandbConfig, systems: Sequence[Mapping[str, Any]]) -> None:
    """One W&B run that holds a table with a row for each system."""
    rows = [{"system": str(system.get("system", "")), **dict(figures_of(system))} for system in systems]
    root = Path(os.environ.get("WANDB_DIR") or ".").absolute()
    with wandb_run(wandb_config, root, "evaluation", id=new_run_id(), job_type="evaluation") as run:
        if run:
            run.log({"evaluation": table_of(rows, list(dict.fromkeys(key for row in rows for key in row)))})
            run.summary.update({f"{row['system']}/{key}": row[key] for row in rows for key in row.keys() - {"system"}})


def figures_of(results: Mapping[str, Any], *path: str) -> Iterator[tuple[str, Any]]:
    """Numbers and signatures alone, since any other text might be a user's sentence."""
    for key, value in results.items():
        if isinstance(value, Mapping):
            yield from figures_of(value, *path, key)
        elif isinstance(value, int | float) or key.endswith("_signature"):
            yield "/".join((*path, key)), value


def table_of(rows: Sequence[Mapping[str, Any]], columns: list[str]) -> Any:
    import wandb

    return wandb.Table(columns=columns, data=[[row.get(column) for column in columns] for row in rows])


@contextmanager
def wandb_run(config: WandbConfig, root: Path, default_name: str, /, **options: Any) -> Iterator[Any]:
    """A W&B run that is finished on the way out, or None. One that the caller has open is used, and left open."""
    if config.mode != "disabled" and (own := getattr(sys.modules.get("wandb"), "run", None)):
        yield own
        return
    try:
        run = _start(config, root, default_name, options)
    except Exception as error:
        logger.warning("W&B could not start, so nothing is logged to it: %s", error)
        run = None
    exit_code = 1
    try:
        yield run
        exit_code = 0
    except (Interrupted, KeyboardInterrupt):
        exit_code = _KILLED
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
