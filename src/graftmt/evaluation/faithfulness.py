"""How much of what had to survive did, and which lines to distrust."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from graftmt.decoding.results import Line
from graftmt.text.flags import doubts

LISTED_LINES = 20


def faithfulness(sources: Sequence[str], lines: Sequence[Line]) -> dict[str, Any]:
    """Percentages leave out whatever a rule put back. One of a kind that the sources lack is not given."""
    counts = sum((line.counts for line in lines), Counter[str]())
    scores: dict[str, Any] = {
        f"{kind}_kept": 100 * counts[f"{kind}_kept"] / counts[kind]
        for kind in ("numbers", "spans", "terms")
        if counts[kind]
    }
    if measured := [line.confidence for line in lines if line.confidence is not None]:
        scores["confidence"] = fmean(measured)
    doubtful = [
        {"line": number, "confidence": line.confidence, "flags": line.flags, "source": source, "text": line.text}
        for number, (source, line) in enumerate(zip(sources, lines, strict=True), 1)
        if doubts(line.flags, line.confidence)
    ]
    doubtful.sort(key=lambda entry: (not entry["flags"], entry["confidence"] or 0))
    return scores | {"flagged": sum(bool(line.flags) for line in lines), "doubtful": doubtful[:LISTED_LINES]}
