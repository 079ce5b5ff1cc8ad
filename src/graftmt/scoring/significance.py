"""sacrebleu's paired bootstrap, one resample at a time: its own holds them all, at 72 KB a line."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.significance import estimate_ci

from graftmt.scoring.metrics import Statistics

RESAMPLES = 1000
SEED = 12345
SIGNIFICANCE_LEVEL = 0.05


def paired_bootstrap(systems: Sequence[Statistics], resamples: int = RESAMPLES) -> list[dict[str, float]]:
    """For each system, `SCORE_ci` (half the 95% interval), and after the first, `SCORE_p_value` against the first."""
    generator = np.random.default_rng(SEED)
    size = len(systems[0])
    draws: list[list[dict[str, float]]] = [[] for _ in systems]
    for _ in range(resamples):
        counts = np.bincount(generator.choice(size, size=size), minlength=size)
        for system, drawn in zip(systems, draws, strict=True):
            drawn.append(system.scores(counts))

    results: list[dict[str, float]] = [{} for _ in systems]
    actual = [system.scores() for system in systems]
    for name in actual[0]:
        samples = np.array([[scores[name] for scores in drawn] for drawn in draws])
        for index, result in enumerate(results):
            result[f"{name}_ci"] = float(estimate_ci(samples[index])[1])
            if index:
                difference = actual[index][name] - actual[0][name]
                result[f"{name}_p_value"] = _p_value(samples[index] - samples[0], difference)
    return results


def _p_value(sampled_differences: np.ndarray, difference: float) -> float:
    # sacrebleu's formula gives its smallest p-value to a system compared with itself.
    if difference == 0:
        return 1.0
    sizes = np.abs(sampled_differences)
    return (int(np.sum(sizes - sizes.mean() > abs(difference))) + 1) / (len(sizes) + 1)
