"""A corpus analysis as tables, for the terminal and the page alike, and as one HTML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from graftmt.corpus.statistics import sizes
from graftmt.languages import SIDES
from graftmt.reports.page import render_page
from graftmt.reports.plots import bar_plot

Analysis = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The later columns hold numbers."""


def write_corpus_report(analysis: Analysis, path: Path) -> None:
    render_page(
        "corpus.html",
        path,
        analysis=analysis,
        sizes=sizes(analysis["counts"]),
        tables=tables(analysis, most_places=500),
        plots=[_histogram(analysis, side) for side in SIDES],
    )


def tables(analysis: Analysis, most_places: int) -> list[Table]:
    every = [
        _lengths(analysis),
        _vocabulary(analysis),
        _over_limit(analysis, most_places),
        _padding(analysis),
        _duplicates(analysis),
        _leakage(analysis),
        _rules(analysis),
    ]
    return [table for table in every if table.rows]


def _sides(analysis: Analysis) -> dict[str, dict[str, Any]]:
    return {f"{name} {side}": sides[side] for name, sides in analysis["sets"].items() for side in SIDES}


def _lengths(analysis: Analysis) -> Table:
    sides = _sides(analysis)
    rows = [
        [name, *(f"{value:,.1f}" if key == "mean" else f"{value:,}" for key, value in side["tokens"].items())]
        for name, side in sides.items()
    ]
    note = "Control tokens included. Here, train is every pair as read, before cleaning and splitting."
    return Table("Length in tokens", note, ["Side", *sides["train source"]["tokens"]], rows)


def _vocabulary(analysis: Analysis) -> Table:
    rows = [
        [
            name,
            f"{side['unknown_rate']:.2%}",
            f"{side['tokens_per_word']:.2f}",
            f"{side['limit']:,}",
            f"{len(side['over_limit']):,}",
        ]
        for name, side in _sides(analysis).items()
    ]
    header = ["Side", "Unknown tokens", "Tokens a word", "Limit", "Over the limit"]
    return Table("Tokenizer fit", "Words are counted by spaces.", header, rows)


def _over_limit(analysis: Analysis, most: int) -> Table:
    places = [(name, place) for name, side in _sides(analysis).items() for place in side["over_limit"]]
    places.sort(key=lambda item: -item[1]["tokens"])
    rows = [[name, place["file"], str(place["line"]), f"{place['tokens']:,}"] for name, place in places[:most]]
    note = f"The longest {most} of {len(places):,}; --json lists all. " if len(places) > most else ""
    note += "Validation and test rows are never dropped."
    return Table("Rows over the limit", note, ["Side", "File", "Line", "Tokens"], rows, text_columns=2)


def _padding(analysis: Analysis) -> Table:
    padding = analysis["padding"]
    names = {"with_buckets": "Length buckets", "without_buckets": "Shuffled pairs"}
    rows = [[name, f"{padding[key]:.1%}"] for key, name in names.items() if padding]
    note = f"In batches of {padding['max_batch_tokens']:,} tokens." if padding else ""
    return Table("Padding waste", note, ["Batches", "Padding"], rows)


def _duplicates(analysis: Analysis) -> Table:
    read = analysis["counts"]["read"]
    rows = [[what.capitalize(), f"{size:,}", f"{size / read:.1%}"] for what, size in analysis["duplicates"].items()]
    note = "A sentence with several translations is kept; only whole pairs are dropped."
    return Table("Duplicates", note, ["Repeated", "Rows", "Share"], rows)


def _leakage(analysis: Analysis) -> Table:
    rows = [[name, *(f"{size:,}" for size in leak.values())] for name, leak in analysis["leakage"].items()]
    note = "Held-out pairs that share a sentence with a training pair."
    return Table("Leakage", note, ["Set", "Pairs", "Leaked as read", "After cleaning"], rows)


def _rules(analysis: Analysis) -> Table:
    rows = []
    for name, rule in analysis["rules"].items():
        numbers = (rule["matches"], analysis["counts"]["dropped"][name])
        shown = [f"{number:,}" if rule["matches"] is not None else "-" for number in numbers]
        rows.append([name, rule["description"], "on" if rule["enabled"] else "off", *shown])
    note = (
        "Matches: what the rule would drop alone. Dropped: each pair once, under its first rule. "
        "The misaligned rule needs a model, so only training runs it."
    )
    return Table("Cleaning", note, ["Rule", "Meaning", "State", "Matches", "Dropped"], rows, text_columns=3)


def _histogram(analysis: Analysis, side: str) -> Markup:
    summary = analysis["sets"]["train"][side]
    width, counts = summary["histogram"]["width"], summary["histogram"]["counts"]
    starts = [str(index * width) for index in range(len(counts))]
    if summary["tokens"]["max"] >= len(counts) * width:
        starts[-1] += "+"
    # A label under every bar would run into the next.
    labels = [start if index % 2 == 0 else "" for index, start in enumerate(starts)]
    bins = f", in bins of {width}" if width > 1 else ""
    return bar_plot(labels, {side: counts}, f"{side.capitalize()} tokens ({analysis[f'{side}_lang']}){bins}", "Pairs")
