"""A translation with its confidence and flags, and how those of sentences add up to a line's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from graftmt.text.flags import in_order
from graftmt.text.layout import Layout, filled, sentences_in


@dataclass(frozen=True)
class Line:
    text: str
    confidence: float | None = None
    """From 0 to 1. None if it was not asked for, or if the model translated nothing."""
    flags: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter, repr=False)
    """The source's `numbers`, `spans` and `terms`, and how many the model itself kept: `numbers_kept` and so on."""
    alternatives: list[str] = field(default_factory=list, repr=False)
    """The next best translations, if they were asked for."""


def joined_line(layout: Layout, translations: Iterator[Line]) -> Line:
    """Takes one of `translations` for each sentence. A longer sentence counts for more in the confidence."""
    sentences = sentences_in([layout])
    found = [next(translations) for _ in sentences]
    chances = [line.confidence for line in found if line.confidence is not None]
    mean = round(fmean(chances, [len(sentence.text) for sentence in sentences]), 3) if chances else None
    others = [filled(layout, texts) for texts in zip(*(line.alternatives for line in found), strict=False)]
    return replace(merged(filled(layout, [line.text for line in found]), found), confidence=mean, alternatives=others)


def merged(text: str, parts: Sequence[Line]) -> Line:
    """`text` with the flags of all its parts, and the lowest of their confidences."""
    confidence = min((line.confidence for line in parts if line.confidence is not None), default=None)
    flags = in_order({flag for line in parts for flag in line.flags})
    return Line(text, confidence, flags, sum((line.counts for line in parts), Counter()))
