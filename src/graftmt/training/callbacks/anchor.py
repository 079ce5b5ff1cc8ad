"""A guard against forgetting: weight decay towards the starting model, in place of towards zero."""

from typing import Any

import torch
from torch import nn
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import TrainerCallback


class Anchor(TrainerCallback):
    """After each step, a weight goes back by `strength` times the learning rate of the way to where it began."""

    def __init__(self, model: nn.Module, strength: float, new: set[str]) -> None:
        """Takes the weights as they are now. Those that are `new` have nothing to remember."""
        self._strength = strength
        trained = ((name, weight) for name, weight in model.named_parameters() if weight.requires_grad)
        self._starts = {name: weight.detach().clone() for name, weight in trained if name not in new}
        self._model = model

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Only now are the weights on their device, and sharded.
        self._weights: list[torch.Tensor] = [self._model.get_parameter(name) for name in self._starts]
        self._placed = [
            distribute_tensor(start, weight.device_mesh, weight.placements)
            if isinstance(weight, DTensor)
            else start.to(weight.device)
            for start, weight in zip(self._starts.values(), self._weights, strict=True)
        ]
        self._starts.clear()

    @torch.no_grad()
    def on_optimizer_step(self, args: Any, state: Any, control: Any, optimizer: Any, **_: Any) -> None:
        if self._weights:
            torch._foreach_lerp_(self._weights, self._placed, min(self._strength * optimizer.param_groups[0]["lr"], 1))
