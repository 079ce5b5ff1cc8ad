"""Why a line of a translation deserves a second look."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable

logger = logging.getLogger(__name__)

REASONS = {
    "number": "the model lost or changed a number",
    "span": "the model lost a placeholder, a tag, an address or a name",
    "term": "the model lost a term of the glossary",
    "quote": "the model lost a pair of quotation marks",
    "loop": "the translation repeats itself",
    "capped": "the translation stopped at the cap on its length",
    "empty": "the model wrote nothing for a sentence",
    "split": "a sentence was too long for the model, and was translated in pieces",
    "truncated": "the text was too long for the model, and only its start was read",
    "language": "the text is in neither of the model's languages",
}
LOW_CONFIDENCE = 0.25
_LINES_NAMED = 10


def in_order(flags: Collection[str]) -> list[str]:
    return [flag for flag in REASONS if flag in flags]


def doubts(flags: Iterable[str], confidence: float | None) -> list[str]:
    """The reasons to distrust a translation, in words."""
    is_low = confidence is not None and confidence < LOW_CONFIDENCE
    return [*(REASONS[flag] for flag in flags), *["the confidence is low"] * is_low]


class FlagCounts:
    """How many lines have each flag, and the first few of them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = {flag: [] for flag in REASONS}

    def add(self, line: int, flags: Iterable[str]) -> None:
        for flag in flags:
            self.counts[flag] += 1
            if len(self._lines[flag]) < _LINES_NAMED:
                self._lines[flag].append(line)

    def log(self) -> None:
        for flag, lines in self._lines.items():
            if lines:
                more = f" and {self.counts[flag] - len(lines):,} more" * (self.counts[flag] > len(lines))
                named = ", ".join(map(str, lines))
                logger.warning("Check line%s %s%s: %s.", "s" * (len(lines) > 1), named, more, REASONS[flag])
