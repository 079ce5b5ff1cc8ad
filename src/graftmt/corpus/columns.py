"""Which columns hold the two sides: by the settings, else by the header, else by the script of the text."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from graftmt.corpus.column import Column
from graftmt.corpus.headers import (
    is_metadata,
    language_match,
    names_a_language,
    role_of,
    stage_of,
)
from graftmt.corpus.text import normalize
from graftmt.errors import UserError
from graftmt.languages import SIDES, can_be_written_in, language_code

logger = logging.getLogger(__name__)

BOTH_SIDES = "`FILE FILE` to a command, or `{source: FILE, target: FILE}` in a config"
_SHOWN_COLUMNS = 20
_SAME_SENTENCES = 0.2
"""The likeness above which two columns are versions of one text. Unrelated sentences have under half of it."""


class NoSentenceColumn(UserError):
    """Nothing fits a side. Unlike an ambiguous table, this may be a workbook's cover sheet."""


@dataclass(frozen=True)
class Wanted:
    """What the settings say about the columns."""

    languages: tuple[str, str]
    columns: Mapping[str, int | str]
    """By side."""
    group: int | str | None = None


@dataclass(frozen=True)
class Chooser:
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
            # Until the other side is known, `draft` and `final` might as well be two languages.
            are_versions = chosen or not set(fits["source"]) & set(fits["target"])
            latest = _latest(fits[side]) if are_versions else fits[side]
            if len(latest) > 1:
                raise self._tie(side, {**fits, side: latest, **{key: [value] for key, value in chosen.items()}})
            chosen[side] = latest[0]
        if chosen["source"] == chosen["target"]:
            raise UserError(self._refusal("data.columns gives one column for both sides"))
        for side, other in (SIDES, SIDES[::-1]):
            if side not in self.wanted.columns:
                rivals = self._rivals(side, chosen[side], chosen[other])
                if len(rivals) > 1:
                    raise self._tie(side, {side: rivals, other: [chosen[other]]})
                chosen[side] = rivals[0]
        source, target = chosen["source"], chosen["target"]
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

    @property
    def _is_monolingual(self) -> bool:
        return len(set(map(language_code, self.wanted.languages))) == 1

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
        free = [column for column in free if self._is_monolingual or not names_a_language(column.name)]
        with_role = [column for column in free if role_of(column.name) and not is_metadata(column.name)]
        # 원문 is the side that was written first, so in the other direction it is the target.
        other_lang = self.wanted.languages[1 - SIDES.index(side)]
        own = [c for c in with_role if role_of(c.name) == side or not can_be_written_in(other_lang, c.script)]
        for candidates in (own, [column for column in free if column.holds_sentences]):
            if fits := [column for column in candidates if can_be_written_in(lang, column.script)]:
                return _narrowed(
                    fits,
                    lambda column: column.holds_sentences,
                    lambda column: not column.holds_categories,
                    lambda column: 2 * len(column.cells) > self.row_count,
                    lambda column: role_of(column.name) == side,
                )
        return [column for column in with_role if role_of(column.name) == side and len(with_role) == 2]

    def _rivals(self, side: str, column: Column, other: Column) -> list[Column]:
        """The column, or the revision that replaces it, or else all that have as good a claim to be this side."""
        lang = self.wanted.languages[SIDES.index(side)]
        free = [
            rival
            for rival in self.columns
            if rival not in (column, other) and rival.holds_sentences and not rival.holds_categories
            if can_be_written_in(lang, rival.script)
            if language_match(rival.name, lang) or not names_a_language(rival.name)
        ]
        # `source` is also what people call a publisher, and `reference` a citation.
        is_doubtful = column.holds_labels and not other.holds_labels and not language_match(column.name, lang)
        if is_doubtful and (sentences := [rival for rival in free if not rival.holds_labels]):
            return [*sentences, column]

        def is_version(rival: Column) -> bool:
            if stage_of(rival.name) > 0 and (language_match(rival.name, lang) or role_of(rival.name) == side):
                return True
            # A summary is like its headline without being a version of it.
            may_be = stage_of(rival.name) > 0 or not self._is_monolingual
            return may_be and rival.likeness(column) > max(_SAME_SENTENCES, rival.likeness(other))

        versions = [column, *(rival for rival in free if rival.rows != column.rows and is_version(rival))]
        # A column named `review` that is unlike the text may be remarks on it, or a translation made afresh.
        unsure = [rival for rival in free if stage_of(rival.name) > stage_of(column.name) >= 0 and side == "target"]
        latest = _latest(list(dict.fromkeys([*versions, *(rival for rival in unsure if rival.rows != column.rows)])))
        if side == "source" and stage_of(latest[0].name) < 1:
            return [column]
        # Reviewers often fill in only the rows that they change.
        is_whole = 10 * len(latest[0].cells) >= 9 * max(len(version.cells) for version in versions)
        if len(latest) == 1 and latest[0] in versions and is_whole:
            return latest if latest[0] == column or stage_of(latest[0].name) > 0 else [column, *latest]
        return list(dict.fromkeys([*latest, *versions]))

    def _tie(self, side: str, fits: Mapping[str, list[Column]]) -> UserError:
        numbers = " and ".join(map(str, sorted(column.index + 1 for column in fits[side][:_SHOWN_COLUMNS])))
        lang = self.wanted.languages[SIDES.index(side)]
        return UserError(self._refusal(f"columns {numbers} could each be the {side} ({lang})", fits))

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


def _latest(columns: list[Column]) -> list[Column]:
    stage = max(stage_of(column.name) for column in columns)
    return [column for column in columns if stage_of(column.name) == stage]


def _narrowed(columns: list[Column], *tests: Callable[[Column], bool]) -> list[Column]:
    """The columns that pass each test in turn, skipping a test that none passes."""
    for test in tests:
        columns = list(filter(test, columns)) or columns
    return columns
