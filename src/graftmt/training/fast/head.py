"""An output layer that gives the training loss directly, with none of the logits that the loss does not need."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import torch
from torch import nn
from torch.nn import functional
from transformers import PreTrainedModel

from graftmt.training.fast.chunked_loss import ChunkedLoss, aligned_bias, aligned_rows


class _Targets(NamedTuple):
    positions: torch.Tensor
    labels: torch.Tensor
    smoothing: float
    added_bias: torch.Tensor | None


class TrainingHead(nn.Linear):
    """Stands in for a model's output layer, with the same parameters under the same names.

    The loss is over `vocabulary` only; validation, generation and saved weights see every token.
    Being a part of the model's own forward pass, it works under autocast, DDP and FSDP.
    """

    vocabulary: torch.Tensor | None
    classes: torch.Tensor | None

    def __init__(self, plain: nn.Linear, vocabulary: torch.Tensor | None) -> None:
        super().__init__(plain.in_features, plain.out_features, bias=False, device="meta")
        self.weight, self.bias = plain.weight, plain.bias
        self.training = plain.training
        classes = None
        if vocabulary is not None:
            classes = torch.full((self.out_features,), -1).index_copy(0, vocabulary, torch.arange(len(vocabulary)))
        self.register_buffer("vocabulary", vocabulary, persistent=False)
        self.register_buffer("classes", classes, persistent=False)
        self._targets: _Targets | None = None
        self._kept_rows: torch.Tensor | None = None

    @contextmanager
    def scoring(
        self, model: PreTrainedModel, positions: torch.Tensor, labels: torch.Tensor, smoothing: float
    ) -> Iterator[None]:
        """In place of logits, `model` gives the summed loss at these `positions` of the flattened `labels`."""
        # Marian and BART add a bias of their own to whatever their output layer gives.
        if (added_bias := getattr(model, "final_logits_bias", None)) is not None:
            model.final_logits_bias = added_bias.new_zeros(())
        self._targets = _Targets(positions, labels.flatten()[positions], smoothing, added_bias)
        try:
            yield
        finally:
            self._targets = None
            if added_bias is not None:
                model.final_logits_bias = added_bias

    def train(self, mode: bool = True) -> Self:
        if mode != self.training:
            self._kept_rows = None
        return super().train(mode)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self._targets is not None:
            return self._loss(input)
        if self.training or not torch.is_autocast_enabled(input.device.type):
            return super().forward(input)
        rows = self._rows(self.weight)
        return functional.linear(input, rows, aligned_bias(self.bias, rows))[..., : self.out_features]

    # The number of chunks follows the batch, and each number would be compiled anew.
    @torch.compiler.disable
    def _loss(self, states: torch.Tensor) -> torch.Tensor:
        assert self._targets
        positions, classes, smoothing, added_bias = self._targets
        weight, bias = self.weight, self.bias if added_bias is None else added_bias[0]
        if self.vocabulary is not None and self.classes is not None:
            classes = torch.where(classes < 0, classes, self.classes[classes.clamp(min=0)])
            bias = None if bias is None else bias[self.vocabulary]
            # Once frozen rows are kept, only their number is needed.
            is_kept = self._kept_rows is not None
            weight = weight[: len(self.vocabulary)] if is_kept else weight.index_select(0, self.vocabulary)
        states = states.flatten(0, 1).index_select(0, positions)
        return ChunkedLoss.apply(states, weight, bias, self._rows(weight), classes, smoothing)

    def _rows(self, weight: torch.Tensor) -> torch.Tensor:
        if self._kept_rows is not None:
            return self._kept_rows
        device = weight.device.type
        rows = aligned_rows(
            weight, torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        )
        # Rows that are frozen, or only being evaluated, stay the same until the mode changes.
        if not (self.training and self.weight.requires_grad):
            self._kept_rows = rows
        return rows
