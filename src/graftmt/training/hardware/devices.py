"""The device that a run trains on, and its precision."""

import logging
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from graftmt.config import TrainConfig
from graftmt.errors import UserError
from graftmt.training.hardware.cards import check_kernels, refuse_idle_card

logger = logging.getLogger(__name__)

_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}
_LAUNCHER_PRECISION = "ACCELERATE_MIXED_PRECISION"


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    name: str
    dtype: torch.dtype
    """Of the arithmetic. Weights stay float32."""
    rank: int
    processes: int
    memory_gb: float | None
    """Of one GPU; None on any other device."""
    sharded: bool = False
    """Whether FSDP is asked for."""

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def __str__(self) -> str:
        count = f"{self.processes} x " if self.processes > 1 else ""
        return f"{count}{self.name} in {str(self.dtype).removeprefix('torch.')}"


def detect_hardware(train: TrainConfig) -> Hardware:
    """Also joins the other processes, if a launcher started any."""
    keys = train.trainer_keys
    cpu = keys.get("use_cpu") or parse_flag_from_env("ACCELERATE_USE_CPU")
    if not (cpu or torch.accelerator.is_available()):
        refuse_idle_card()
        cpu = True
    timeout = timedelta(seconds=keys.get("ddp_timeout", 1800))
    state = PartialState(cpu=bool(cpu), backend=keys.get("ddp_backend"), timeout=timeout)
    device = state.device
    if device.type == "cuda":
        check_kernels(device)
        card = torch.cuda.get_device_properties(device)
        name, memory_gb = card.name, card.total_memory / 2**30
        fastest = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        if state.num_processes == 1 and (count := torch.cuda.device_count()) > 1:
            logger.warning("Training on 1 of %d GPUs. `accelerate launch` uses them all.", count)
    elif device.type == "cpu":
        name, memory_gb = f"CPU ({torch.get_num_threads()} threads)", None
        fastest = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    else:
        name, memory_gb, fastest = device.type.upper(), None, torch.float32

    sharded = bool(keys.get("fsdp") or parse_flag_from_env("ACCELERATE_USE_FSDP"))
    dtype = _precision(keys, fastest)
    return Hardware(device, name, dtype, state.process_index, state.num_processes, memory_gb, sharded)


def _precision(keys: dict[str, Any], fastest: torch.dtype) -> torch.dtype:
    """The `train` section comes first, then the launcher, whose default of `no` is not a choice."""
    # Removed, or the Trainer would follow it where the settings have said otherwise.
    launcher = os.environ.pop(_LAUNCHER_PRECISION, "no")
    if launcher not in ("no", *_PRECISIONS):
        raise UserError(f"The launcher's mixed_precision is {launcher}. Use bf16 or fp16, or leave it out.")
    if keys.get("bf16") and keys.get("fp16"):
        raise UserError("train.bf16 and train.fp16 are both true. Keep one.")
    asked = [dtype for key, dtype in _PRECISIONS.items() if keys.get(key)]
    refused = [dtype for key, dtype in _PRECISIONS.items() if keys.get(key) is False]
    preferred = [*asked, _PRECISIONS.get(launcher, fastest), fastest, torch.float32]
    return next(dtype for dtype in preferred if dtype not in refused)
