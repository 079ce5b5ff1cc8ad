"""The arguments and the printing that `evaluate` and `score` share."""

import argparse
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graftmt.errors import printable
from graftmt.store.files import json_text

if TYPE_CHECKING:
    from graftmt.reports.scores import ScoreTable
    from graftmt.scoring.comparison import System

logger = logging.getLogger(__name__)


def add_comparison_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metrics",
        nargs="+",
        type=str.lower,
        metavar="NAME",
        help="of bleu, chrf, ter and rouge; BLEU and chrF are always given",
    )
    parser.add_argument(
        "--resamples",
        type=_resample_count,
        default=1000,
        metavar="N",
        help="for confidence intervals and the paired test against the first system; 0 for none (default: 1000)",
    )
    parser.add_argument("--json", action="store_true", help="print a list with one object for each system, unrounded")


def print_comparisons(compared: Sequence[Sequence["System"]], as_json: bool) -> None:
    """The systems on each set of pairs."""
    from graftmt.reports.scores import describe_overlap

    if as_json:
        print(json_text([system.as_json() for systems in compared for system in systems]))
    for number, systems in enumerate(compared):
        if not as_json:
            if len(compared) > 1:
                print("\n" * bool(number) + printable(f"On {systems[0].scores['data']}:"))
            _print_systems(systems)
        elif overlap := describe_overlap(systems):
            logger.warning(overlap.notice)


def _print_systems(systems: Sequence["System"]) -> None:
    from graftmt.reports.scores import describe_doubts, describe_overlap, score_table

    overlap = describe_overlap(systems)
    scores = score_table({system.name: system.scores for system in systems})
    print_scores(scores, "System")
    if overlap:
        print(f"\n{overlap.notice}")
        if overlap.table:
            print()
            print_scores(overlap.table, "Without overlap")
    for system in systems:
        if doubts := describe_doubts(system.scores):
            print(printable(f"\nLines to distrust in {system.name}: {doubts}."))
    signatures = [f"{name} {signature}" for name, signature in scores.signatures.items()]
    print("", *filter(None, [scores.legend, *signatures]), sep="\n")


def print_scores(scores: "ScoreTable", first_heading: str) -> None:
    print_table(
        [first_heading, *(heading.replace(" ", "\n").replace("/s", "\na second") for heading in scores.headings)],
        [
            [name, *(f"{cell.value} {cell.interval}\n{cell.test}".strip() for cell in cells)]
            for name, cells in scores.rows.items()
        ],
    )


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1, *, fold: bool = False
) -> None:
    """Columns of names, then columns of figures. With `fold`, long cells wrap to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(heading), justify="left" if index < text_columns else "right", overflow="fold")
        for index, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, map(printable, row)))
    # Wide enough for any table, since rich would otherwise break names and figures.
    Console(width=None if fold else 1000).print(table)


def _resample_count(text: str) -> int:
    if not (text.isdecimal() and (int(text) == 0 or 100 <= int(text) <= 100_000)):
        raise argparse.ArgumentTypeError("give 0, or a number from 100 to 100000")
    return int(text)
