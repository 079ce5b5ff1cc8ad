"""An output layer that skips the logits that the training loss does not need."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import torch
from torch import nn
from torch.nn import functional


class TrainingHead(nn.Linear):
    """Stands in for a model's output layer, with the same parameters under the same names.

    In training mode it gives logits for `vocabulary` only; validation, generation and saved weights see every token.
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
        self._positions: torch.Tensor | None = None
        self._kept_rows: torch.Tensor | None = None

    @contextmanager
    def only(self, positions: torch.Tensor) -> Iterator[None]:
        """Give logits of shape (positions, vocabulary), where positions index the flattened batch."""
        self._positions = positions
        try:
            yield
        finally:
            self._positions = None

    def classes_of(self, token_ids: torch.Tensor) -> torch.Tensor:
        """The columns of the logits that stand for these tokens."""
        return token_ids if self.classes is None else self.classes[token_ids]

    def train(self, mode: bool = True) -> Self:
        if mode != self.training:
            self._kept_rows = None
        return super().train(mode)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self._positions is not None:
            input = input.flatten(0, 1).index_select(0, self._positions)
        vocabulary = self.vocabulary if self.training else None
        bias = self.bias if self.bias is None or vocabulary is None else self.bias[vocabulary]
        return functional.linear(input, self._rows(vocabulary), bias)

    def _rows(self, vocabulary: torch.Tensor | None) -> torch.Tensor:
        if self._kept_rows is not None:
            return self._kept_rows
        rows = self.weight if vocabulary is None else self.weight.index_select(0, vocabulary)
        if torch.is_autocast_enabled(device := rows.device.type):
            # The softmax ignores an offset shared by all logits, and GPT-2's would use up bf16's few digits.
            rows = (rows - rows.detach().mean(0)).to(torch.get_autocast_dtype(device))
        # Rows that are frozen, or only being evaluated, stay the same until the mode changes.
        if rows is not self.weight and not (self.training and self.weight.requires_grad):
            self._kept_rows = rows
        return rows
