"""Frozen weights that are cast to the arithmetic's precision once, rather than at every forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D


class CastWeights:
    """Low-precision copies of the matrices that autocast would cast anyway, and that do not train.

    They stand in only inside `swapped_in`, so checkpoints hold the float32 weights. A weight that trains is never
    swapped, since that would detach DDP's hook from its gradient.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        # An output layer may share its matrix with an embedding table, which autocast leaves alone.
        matrices = [
            module.weight
            for module in model.modules()
            if type(module) in (nn.Linear, Conv1D) and not module.weight.requires_grad
        ]
        self._copies = [(matrix, matrix.data.to(dtype)) for matrix in matrices if matrix.dtype != dtype]

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        masters = [matrix.data for matrix, _ in self._copies]
        for matrix, copy in self._copies:
            matrix.data = copy
        try:
            yield
        finally:
            for (matrix, _), master in zip(self._copies, masters, strict=True):
                matrix.data = master
