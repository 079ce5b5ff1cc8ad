"""What differs under `accelerate launch` and `wandb agent`. Threads must be settled before torch is imported."""

import atexit
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from graftmt.cores import usable_cores
from graftmt.errors import Interrupted

# A shell may become the command after other work, and its process keeps its age.
MAX_START_SECONDS = 15


def undo_launcher_thread_limit() -> None:
    """`accelerate launch` sets OMP_NUM_THREADS=1 unless told otherwise. Drop that, but keep a user's own choice."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or not (launcher := _launcher()):
        return
    flags = (word.replace("-", "_") for word in launcher["cmdline"])
    if "OMP_NUM_THREADS" not in launcher["environ"] and not any(flag.startswith("__num_cpu") for flag in flags):
        del os.environ["OMP_NUM_THREADS"]
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", "1"))) > 1:
            os.environ["OMP_NUM_THREADS"] = str(max(usable_cores() // processes, 1))


def command_start() -> float:
    """The `time.time` at which the user's command began. The launcher takes seconds to start this process."""
    created = (_launcher() or {}).get("create_time") or psutil.Process().create_time()
    return max(created, time.time() - MAX_START_SECONDS)


@contextmanager
def ending_by_signal_under_agent() -> Iterator[None]:
    """`wandb agent` counts an exit status as a failure and quits after five, so early termination would end a sweep."""
    try:
        yield
    except (Interrupted, KeyboardInterrupt) as stop:
        if "WANDB_SWEEP_ID" in os.environ:
            number = stop.exit_status - 128 if isinstance(stop, Interrupted) else signal.SIGINT
            signal.signal(number, signal.SIG_DFL)
            atexit.register(signal.raise_signal, number)
        raise


def _launcher() -> dict[str, Any] | None:
    try:
        if not (parent := psutil.Process().parent()):
            return None
        found: dict[str, Any] = {
            "cmdline": parent.cmdline(),
            "environ": parent.environ(),
            "create_time": parent.create_time(),
        }
    except psutil.Error:
        return None
    command = found["cmdline"]
    launched = any("accelerate" in word for word in command[:3]) and any("launch" in word for word in command[:4])
    return found if launched else None
