"""The page for an evaluation: scores, scores by length, the worst sentences, and systems side by side."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graftmt.reports.page import render_page
from graftmt.reports.plots import line_plot
from graftmt.reports.scores import COLUMNS, describe_overlap, score_table
from graftmt.scoring.comparison import System

_LISTED_SENTENCES = 10
_LENGTH_GROUPS = 5
# BLEU says little about fewer sentences than this.
_SMALLEST_GROUP = 20


def write_evaluation_report(
    path: Path,
    systems: Sequence[System],
    references: Sequence[Sequence[str]],
    *,
    data_name: str,
    target_lang: str,
    sources: Sequence[str] | None = None,
    source_lang: str | None = None,
) -> None:
    # (systems, sentences)
    chrf = np.array([[row["chrf"] for row in system.statistics.sentence_scores("chrf")] for system in systems])

    def listed(order: np.ndarray, wanted: np.ndarray) -> list[dict[str, Any]]:
        return [
            {
                "number": row + 1,
                "source": sources[row] if sources else None,
                "references": [lines[row] for lines in references],
                "outputs": [
                    (system.name, _marked(system.outputs[row], [lines[row] for lines in references]), score)
                    for system, score in zip(systems, chrf[:, row], strict=True)
                ],
            }
            for row in order[wanted[order]][:_LISTED_SENTENCES].tolist()
        ]

    spread = np.ptp(chrf, axis=0)
    has_text = np.array([bool(line.strip()) for line in references[0]])
    groups = _length_groups(systems[0].statistics.rows["bleu"][:, 1].astype(int))
    render_page(
        "evaluation.html",
        path,
        data_name=data_name,
        source_lang=source_lang,
        target_lang=target_lang,
        sentence_count=len(references[0]),
        reference_count=len(references),
        table=score_table({system.name: system.scores for system in systems}),
        scores_by_system={system.name: system.scores for system in systems},
        overlap=describe_overlap(systems),
        **_by_length(systems, groups),
        worst=listed(np.argsort(chrf.mean(axis=0), kind="stable"), has_text & (chrf.min(axis=0) < 100)),
        differing=listed(np.argsort(-spread, kind="stable"), spread > 0),
        sample=listed(np.random.default_rng(0).permutation(len(spread)), has_text),
    )


def _length_groups(lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Masks of about equally many sentences, named by their range of lengths."""
    count = int(np.clip(len(lengths) // _SMALLEST_GROUP, 1, _LENGTH_GROUPS))
    group_of = np.searchsorted(np.quantile(lengths, np.arange(1, count) / count, method="lower"), lengths)
    masks = [group_of == group for group in np.unique(group_of)]
    return {"–".join(map(str, sorted({lengths[mask].min(), lengths[mask].max()}))): mask for mask in masks}


def _by_length(systems: Sequence[System], groups: dict[str, np.ndarray]) -> dict[str, Any]:
    scores = {system.name: [system.statistics.summary(mask) for mask in groups.values()] for system in systems}
    main = "rougeL" if "rougeL" in systems[0].scores else "bleu"
    labels = [f"{name}\n({mask.sum():,})" for name, mask in groups.items()]
    plots = [
        line_plot(
            {name: (labels, [group[key] for group in row]) for name, row in scores.items()},
            "Reference length in tokens (sentences)",
            COLUMNS[key].label,
        )
        for key in (main, "length_ratio")
    ]
    return {
        "length_plots": plots if len(groups) > 1 else [],
        "length_metric": COLUMNS[main].label,
        "length_groups": list(groups),
        "length_scores": {name: [group[main] for group in row] for name, row in scores.items()},
    }


def _marked(output: str, references: Sequence[str]) -> list[tuple[str, bool]]:
    """The output in pieces, each with whether it is a word that no reference has."""
    known = set(re.findall(r"\w+", unicodedata.normalize("NFC", " ".join(references)).lower()))
    pieces = re.split(r"(\w+)", unicodedata.normalize("NFC", output))
    return [(piece, index % 2 == 1 and piece.lower() not in known) for index, piece in enumerate(pieces) if piece]
