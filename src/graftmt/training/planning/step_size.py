"""The tokens in an optimiser step, and the passes that they are divided into."""

import math
from typing import Any

from graftmt.config import TrainConfig
from graftmt.config.resolved import TrainSettings
from graftmt.dataset.batching import UpdateSize
from graftmt.errors import UserError
from graftmt.training.hardware.devices import Hardware

CPU_BATCH_TOKENS = 4096
SENTENCES_PER_BATCH = 32
MIN_PAIRS_PER_STEP = 16
MIN_STEP_TOKENS, MAX_STEP_TOKENS = 512, 32_768
# With fewer, a GPU waits for the host to launch its kernels.
BUSY_GPU_TOKENS = 12_000
# Steps grow for a GPU's sake only while a run keeps this many.
MIN_GPU_STEPS = 1500


def step_tokens(run_tokens: float, tokens_per_pair: float, hardware: Hardware) -> int:
    """29 pairs in a run that sees 29,000, and 480 in one of 8 million: a short run needs many steps, not exact ones."""
    pairs = max(0.17 * math.sqrt(run_tokens / tokens_per_pair), MIN_PAIRS_PER_STEP)
    tokens = max(pairs * tokens_per_pair, MIN_STEP_TOKENS)
    busy = min(BUSY_GPU_TOKENS * hardware.processes, run_tokens / MIN_GPU_STEPS) if hardware.is_cuda else 0
    return 64 * round(max(min(tokens, MAX_STEP_TOKENS), busy) / 64)


def given_step_tokens(train: TrainConfig, tokens_per_pair: float, processes: int) -> float | None:
    """The size of a step, if the settings fix it."""
    passes = processes * (1 if train.gradient_accumulation_steps == "auto" else train.gradient_accumulation_steps)
    if train.per_device_train_batch_size or train.max_batch_tokens is None:
        return passes * (train.per_device_train_batch_size or SENTENCES_PER_BATCH) * tokens_per_pair
    if isinstance(train.tokens_per_update, int):
        return train.tokens_per_update
    return passes * train.max_batch_tokens if isinstance(train.max_batch_tokens, int) else None


def batch_sizes(train: TrainConfig, tokens: int, hardware: Hardware) -> dict[str, Any]:
    """The settings for a step of `tokens`. On a GPU it is one pass, until the loaded model shows how much fits."""
    batch, accumulation = train.max_batch_tokens, train.gradient_accumulation_steps
    if train.per_device_train_batch_size or batch is None:
        if isinstance(train.tokens_per_update, int) or isinstance(batch, int):
            raise UserError(
                "Batches go by sentences (train.per_device_train_batch_size) or by tokens (train.max_batch_tokens, "
                "train.tokens_per_update), but both are set. Set the other to None."
            )
        return {
            "per_device_train_batch_size": train.per_device_train_batch_size or SENTENCES_PER_BATCH,
            "gradient_accumulation_steps": 1 if accumulation == "auto" else accumulation,
            "tokens_per_update": None,
            "max_batch_tokens": None,
        }

    fits = tokens if hardware.memory_gb else CPU_BATCH_TOKENS
    needed = math.ceil(tokens / hardware.processes / (fits if batch == "auto" else batch))
    if accumulation == "auto":
        accumulation = needed
    elif batch != "auto" and accumulation < needed:
        raise UserError(
            f"train.tokens_per_update={tokens} takes {needed} batches of train.max_batch_tokens={batch}, but "
            f"train.gradient_accumulation_steps is {accumulation}. Set it to auto."
        )
    return in_passes(tokens, accumulation, hardware.processes)


def in_passes(tokens: int, accumulation: int, processes: int) -> dict[str, Any]:
    return {
        "tokens_per_update": tokens,
        "gradient_accumulation_steps": accumulation,
        "max_batch_tokens": math.ceil(tokens / processes / accumulation),
    }


def update_size(train: TrainSettings, processes: int) -> UpdateSize:
    if train.per_device_train_batch_size:
        return UpdateSize(sentences=train.per_device_train_batch_size * train.gradient_accumulation_steps * processes)
    return UpdateSize(tokens=train.tokens_per_update)
