"""Where a table's titles, header and pairs are."""

import logging
from dataclasses import dataclass
from itertools import dropwhile

from graftmt.corpus.column import columns_of
from graftmt.corpus.columns import Chooser, Wanted
from graftmt.corpus.formats.rows import MAX_COLUMNS, Row, too_wide
from graftmt.corpus.headers import is_known_label, is_label, language_match, role_of
from graftmt.corpus.text import normalize
from graftmt.languages import SIDES, main_script

logger = logging.getLogger(__name__)

_TITLE_ROWS = 20


@dataclass(frozen=True)
class Layout:
    source: int
    target: int
    group: int | None
    header: list[str]
    """Empty if there is none."""
    body: list[Row]
    """The rows of the head that follow the titles and the header."""

    def describe(self, languages: tuple[str, str]) -> str:
        sides = []
        for side, lang, index in zip(SIDES, languages, (self.source, self.target), strict=True):
            name = normalize("".join(self.header[index : index + 1]))[:60]
            sides.append(f"the {side} ({lang}) is column {index + 1}" + f', "{name}"' * bool(name))
        return "; ".join(sides)


def find_layout(name: str, head: list[Row], header: list[str] | None, wanted: Wanted) -> Layout:
    """`head` is a table's first rows that have text."""
    for line, cells in head:
        if len(cells) > MAX_COLUMNS:
            raise too_wide(name, line)
    body = head
    if header is None:
        header, body = _split_header(name, head, wanted)
    columns = columns_of(header, body)
    chooser = Chooser(name, columns, wanted, len(body))
    source, target = chooser.sides() if body else (columns[0], columns[-1])
    group = chooser.given("data.split_by", wanted.group).index if body and wanted.group else None
    return Layout(source.index, target.index, group, header, body)


def _split_header(name: str, head: list[Row], wanted: Wanted) -> tuple[list[str], list[Row]]:
    """The header, if there is one, and the rows under it. Rows above it are titles."""
    given = {normalize(column).casefold() for column in wanted.columns.values() if isinstance(column, str)}
    for position, (_, cells) in enumerate(head[:_TITLE_ROWS]):
        names = [normalize(cell) for cell in cells]
        is_given = given and given <= {name.casefold() for name in names}
        if is_given or (_names_both_sides(names, wanted) and not _is_among_pairs(head, position)):
            body = head[position + 1 :]
            # R writes no name over its column of row numbers.
            if body and all(len(row) == len(cells) + 1 and row[0].isdecimal() and row[-1] for _, row in body):
                cells = ["", *cells]
            return cells, body
    rows = list(dropwhile(lambda row: _is_title(row[1]), head)) or head
    header, body = (rows[0][1], rows[1:]) if _is_unlike_the_rest(rows, wanted.languages) else ([], rows)
    if len(body) < len(head):
        logger.info("%s: the pairs start on line %d, under what looks like a title or header.", name, body[0][0])
    return header, body


def _is_among_pairs(head: list[Row], position: int) -> bool:
    """Whether the row above, and one beside it, are like those below: "한국어, English" may be in a word list."""
    if position == 0 or head[position - 1][0] + 1 < head[position][0] or _is_title(head[position - 1][1]):
        return False
    usual = _scripts(head[position + 1 :] or head[position:])
    are_usual = [_scripts([row]) == usual for row in head[max(0, position - 2) : position + 1]]
    return are_usual[-2] and sum(are_usual) > 1


def _scripts(rows: list[Row]) -> dict[int, str]:
    return {column.index: column.script for column in columns_of([], rows) if column.script}


def _is_title(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) < 2 or cells[0].startswith("# ")


def _names_both_sides(cells: list[str], wanted: Wanted) -> bool:
    labels = {index: cell for index, cell in enumerate(cells) if is_label(cell)}
    by_language = [{index for index, cell in labels.items() if language_match(cell, lang)} for lang in wanted.languages]
    roles = {index: role_of(cell) for index, cell in labels.items() if is_known_label(cell, wanted.languages)}
    by_role = [{index for index, role in roles.items() if role == side} for side in SIDES]
    by_either = [first | second for first, second in zip(by_language, by_role, strict=True)]
    # A pair such as "한국어, Korean" names one side twice.
    return any(sources - targets and targets - sources for sources, targets in (by_language, by_role, by_either))


def _is_unlike_the_rest(rows: list[Row], languages: tuple[str, str]) -> bool:
    """Whether the first row is a header, though it does not name both sides."""
    first = [normalize(cell) for cell in rows[0][1]]
    if len(rows) < 2 or not all(map(is_label, first)):
        return False
    columns = [column for column in columns_of(first, rows[1:]) if column.cells]
    if any(column.holds_numbers and not any(map(str.isdecimal, column.name)) for column in columns):
        return True
    worded = [column for column in columns if column.name and column.script]
    names = [column.name for column in worded]
    if len({column.script for column in worded}) > 1:
        # Names share one script where sentences have two. "OK, OK" is a pair all the same.
        return len(set(names)) == len(names) and len({main_script([name]) for name in names}) == 1
    return bool(names) and all(is_known_label(name, languages) for name in names)
