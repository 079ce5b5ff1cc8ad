"""The one scorer: BLEU, chrF, TER and ROUGE of a list of sentences."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graftmt.errors import UserError, nearest
from graftmt.scoring.measures import ROUGE_TYPES, Measure, make_measure
from graftmt.scoring.words import tokenizer_for

METRICS = ("bleu", "chrf", "ter", "rouge")
DEFAULT_METRICS = ("bleu", "chrf")
DIRECTIONS = {"bleu": 1, "chrf": 1, "ter": -1, **dict.fromkeys(ROUGE_TYPES, 1), "loss": -1}
"""For each score that ranks models: 1 when higher is better, and -1 when lower is."""
# Both align words in quadratic time and memory.
MAX_LINE_WORDS = {"ter": 500, "rouge": 3000}
# sacrebleu holds the n-grams of every reference that it is given: about 30 KB a line.
_CHUNK_LINES = 1000


@dataclass(frozen=True)
class Statistics:
    """What each sentence adds to each metric."""

    metrics: tuple[str, ...]
    measures: dict[str, Measure]
    rows: dict[str, np.ndarray]
    """(sentences, statistics) for each metric, and always for BLEU, whose rows begin with the two lengths."""

    def __len__(self) -> int:
        return len(self.rows["bleu"])

    def scores(self, counts: np.ndarray | None = None) -> dict[str, float]:
        """The scores with each sentence taken `counts` times: a mask gives a subset, and None the whole."""
        weights = np.ones(len(self)) if counts is None else counts.astype(float)
        scores: dict[str, float] = {}
        for name in self.metrics:
            scores |= self.measures[name].scores((weights @ self.rows[name]).tolist())
        return scores

    def sentence_scores(self, name: str) -> list[dict[str, float]]:
        return [self.measures[name].scores(row) for row in self.rows[name].tolist()]

    def summary(self, mask: np.ndarray | None = None) -> dict[str, Any]:
        """The scores with their signatures and the length ratio."""
        signatures = {f"{name}_signature": self.measures[name].signature() for name in self.metrics}
        written, wanted = self.rows["bleu"][slice(None) if mask is None else mask, :2].sum(axis=0).tolist()
        return self.scores(mask) | signatures | {"length_ratio": written / wanted if wanted else 0.0}


def score_corpus(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    target_lang: str,
    metrics: Sequence[str] = DEFAULT_METRICS,
) -> dict[str, Any]:
    """Scores, their signatures and the length ratio. `references` holds one list for each set of references."""
    return measure_corpus(hypotheses, references, target_lang, metrics).summary()


def measure_corpus(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], target_lang: str, metrics: Sequence[str]
) -> Statistics:
    measures = check_metrics(metrics, target_lang, references[0] if references else ())
    if not hypotheses or {len(lines) for lines in references} != {len(hypotheses)}:
        raise ValueError(f"{len(hypotheses)} hypotheses need that many lines in each of one or more reference lists")
    for lines in (hypotheses, *references):
        refuse_long_lines(lines, metrics)

    chunks: dict[str, list[np.ndarray]] = {name: [] for name in measures}
    for start in range(0, len(hypotheses), _CHUNK_LINES):
        outputs, *wanted = (_composed(lines[start : start + _CHUNK_LINES]) for lines in (hypotheses, *references))
        for name, measure in measures.items():
            chunks[name].append(np.array(measure.statistics(outputs, wanted), dtype=float))
    return Statistics(tuple(metrics), measures, {name: np.concatenate(parts) for name, parts in chunks.items()})


def check_metrics(metrics: Sequence[str], target_lang: str, references: Sequence[str] = ()) -> dict[str, Measure]:
    """The measures behind `metrics`. Call it before slow work, to refuse a wrong name or a missing tokenizer early."""
    for name in metrics:
        if name not in METRICS:
            raise UserError(
                f"Unknown metric {name}. Did you mean {nearest(name, METRICS)}? Known: {', '.join(METRICS)}."
            )
    tokenizer = tokenizer_for(target_lang, references)
    return {name: make_measure(name, target_lang, tokenizer) for name in dict.fromkeys(("bleu", *metrics))}


def refuse_long_lines(lines: Sequence[str], metrics: Sequence[str], where: str = "the text") -> None:
    for name in MAX_LINE_WORDS.keys() & set(metrics):
        for number, line in enumerate(lines, start=1):
            if (words := len(line.split())) > MAX_LINE_WORDS[name]:
                raise UserError(
                    f"Line {number} of {where} has {words:,} words, and {name.upper()} takes {MAX_LINE_WORDS[name]:,} "
                    f"at most. Put one segment on each line, or leave {name} out of the metrics."
                )


def _composed(lines: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFC", line) for line in lines]
