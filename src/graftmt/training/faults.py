"""A diverged model, a full disk and too little memory, each as a message that names the fix."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.config import TrainConfig
from graftmt.errors import UserError
from graftmt.training.folder import RunFolder

# safetensors, tokenizers and torch write from native code, and say why they failed only in words.
_NO_SPACE = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    "PytorchStreamWriter failed writing",
    "unexpected pos",
)
_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")


class DivergenceCheck(TrainerCallback):
    """Looks only when the Trainer logs, since reading a loss makes the host wait for the GPU."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_log(
        self, args: Any, state: TrainerState, control: TrainerControl, logs: dict[str, float], model: Any, **_: Any
    ) -> None:
        figures = {"loss": logs.get("loss", 0), "validation loss": logs.get("eval_loss", 0)}
        # The loss comes from before the step, so it says nothing of the weights that would be saved.
        if "loss" in logs and (control.should_save or control.should_evaluate):
            norm = torch.nn.utils.get_total_norm(weights for weights in model.parameters() if weights.requires_grad)
            figures["size of the weights"] = (norm.full_tensor() if isinstance(norm, DTensor) else norm).item()
        for name, value in figures.items():
            if not math.isfinite(value):
                raise UserError(f"The {name} is {value} at step {state.global_step:,}. {self._advice(args)}")

    def _advice(self, args: Any) -> str:
        advice = "Lower train.learning_rate and train.bridge_learning_rate, or raise train.warmup_steps."
        if checkpoints := self._folder.checkpoints():
            advice += (
                f" {checkpoints[-1]} is whole: to start from it, give it as model.checkpoint with another "
                "train.output_dir."
            )
        return advice + " fp16 can overflow, so first try again with --train.fp16=false." * args.fp16


@contextmanager
def faults_explained(folder: RunFolder, train: TrainConfig) -> Iterator[None]:
    """`train` has its defaults resolved."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if any(words in str(error) for words in _NO_SPACE):
            fault = f"The disk is full, or a quota is used up, for {folder.path}. Free some space"
            fault += ", or lower train.save_total_limit." if len(folder.checkpoints()) > 2 else "."
        elif isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY):
            fault = (
                f"Out of memory. Halve the batch, which leaves the steps as they are, with {_halved_batch(train)}, or "
                "add --train.activation_checkpointing=true. During an evaluation, set train.per_device_eval_batch_size."
            )
        else:
            raise
        kept = [f" {checkpoint} is whole, and the run resumes from it." for checkpoint in folder.checkpoints()[-1:]]
        raise UserError("".join([fault, *kept])) from error


def _halved_batch(train: TrainConfig) -> str:
    if isinstance(train.max_batch_tokens, int):
        halved = {
            "max_batch_tokens": math.ceil(train.max_batch_tokens / 2),
            "tokens_per_update": train.tokens_per_update,
            "gradient_accumulation_steps": "auto",
        }
    else:
        sentences = train.per_device_train_batch_size or 1
        # The product of the two must stay the same.
        parts = next((parts for parts in range(2, sentences) if sentences % parts == 0), sentences)
        halved = {
            "per_device_train_batch_size": sentences // parts,
            "gradient_accumulation_steps": int(train.gradient_accumulation_steps) * parts,
        }
    return " ".join(f"--train.{key}={value}" for key, value in halved.items())
