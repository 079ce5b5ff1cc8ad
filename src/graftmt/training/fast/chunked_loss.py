"""The output layer and its cross-entropy as one operation, which never holds the logits of a whole batch."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# cuBLAS takes a much slower kernel for a side that is not a multiple of this, as 50,257 and 250,037 are not.
ROW_MULTIPLE = 64
# Each chunk reads the output layer's rows and writes their gradient, so smaller ones would move more bytes.
CHUNK_TOKENS = 1024
# A CPU casts a result by way of a temporary, which for this many rows stays in its cache.
_CPU_BLOCK_ROWS = 256


def aligned_rows(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """(classes rounded up, width): `weight` less its mean row, then zeros.

    The softmax ignores an offset shared by all logits, and GPT-2's would use up bf16's few digits.
    """
    weight, count = weight.detach(), len(weight)
    rows = weight.new_empty(count + -count % ROW_MULTIPLE, weight.shape[1], dtype=dtype)
    rows[count:] = 0
    mean, block = weight.mean(0), _CPU_BLOCK_ROWS if weight.is_cpu else count
    for part, out in zip(weight.split(block), rows[:count].split(block), strict=True):
        torch.sub(part, mean, out=out)
    return rows


def aligned_bias(bias: Tensor | None, rows: Tensor) -> Tensor | None:
    if bias is None:
        return None
    return functional.pad(bias.detach() - bias.detach().mean(), (0, len(rows) - len(bias))).to(rows.dtype)


class ChunkedLoss(torch.autograd.Function):
    """The summed loss of `states` (tokens, width). A negative class is not scored.

    The forward pass takes each chunk's gradients while it has the logits, and the backward pass only scales them.
    `rows` is `aligned_rows` of `weight`. With their mean at zero, smoothing only adds its share of the right logit.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None, rows: Tensor, classes: Tensor, smoothing: float
    ) -> Tensor:
        count, (_, weight_trains, bias_trains, *_) = len(weight), ctx.needs_input_grad
        scored = (classes >= 0)[:, None]
        inputs, offsets = states.to(rows.dtype) * scored, aligned_bias(bias, rows)
        # float16 cannot hold a small probability, nor the sum of many tokens' gradients.
        wide = torch.float32 if rows.dtype == torch.float16 else rows.dtype
        shrink = max(len(states), 1) ** -0.5
        of_rows = torch.empty_like(rows) if weight_trains else None
        losses: list[Tensor] = []
        of_inputs, of_bias = [], []
        chunks = (tensor.split(CHUNK_TOKENS) for tensor in (inputs, classes.clamp(min=0)[:, None], scored))
        with torch.autocast(states.device.type, enabled=False):
            for chunk, right, counted in zip(*chunks, strict=True):
                logits = functional.linear(chunk, rows, offsets)
                logits[:, count:] = -torch.inf
                errors, right_logit = logits.softmax(1, dtype=wide), logits.gather(1, right).float()
                del logits
                chance = errors.gather(1, right).float()
                errors = errors.scatter_(1, right, (chance - (1 - smoothing)).to(wide)).to(rows.dtype)
                if of_rows is not None:
                    of_rows.addmm_(errors.T, chunk, beta=int(bool(losses)), alpha=shrink)
                if bias_trains:
                    of_bias.append((counted.T.to(rows.dtype) @ errors)[0, :count].float())
                of_inputs.append(errors @ rows)
                losses.append(smoothing * right_logit - chance.clamp(min=torch.finfo(wide).tiny).log())
                del errors

        # Smoothing also pulls every class up by the same small amount.
        pull = smoothing / count
        ctx.shrink = shrink
        ctx.save_for_backward(
            torch.cat(of_inputs) * scored,
            None if of_rows is None else of_rows[:count],
            -pull * inputs.sum(0, dtype=torch.float32),
            sum(of_bias) - pull * scored.sum() if bias_trains else None,
        )
        return (torch.cat(losses) * scored).sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        of_inputs, of_rows, of_every_row, of_bias = ctx.saved_tensors
        if of_rows is not None:
            of_rows = of_rows.to(torch.float32, copy=True)
            torch.addcmul(of_every_row * scale, of_rows, scale / ctx.shrink, out=of_rows)
        return of_inputs.float() * scale, of_rows, None if of_bias is None else of_bias * scale, None, None, None
