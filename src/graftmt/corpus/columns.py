"""Which columns hold the two sides: by the settings, else by the header, else by the script of the text."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile

from graftmt.corpus.formats.rows import Row
from graftmt.corpus.headers import (
    is_known_label,
    is_label,
    is_metadata,
    language_match,
    names_a_language,
    role_of,
)
from graftmt.corpus.text import normalize
from graftmt.errors import UserError
from graftmt.languages import SIDES, can_be_written_in, language_code, main_script

logger = logging.getLogger(__name__)

BOTH_SIDES = "`FILE FILE` to a command, or `{source: FILE, target: FILE}` in a config"
MAX_COLUMNS = 16_384
_TITLE_ROWS = 20
_SHOWN_COLUMNS = 20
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


class NoSentenceColumn(UserError):
    """Nothing fits a side. Unlike an ambiguous table, this may be a workbook's cover sheet."""


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    cells: list[str]
    """Its first cells that have text."""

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

    @property
    def holds_categories(self) -> bool:
        return 2 * len(set(self.cells)) <= len(self.cells) and all(map(is_label, self.cells))


@dataclass(frozen=True)
class Layout:
    source: int
    target: int
    group: int | None
    header: list[str]
    """Empty if there is none."""
    body: list[Row]
    """The rows of the head that follow the titles and the header."""


@dataclass(frozen=True)
class Wanted:
    """What the settings say about the columns."""

    languages: tuple[str, str]
    columns: Mapping[str, int | str]
    """By side."""
    group: int | str | None = None


def find_layout(name: str, head: list[Row], header: list[str] | None, wanted: Wanted) -> Layout:
    """`head` is a table's first rows that have text."""
    for line, cells in head:
        if len(cells) > MAX_COLUMNS:
            raise UserError(f"{name}, line {line}: over the limit of {MAX_COLUMNS:,} columns. Keep one pair a row.")
    body = head
    if header is None:
        header, body = _split_header(name, head, wanted)
    columns = _columns(header, body)
    chooser = _Chooser(name, columns, wanted, len(body))
    source, target = chooser.sides() if body else (columns[0], columns[-1])
    group = chooser.given("data.split_by", wanted.group).index if body and wanted.group else None
    return Layout(source.index, target.index, group, header, body)


def _columns(header: list[str], body: list[Row]) -> list[Column]:
    width = max([len(header), *(len(cells) for _, cells in body)])
    cells_by_column: list[list[str]] = [[] for _ in range(width)]
    for _, cells in body:
        for found, cell in zip(cells_by_column, cells, strict=False):
            if cell := normalize(cell):
                found.append(cell)
    names = [*map(normalize, header), *[""] * (width - len(header))]
    return [Column(index, names[index], cells) for index, cells in enumerate(cells_by_column)]


def _split_header(name: str, head: list[Row], wanted: Wanted) -> tuple[list[str], list[Row]]:
    """The header, if there is one, and the rows under it. Rows above it are titles."""
    for position, (_, cells) in enumerate(head[:_TITLE_ROWS]):
        if _names_both_sides([normalize(cell) for cell in cells], wanted):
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


def _is_title(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) < 2 or cells[0].startswith("# ")


def _names_both_sides(cells: list[str], wanted: Wanted) -> bool:
    given = {normalize(column).casefold() for column in wanted.columns.values() if isinstance(column, str)}
    if given and given <= {cell.casefold() for cell in cells}:
        return True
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
    columns = [column for column in _columns(first, rows[1:]) if column.cells]
    if any(column.holds_numbers and not any(map(str.isdecimal, column.name)) for column in columns):
        return True
    worded = [column for column in columns if column.name and column.script]
    names = [column.name for column in worded]
    if len({column.script for column in worded}) > 1:
        # Names share one script where sentences have two. "OK, OK" is a pair all the same.
        return len(set(names)) == len(names) and len({main_script([name]) for name in names}) == 1
    return bool(names) and all(is_known_label(name, languages) for name in names)


