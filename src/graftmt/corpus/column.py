"""What a column's first cells say about it."""

import re
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from graftmt.corpus.formats.rows import Row
from graftmt.corpus.headers import is_label, is_metadata
from graftmt.corpus.text import normalize
from graftmt.languages import main_script

_COMPARED_ROWS = 50
_NOT_A_SENTENCE = re.compile(
    r"""[\W\d_]*                                      # numbers and numeric dates
    | (?=[!-~]*\d)[!-~]*[a-z\d]                       # ids
    | (?:https?://|www\.)\S+ | [^\s@]+@\S+
    | (?:[\W\d]|[tz년월일]|[ap]m|오[전후]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+)*+(?<=[\dzm일])
    | true | false
    | .*(?:\bcc[- ]?(?:by|0)\b|creative\ commons|public\ domain|attribution:|©|all\ rights\ reserved).*
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, eq=False)
class Column:
    index: int
    name: str
    rows: dict[int, str]
    """Its first cells that have text, by row."""

    @cached_property
    def cells(self) -> list[str]:
        return list(self.rows.values())

    @cached_property
    def script(self) -> str | None:
        return main_script(self.cells)

    @cached_property
    def holds_sentences(self) -> bool:
        others = sum(bool(_NOT_A_SENTENCE.fullmatch(cell[:500])) for cell in self.cells)
        return not is_metadata(self.name) and 2 * others < len(self.cells)

    @property
    def holds_numbers(self) -> bool:
        return bool(self.cells) and all(map(str.isdecimal, self.cells))

    @cached_property
    def holds_labels(self) -> bool:
        """Names and terms, with few exceptions."""
        return 5 * sum(map(is_label, self.cells)) >= 4 * len(self.cells)

    @property
    def holds_categories(self) -> bool:
        return 2 * len(set(self.cells)) <= len(self.cells) and all(map(is_label, self.cells))

    def likeness(self, other: "Column") -> float:
        """From 0 to 1: the share of letter trigrams that the two columns' cells have in common, row by row."""
        rows = [row for row in self.rows if row in other.rows][:_COMPARED_ROWS]
        pairs = [(_trigrams(self.rows[row]), _trigrams(other.rows[row])) for row in rows]
        return fmean(len(first & second) / len(first | second) for first, second in pairs) if pairs else 0


def columns_of(header: list[str], body: list[Row]) -> list[Column]:
    width = max([len(header), *(len(cells) for _, cells in body)])
    rows_by_column: list[dict[int, str]] = [{} for _ in range(width)]
    for row, (_, cells) in enumerate(body):
        for found, cell in zip(rows_by_column, cells, strict=False):
            if cell := normalize(cell):
                found[row] = cell
    names = [*map(normalize, header), *[""] * (width - len(header))]
    return [Column(index, names[index], rows) for index, rows in enumerate(rows_by_column)]


def _trigrams(cell: str) -> set[str]:
    text = f" {cell[:300].casefold()} "
    return {text[start : start + 3] for start in range(len(text) - 2)}
