"""Ridge regression from running sums, so that memory does not grow with the examples."""

from collections.abc import Iterable
from typing import NamedTuple

import torch


class LinearMap(NamedTuple):
    weight: torch.Tensor
    """(outputs, inputs)"""
    bias: torch.Tensor


def fit_unit_map(batches: Iterable[tuple[torch.Tensor, torch.Tensor]], penalty: float) -> LinearMap:
    """The map from centred inputs to centred targets, scaled so that its outputs have mean 0 and deviation 1.

    `penalty` is relative to the inputs' mean variance.
    """
    count, sums = 0, [torch.zeros((), dtype=torch.float64)] * 4
    for inputs, targets in batches:
        count += len(inputs)
        with torch.autocast("cpu", enabled=False):
            parts = inputs.sum(0), targets.sum(0), inputs.T @ inputs, inputs.T @ targets
        sums = [total + part.double() for total, part in zip(sums, parts, strict=True)]
    input_mean, target_mean, input_products, cross_products = (total / max(count, 1) for total in sums)
    covariance = input_products - input_mean.outer(input_mean)
    ridge = (penalty * covariance.diagonal().mean() + 1e-8) * torch.eye(len(covariance))
    weight = torch.linalg.solve(covariance + ridge, cross_products - input_mean.outer(target_mean))
    weight /= (weight * (covariance @ weight)).sum(0).mean().clamp(1e-12).sqrt()
    return LinearMap(weight.T.float(), -(input_mean @ weight).float())
