"""The thread count under `accelerate launch`. It must be settled before torch is imported."""

import os

import psutil

from graftmt.cores import usable_cores


def undo_launcher_thread_limit() -> None:
    """`accelerate launch` sets OMP_NUM_THREADS=1 unless told otherwise. Drop that, but keep a user's own choice."""
    if os.environ.get("OMP_NUM_THREADS") != "1":
        return
    try:
        launcher = psutil.Process().parent()
        command, environment = (launcher.cmdline(), launcher.environ()) if launcher else ([], {})
    except psutil.Error:
        return
    launched = any("accelerate" in word for word in command[:3]) and any("launch" in word for word in command[:4])
    chosen = "OMP_NUM_THREADS" in environment or any(word.replace("-", "_").startswith("__num_cpu") for word in command)
    if launched and not chosen:
        del os.environ["OMP_NUM_THREADS"]
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", "1"))) > 1:
            os.environ["OMP_NUM_THREADS"] = str(max(usable_cores() // processes, 1))
