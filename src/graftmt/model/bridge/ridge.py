"""Ridge regression from running sums, so that memory does not grow with the examples."""

from collections.abc import Iterable

import torch

from graftmt.families.parts import Affine


class Regression:
    """What a linear fit needs to know of batches of (examples, inputs) and (examples, targets)."""

    def __init__(self, batches: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
        count, sums = 0, [torch.zeros((), dtype=torch.float64)] * 4
        for inputs, targets in batches:
            count += len(inputs)
            parts = inputs.sum(0), targets.sum(0), inputs.T @ inputs, inputs.T @ targets
            sums = [total + part.double() for total, part in zip(sums, parts, strict=True)]
        mean, target_mean, products, cross_products = (total / max(count, 1) for total in sums)
        self.mean = mean.float()
        self.covariance = (products - mean.outer(mean)).float()
        self._cross_covariance = (cross_products - mean.outer(target_mean)).float()

    def solve(self, penalty: float) -> torch.Tensor:
        """The (targets, inputs) matrix between the centred sides. `penalty` is relative to the mean input variance."""
        ridge = (penalty * self.covariance.diagonal().mean() + 1e-8) * torch.eye(len(self.covariance))
        return torch.linalg.solve(self.covariance + ridge, self._cross_covariance).T

    def standardised(self, weight: torch.Tensor, deviation: float = 1.0) -> Affine:
        """`weight` times one scalar, with a bias, so that its outputs have mean 0 and this deviation."""
        variance = ((weight @ self.covariance) * weight).sum(1).mean()
        weight = weight * deviation / variance.clamp(1e-20).sqrt()
        return Affine(weight, -weight @ self.mean)

    def main_directions(self, weight: torch.Tensor, count: int) -> torch.Tensor:
        """The (count, outputs) directions in which the outputs of `weight` vary most."""
        return torch.linalg.eigh(weight @ self.covariance @ weight.T).eigenvectors[:, -count:].T
