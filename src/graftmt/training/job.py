"""One start of a run: its processes, its folder and its clock. A run that is resumed has had several jobs."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graftmt.config import TrainConfig
from graftmt.training.hardware.devices import Hardware, detect_hardware
from graftmt.training.hardware.processes import Processes
from graftmt.training.libraries import libraries_borrowed
from graftmt.training.state.clock import Clock
from graftmt.training.state.folder import RunFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    hardware: Hardware
    processes: Processes
    folder: RunFolder
    clock: Clock
    overwrite: bool


@contextmanager
def start_job(train: TrainConfig, overwrite: bool, started: float | None) -> Iterator[Job]:
    clock = Clock(started)
    if overwrite and any(int(os.environ.get(f"{name}_RESTART_COUNT", 0)) for name in ("SLURM", "TORCHELASTIC")):
        logger.warning("This job was requeued, so --overwrite does not apply again.")
        overwrite = False
    with libraries_borrowed():
        hardware = detect_hardware(train)
        with Processes(hardware) as processes, RunFolder(train.output_dir) as folder:
            yield Job(hardware, processes, folder, clock, overwrite)
