"""The processes of trials: their share of the machine, starting them and ending them."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from graftmt.tracking.trials import TRIAL_FOLDER

GRACE_SECONDS = 120
"""How long a trial has to save a checkpoint and close its W&B run, once it is told to stop."""


def worker_environments(workers: int) -> list[dict[str, str]]:
    """Splits the cores and the GPUs among workers. With more workers than GPUs, some share one."""
    if workers == 1:
        return [{}]
    import torch

    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, torch.get_num_threads() // workers))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count()))))
    gpus = visible.split(",")
    return [
        {"OMP_NUM_THREADS": threads, "CUDA_VISIBLE_DEVICES": ",".join(gpus[worker % len(gpus) :: workers])}
        for worker in range(workers)
    ]


def search_path() -> str:
    """A command's `accelerate` or `graftmt` should be the one installed beside this Python."""
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def start(command: Sequence[str], folder: Path, log: Path, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    variables = {**os.environ, "PATH": search_path(), TRIAL_FOLDER: str(folder), **environment}
    # A W&B service that outlived a killed trial would keep its run open, and refuse the trial that resumes it.
    variables.pop("WANDB_SERVICE", None)
    log.parent.mkdir(exist_ok=True)
    with log.open("ab") as output:
        return subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def stop(trials: Iterable[tuple[int, Path]]) -> None:
    """Ends each trial, given by its process id and folder, with all that it started. Each may save first."""
    roots, descendants = [], []
    for pid, folder in trials:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            # An id that a killed sweep recorded may have passed to another program since.
            if process.environ().get(TRIAL_FOLDER) == str(folder):
                descendants += process.children(recursive=True)
                roots.append(process)
    # A launcher passes the signal on by itself, while a shell script leaves its children behind.
    for processes in (roots, descendants):
        for process in processes:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for process in processes:
            with suppress(psutil.Error):
                # psutil's own wait never ends for a zombie that nobody reaps, as in a container with no init.
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                    time.sleep(0.05)
                process.kill()


def last_words(log: Path) -> str:
    """Why a trial failed: its message to the user, which a launcher's traceback may follow, or its last line."""
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-100:] or [""]
    return next((line for line in reversed(lines) if line.startswith("graftmt: ")), lines[-1]).removeprefix("graftmt: ")
