"""How scores are named and written, in the terminal and in every report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from graftmt.scoring.comparison import System
from graftmt.scoring.metrics import DIRECTIONS
from graftmt.scoring.significance import SIGNIFICANCE_LEVEL

_DOUBTS_NAMED = 10


class Column(NamedTuple):
    label: str
    digits: int
    unit: str = ""


COLUMNS = {
    "bleu": Column("BLEU", 2),
    "chrf": Column("chrF", 2),
    "ter": Column("TER", 2),
    "rouge1": Column("ROUGE-1", 2),
    "rouge2": Column("ROUGE-2", 2),
    "rougeL": Column("ROUGE-L", 2),
    "loss": Column("Loss", 3),
    "length_ratio": Column("Length ratio", 2),
    "numbers_kept": Column("Numbers kept", 1, "%"),
    "spans_kept": Column("Spans kept", 1, "%"),
    "terms_kept": Column("Terms kept", 1, "%"),
    "flagged": Column("Lines flagged", 0),
    "sentences_per_second": Column("Sentences/s", 1),
    "overlap": Column("Trained on", 0),
}


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""
    test: str = ""
    verdict: str = ""
    """`good` or `bad`, when the difference from the first row is significant."""


@dataclass(frozen=True)
class ScoreTable:
    headings: list[str]
    rows: dict[str, list[Cell]]
    signatures: dict[str, str]
    legend: str


class Overlap(NamedTuple):
    notice: str
    table: ScoreTable | None
    """The scores on the pairs that no system was trained on, if there are any."""


def describe_overlap(systems: Sequence[System]) -> Overlap | None:
    if "without_overlap" not in systems[0].scores:
        return None
    scores = {system.name: system.scores["without_overlap"] for system in systems}
    total, rest = len(systems[0].outputs), scores[systems[0].name]["sentences"]
    notice = f"{total - rest:,} of the {total:,} sources were trained on, which inflates the scores."
    if not rest:
        return Overlap(f"{notice} Evaluate on other pairs.", None)
    return Overlap(f"{notice} Quote those on the other {rest:,}.", score_table(scores))


def describe_doubts(scores: Mapping[str, Any]) -> str:
    """The numbers of the first few lines to distrust, each with why."""
    listed = scores.get("doubtful", [])[:_DOUBTS_NAMED]
    return ", ".join(f"{entry['line']} ({', '.join(entry['flags']) or 'low confidence'})" for entry in listed)


def adaptation_tables(adaptation: Mapping[str, Mapping[str, Any]]) -> dict[str, ScoreTable]:
    return {name: score_table({"Before": both["before"], "After": both["after"]}) for name, both in adaptation.items()}


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> ScoreTable:
    """A row for each name, with the columns that any has."""
    first = next(iter(scores.values()))
    keys = [key for key in COLUMNS if any(row.get(key) is not None for row in scores.values())]
    return ScoreTable(
        headings=[COLUMNS[key].label for key in keys],
        rows={name: [_cell(key, row, first) for key in keys] for name, row in scores.items()},
        signatures={_signed_name(key): value for key, value in first.items() if key.endswith("_signature")},
        legend=_legend([key for row in scores.values() for key in row]),
    )


def _cell(key: str, row: Mapping[str, Any], first: Mapping[str, Any]) -> Cell:
    if row.get(key) is None:
        return Cell("–")
    digits, interval, p_value = COLUMNS[key].digits, row.get(f"{key}_ci"), row.get(f"{key}_p_value")
    significant = p_value is not None and p_value < SIGNIFICANCE_LEVEL
    return Cell(
        value=f"{row[key]:,.{digits}f}{COLUMNS[key].unit}",
        interval="" if interval is None else f"± {interval:.{digits}f}",
        test="" if p_value is None else f"p = {p_value:.3f}{' *' if significant else ''}",
        verdict=("good" if (row[key] - first[key]) * DIRECTIONS.get(key, 0) > 0 else "bad") if significant else "",
    )


def _signed_name(key: str) -> str:
    metric = key.removesuffix("_signature")
    return COLUMNS[metric].label if metric in COLUMNS else metric.upper()


def _legend(keys: Sequence[str]) -> str:
    notes = []
    if any(key.endswith("_ci") for key in keys):
        notes.append("± is the 95% confidence interval.")
    if any(key.endswith("_p_value") for key in keys):
        notes.append(f"p tests the difference from the first system; * marks p < {SIGNIFICANCE_LEVEL}.")
    if lower := [column.label for key, column in COLUMNS.items() if key in keys and DIRECTIONS.get(key) == -1]:
        notes.append(f"Lower is better for {' and '.join(lower).replace('Loss', 'loss')}.")
    return " ".join(notes)
