"""A quicker way to draw dropout on a CPU."""

import math

import numpy as np
import torch
from torch import nn

_LEVELS = 2**16


class QuickDropout(nn.Dropout):
    """On a CPU, torch draws one number at a time on one core, which takes a tenth of a step. This draws raw bits."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        dropped = round(self.p * _LEVELS)
        if not (self.training and input.is_cpu and 0 < dropped < _LEVELS) or torch.compiler.is_compiling():
            return super().forward(input)
        # Seeded by torch, whose state is what a resumed run and activation checkpointing restore.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(math.ceil(input.numel() / 4))
        kept = torch.from_numpy(bits.view(np.uint16)[: input.numel()] >= dropped).view(input.shape)
        return input * kept.view(torch.uint8) * (_LEVELS / (_LEVELS - dropped))
