"""Rounding a weight matrix so that its outputs move least, by the method of GPTQ."""

import torch
from torch import Tensor

# Of the inputs' mean variance. A small sample says little about the directions in which it hardly varies.
_DAMPING = 0.05
_BLOCK_COLUMNS = 64


def row_scales(weight: Tensor, levels: int) -> Tensor:
    # CTranslate2 stores equal tensors once, and then loses the scales of a zero matrix that shares only those.
    return levels / weight.abs().amax(1).clamp(min=1e-12 * weight.shape[1])


def round_to_fit_inputs(weight: Tensor, inputs: Tensor, levels: int) -> Tensor:
    """Whole numbers within ±levels for a weight (outputs, width) that reads inputs like these (tokens, width).

    Columns are rounded in turn, the busiest first, and the later ones make up for each one's error as far as their
    inputs are correlated with its own. The error at the inputs' mean is left for the bias.
    """
    order = inputs.var(0, correction=0).argsort(descending=True)
    centred = (inputs - inputs.mean(0))[:, order]
    covariance = centred.T @ centred
    covariance.diagonal().add_(_DAMPING * covariance.diagonal().mean() + 1e-12)
    # The upper Cholesky factor of the inverse, from one factorisation of the matrix in reverse order.
    upper = torch.linalg.cholesky(covariance.flip(0, 1)).flip(0, 1)
    factor = torch.linalg.solve_triangular(upper, torch.eye(len(order)), upper=True)
    shares = (factor / factor.diagonal()[:, None]).contiguous()

    columns = weight.T[order]
    for start in range(0, len(columns), _BLOCK_COLUMNS):
        end = min(start + _BLOCK_COLUMNS, len(columns))
        errors = torch.empty_like(columns[start:end])
        for done, index in enumerate(range(start, end)):
            wanted = columns[index] - shares[start:index, index] @ errors[:done]
            columns[index] = wanted.round().clamp(-levels, levels)
            errors[done] = wanted - columns[index]
        columns[end:].addmm_(shares[start:end, end:].T, errors, alpha=-1)
    return columns[order.argsort()].T
