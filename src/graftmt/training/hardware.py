"""The device that a run trains on, and its precision."""

from dataclasses import dataclass

import torch
from accelerate import PartialState

from graftmt.config import TrainConfig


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

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def __str__(self) -> str:
        count = f"{self.processes} x " if self.processes > 1 else ""
        return f"{count}{self.name} in {str(self.dtype).removeprefix('torch.')}"


def detect_hardware(train: TrainConfig) -> Hardware:
    """Also joins the other processes, if a launcher started any."""
    keys = train.trainer_keys
    state = PartialState(cpu=bool(keys.get("use_cpu")) or not torch.accelerator.is_available())
    device = state.device
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        name, memory_gb = card.name, card.total_memory / 2**30
        fastest = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    elif device.type == "cpu":
        name, memory_gb = f"CPU ({torch.get_num_threads()} threads)", None
        fastest = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    else:
        name, memory_gb, fastest = device.type.upper(), None, torch.float32

    chosen = {torch.bfloat16: keys.get("bf16"), torch.float16: keys.get("fp16")}
    default = torch.float32 if chosen.get(fastest) is False else fastest
    dtype = next((dtype for dtype, wanted in chosen.items() if wanted), default)
    return Hardware(device, name, dtype, state.process_index, state.num_processes, memory_gb)
