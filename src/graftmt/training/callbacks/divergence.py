"""Training that has made the model worse, whether or not its numbers are still finite."""

import math
import shlex
from itertools import islice, product
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.errors import UserError
from graftmt.store.runs import number_of
from graftmt.training.state.folder import RunFolder

# Rises above the first step's loss, in nats a token. A blind guess costs about 11 in all, and a spike may pass.
HOPELESS_RISES = {"loss": 50, "eval_loss": 50}
# The validation loss is over every token and the training loss may not be, so only a large gap between them tells.
LASTING_RISES = HOPELESS_RISES | {"loss": 2}

_LOWER_THE_RATES = "Lower train.learning_rate and train.bridge_learning_rate, or raise train.warmup_steps"
_START_AGAIN = ", and add --overwrite to start again"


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
                raise UserError(f"The {name} is {value} at step {state.global_step:,}. {self._advice(args, state)}")
        if rise := _rise(state, [logs | {"step": state.global_step}], HOPELESS_RISES):
            raise UserError(f"{rise} {self._advice(args, state)}")

    def _advice(self, args: Any, state: TrainerState) -> str:
        checkpoints = self._folder.checkpoints()
        advice = f"{_LOWER_THE_RATES}{_START_AGAIN if checkpoints else ''}."
        if good := [path for path in checkpoints if not _rise(state, _logs_at(state, number_of(path)), LASTING_RISES)]:
            advice += (
                f" {good[-1]} is sound. To go on from it, choose another train.output_dir and add "
                f"--model.checkpoint={shlex.quote(str(good[-1]))}"
            )
        return "fp16 can overflow, so first try again with --train.fp16=false. " * args.fp16 + advice


def refuse_diverged_model(state: TrainerState, step: int, *, reads_its_source: bool) -> None:
    """For a run's best model. One batch's loss is too noisy for a small rise to condemn a model that translates."""
    if rise := _rise(state, _logs_at(state, step), HOPELESS_RISES if reads_its_source else LASTING_RISES):
        raise UserError(f"{rise} {_LOWER_THE_RATES}{_START_AGAIN}.")


def _logs_at(state: TrainerState, step: int) -> list[dict[str, float]]:
    return [log for log in state.log_history if log["step"] == step]


def _rise(state: TrainerState, logs: list[dict[str, float]], limits: dict[str, int]) -> str | None:
    # The first batch may be a hard one, even for a model that has been trained.
    first = min(islice((log["loss"] for log in state.log_history if "loss" in log), 2), default=math.inf)
    for log, (key, limit) in product(logs, limits.items()):
        if key in log and not log[key] <= first + limit:
            return f"Training diverged: the loss began at {first:,.2f}, and is {log[key]:,.2f} at step {log['step']:,}."
    return None
