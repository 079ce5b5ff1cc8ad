"""Training that has made the model worse, whether or not its numbers are still finite."""

import math
import shlex
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.errors import UserError
from graftmt.training.folder import RunFolder

# Rises above the first step's loss, in nats a token. A blind guess costs about 11 in all, and a spike may pass.
HOPELESS_RISE = 50
LASTING_RISE = 2

_LOWER_THE_RATES = "Lower train.learning_rate and train.bridge_learning_rate, or raise train.warmup_steps"


class DivergenceCheck(TrainerCallback):
    """Looks only when the Trainer logs, since reading a loss makes the host wait for the GPU."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # The one loss that no update has touched, which the others are measured against.
        control.should_log |= state.global_step == 1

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
        if "loss" in logs and (rise := _rise(state, state.global_step, HOPELESS_RISE)):
            raise UserError(f"{rise} {self._advice(args)}")

    def _advice(self, args: Any) -> str:
        advice = f"{_LOWER_THE_RATES}."
        if checkpoints := self._folder.checkpoints():
            advice += (
                f" {checkpoints[-1]} is whole, so add --overwrite to start again, or go on from it in another "
                f"train.output_dir with --model.checkpoint={shlex.quote(str(checkpoints[-1]))}"
            )
        return "fp16 can overflow, so first try again with --train.fp16=false. " * args.fp16 + advice


def refuse_collapsed_model(state: TrainerState, step: int) -> None:
    """For the best model of a run, unless it is known to read its source. One batch's loss is too noisy alone."""
    if rise := _rise(state, step, LASTING_RISE):
        raise UserError(f"{rise} {_LOWER_THE_RATES}, and add --overwrite to start again.")


def _rise(state: TrainerState, step: int, limit: float) -> str | None:
    first = next(log["loss"] for log in state.log_history if "loss" in log)
    last = next(log["loss"] for log in reversed(state.log_history) if "loss" in log and log["step"] <= step)
    if last <= first + limit:
        return None
    return f"Training diverged: the loss began at {first:,.2f}, and is {last:,.2f} at step {step:,}."