@dataclass(frozen=True)
class _Chooser:
    name: str
    columns: list[Column]
    wanted: Wanted
    row_count: int

    def sides(self) -> tuple[Column, Column]:
        if sum(bool(column.cells or column.name) for column in self.columns) < 2:
            raise NoSentenceColumn(
                f"{self.name} has one column, and pairs need two. "
                f"If it is one side of line-aligned files, give both: {BOTH_SIDES}."
            )
        languages = dict(zip(SIDES, self.wanted.languages, strict=True))
        chosen = {side: self.given("data.columns", column) for side, column in self.wanted.columns.items()}
        # The side with fewer fits goes first, since taking its column may settle the other.
        while len(chosen) < 2:
            free = [column for column in self.columns if column not in chosen.values()]
            fits = {side: self._fits(side, free) for side in SIDES if side not in chosen}
            side = min(fits, key=lambda side: (len(fits[side]), not self._named(languages[side], free)))
            if not fits[side]:
                raise NoSentenceColumn(self._refusal(f"no column holds the {side} ({languages[side]}) sentences"))
            if len(fits[side]) > 1:
                numbers = " and ".join(str(column.index + 1) for column in fits[side][:_SHOWN_COLUMNS])
                problem = f"columns {numbers} could each be the {side} ({languages[side]})"
                raise UserError(self._refusal(problem, {**fits, **{key: [value] for key, value in chosen.items()}}))
            chosen[side] = fits[side][0]
        source, target = chosen["source"], chosen["target"]
        if source == target:
            raise UserError(self._refusal("data.columns gives one column for both sides"))
        for column, lang in zip((source, target), self.wanted.languages, strict=True):
            if not can_be_written_in(lang, column.script):
                message = "%s: column %d does not look like %s text. Check data.columns and data.encoding."
                logger.warning(message, self.name, column.index + 1, lang)
        return source, target

    def given(self, key: str, wanted: int | str) -> Column:
        if isinstance(wanted, int):
            found = self.columns[wanted - 1 : wanted]
        else:
            name = normalize(wanted).casefold()
            found = [column for column in self.columns if column.name.casefold() == name]
            found = found or [column for column in self.columns if column.name.endswith(f".{name}")]
        if len(found) != 1:
            problem = f"{'several columns are' if found else 'no column is'} {wanted!r}, which {key} asks for"
            raise (UserError if found else NoSentenceColumn)(f"{self._listing(problem)}\nSet {key} by name or number.")
        return found[0]

    def _named(self, lang: str, free: list[Column]) -> list[Column]:
        if self.wanted.languages[0] == self.wanted.languages[1]:
            return []
        # Indonesian's `id` and Norwegian's `no` are also names of row numbers.
        free = [column for column in free if not (column.holds_numbers and is_metadata(column.name))]
        matches = [language_match(column.name, lang) for column in free]
        # `en` beside `English` is a tie; only a regional tag such as zh-TW picks among a language's names.
        matches = [min(match, 2) for match in matches] if lang.isalpha() else matches
        best = max(matches, default=0)
        return [column for column, match in zip(free, matches, strict=True) if match == best > 0]

    def _fits(self, side: str, free: list[Column]) -> list[Column]:
        lang = self.wanted.languages[SIDES.index(side)]
        if named := self._named(lang, free):
            return _narrowed(named, lambda column: column.holds_sentences)
        is_monolingual = len(set(map(language_code, self.wanted.languages))) == 1
        free = [column for column in free if is_monolingual or not names_a_language(column.name)]
        with_role = [column for column in free if role_of(column.name) and not is_metadata(column.name)]
        # 원문 is the side that was written first, so in the other direction it is the target.
        for candidates in (with_role, [column for column in free if column.holds_sentences]):
            if fits := [column for column in candidates if can_be_written_in(lang, column.script)]:
                return _narrowed(
                    fits,
                    lambda column: column.holds_sentences,
                    lambda column: not column.holds_categories,
                    lambda column: 2 * len(column.cells) > self.row_count,
                    lambda column: role_of(column.name) == side,
                )
        return [column for column in with_role if role_of(column.name) == side and len(with_role) == 2]

    def _refusal(self, problem: str, fits: Mapping[str, list[Column]] | None = None) -> str:
        source = fits["source"][0].index + 1 if fits and fits["source"] else 1
        targets = [column.index + 1 for column in fits["target"]] if fits else []
        target = next(number for number in (*targets, 2, 1) if number != source)
        setting = f'--data.columns="[{source}, {target}]"'
        return f"{self._listing(problem)}\nGive the source's and the target's name or number, as in {setting}."

    def _listing(self, problem: str) -> str:
        lines = [f"{self.name}: {problem}. Its columns are:"]
        for column in self.columns[:_SHOWN_COLUMNS]:
            example = column.cells[0][:60] if column.cells else ""
            lines.append(f"  {column.index + 1}  {column.name[:60] or '(no name)'}: {example}")
        return "\n".join(lines)


def _narrowed(columns: list[Column], *tests: Callable[[Column], bool]) -> list[Column]:
    """The columns that pass each test in turn, skipping a test that none passes."""
    for test in tests:
        columns = list(filter(test, columns)) or columns
    return columns
