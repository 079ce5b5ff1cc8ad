"""Several systems' outputs on one set, scored with intervals and tested against the first."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graftmt.scoring.metrics import DEFAULT_METRICS, MAX_LINE_WORDS, Statistics, measure_corpus
from graftmt.scoring.significance import RESAMPLES, paired_bootstrap

logger = logging.getLogger(__name__)

# About half a minute of one core, for one system.
_MAX_UNASKED_TER_CELLS = 4 * 10**8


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
    ter_if_quick: bool = False,
    resamples: int = RESAMPLES,
) -> list[System]:
    """Each (name, lines) by BLEU, chrF and any further `metrics`. With 0 `resamples`, no intervals or tests."""
    metrics = list(dict.fromkeys((*DEFAULT_METRICS, *metrics)))
    if ter_if_quick and "ter" not in metrics:
        if all(_ter_is_quick(lines, references) for _, lines in outputs):
            metrics.append("ter")
        else:
            logger.warning("TER is left out, as it would be slow on this text. To wait for it, add --metrics ter.")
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


def _ter_is_quick(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> bool:
    """TER tries up to 1,000 shifts of matching words, and fills a band 50 cells wide for each."""
    cells = 0
    for lines in references:
        for output, reference in zip(outputs, lines, strict=True):
            written, wanted = Counter(output.lower().split()), Counter(reference.lower().split())
            if max(written.total(), wanted.total()) > MAX_LINE_WORDS["ter"]:
                return False
            matches = sum(count * wanted[word] for word, count in written.items())
            cells += min(1000, 1 + matches * written.total() // 20) * written.total() * min(50, wanted.total())
    return cells <= _MAX_UNASKED_TER_CELLS
