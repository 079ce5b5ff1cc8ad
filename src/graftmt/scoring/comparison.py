"""Several systems' outputs on one set, scored with intervals and tested against the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graftmt.scoring.metrics import DEFAULT_METRICS, Statistics, measure_corpus
from graftmt.scoring.significance import RESAMPLES, paired_bootstrap


@dataclass(frozen=True)
class System:
    name: str
    outputs: Sequence[str]
    statistics: Statistics
    scores: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        return {"system": self.name, "sentences": len(self.outputs), **self.scores}


def compare_systems(
    outputs: Sequence[tuple[str, Sequence[str]]],
    references: Sequence[Sequence[str]],
    target_lang: str,
    metrics: Sequence[str] = (),
    *,
    resamples: int = RESAMPLES,
) -> list[System]:
    """Each (name, lines) by BLEU, chrF and any further `metrics`. With 0 `resamples`, no intervals or tests."""
    metrics = list(dict.fromkeys((*DEFAULT_METRICS, *metrics)))
    measured = [measure_corpus(lines, references, target_lang, metrics) for _, lines in outputs]
    tests = paired_bootstrap(measured, resamples) if resamples else [{}] * len(measured)
    named = zip(_distinct([name for name, _ in outputs]), (lines for _, lines in outputs), strict=True)
    return [
        System(name, lines, statistics, statistics.summary() | test)
        for (name, lines), statistics, test in zip(named, measured, tests, strict=True)
    ]


def _distinct(names: list[str]) -> list[str]:
    """Tables and plots are keyed by name, and a system may be given twice."""
    return [f"{name} ({index + 1})" if name in names[:index] else name for index, name in enumerate(names)]
