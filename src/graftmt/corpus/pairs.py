"""Pairs from a table, or from two line-aligned files."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize as unicode_form

from graftmt.corpus.columns import Wanted
from graftmt.corpus.formats.files import suffix_of
from graftmt.corpus.formats.rows import HEAD_ROWS, Table, has_text, unread_format
from graftmt.corpus.layout import Layout, find_layout
from graftmt.corpus.sources import other_languages
from graftmt.corpus.text import MAX_FIELD_CHARS, Text, normalize, open_plain_text, too_long
from graftmt.errors import UserError
from graftmt.languages import are_swapped, can_be_written_in, is_language, language_code, main_script

logger = logging.getLogger(__name__)

_SHOWN_LINES = 10


class Pair(NamedTuple):
    source: str
    target: str
    file: str
    line: int
    group: str | None
    """The value that `data.split_by` asks for."""
    raw_target: str
    """The reference for scoring: NFC, and otherwise untouched."""


def pairs_of_table(table: Table, wanted: Wanted, group: str | None = None, *, is_ours: bool = False) -> Iterator[Pair]:
    """A row with one side missing is a pair with an empty side. A row with both missing is no pair.

    The columns taken are reported, unless the table `is_ours`, as the starter corpus is.
    """
    head = list(islice((row for row in table.rows if has_text(row[1])), HEAD_ROWS))
    if not head:
        return
    try:
        layout = find_layout(table.name, head, table.header, wanted)
    except UserError:
        if table.otherwise and not wanted.columns:
            raise unread_format(table.name, table.otherwise) from None
        raise
    if layout.body and not is_ours:
        logger.info("%s: %s.", table.name, layout.describe(wanted.languages))
    name, source_index, target_index, group_index = table.name, layout.source, layout.target, layout.group
    needed = max(source_index, target_index, group_index or 0) + 1
    width, used_width = _widths(layout)
    # Files that were joined with `cat` repeat their header.
    titles = [*layout.header, *[""] * needed] if table.header is None else [""] * needed
    source_title, target_title = normalize(titles[source_index]), normalize(titles[target_index])
    overfull, textless = [], []
    for line, cells in chain(layout.body, table.rows):
        if len(cells) < needed:
            # The fence that closes a table pasted from a chat or a Markdown page.
            if cells == ["```"]:
                continue
            cells = cells + [""] * needed
        elif len(cells) > width and has_text(cells[used_width:]):
            overfull.append(line)
            continue
        source, raw_target = normalize(cells[source_index]), unicode_form("NFC", cells[target_index])
        target = " ".join(raw_target.split())
        if not (source or target):
            if has_text(cells):
                textless.append(line)
        elif len(source) > MAX_FIELD_CHARS or len(raw_target) > MAX_FIELD_CHARS:
            raise too_long(name, line)
        elif source != source_title or target != target_title:
            if group_index is not None:
                group = normalize(cells[group_index]) or None
            yield Pair(source, target, name, line, group, raw_target)
    if overfull and table.header is None:
        raise UserError(
            f"{name}, {_lines(overfull)}: more than the {width} cells of the other rows. "
            "Put a sentence that holds the separator in double quotes, or remove the extra cells."
        )
    if overfull:
        raise UserError(f"{name}, {_lines(overfull)}: other fields than the first records have. Name them alike.")
    if textless:
        logger.warning("%s, %s: skipped, with no text on either side.", name, _lines(textless))


def _widths(layout: Layout) -> tuple[int, int]:
    """How many cells a row has, and how many of them precede the empty ones that trailing separators make."""
    rows = [layout.header] if layout.header else [cells for _, cells in layout.body]
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda length: (counts[length], -length))
    width = max(width, layout.source + 1, layout.target + 1)
    used = (index + 1 for cells in rows if len(cells) <= width for index, cell in enumerate(cells) if cell.strip())
    return width, max(*used, layout.source + 1, layout.target + 1)


def _lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _SHOWN_LINES:,} more" if len(numbers) > _SHOWN_LINES else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_SHOWN_LINES]))}{more}"


def pairs_of_aligned_files(
    paths: tuple[Path, Path], encoding: str | None, languages: tuple[str, str], group: str | None = None
) -> Iterator[Pair]:
    with open_plain_text(paths[0], encoding) as sources, open_plain_text(paths[1], encoding) as targets:
        _check_line_counts(sources, targets)
        first_sources, first_targets = (list(islice(text.lines(), HEAD_ROWS)) for text in (sources, targets))
        if are_swapped(first_sources, first_targets, *languages):
            sources, targets = targets, sources
            logger.warning("By their scripts, %s is the source and %s the target.", sources.name, targets.name)
        else:
            _check_languages(paths, (first_sources, first_targets), languages)
        for line, (source, raw_target) in enumerate(zip(sources.lines(), targets.lines(), strict=False), 1):
            source, raw_target = normalize(source), unicode_form("NFC", raw_target)
            target = " ".join(raw_target.split())
            if source or target:
                yield Pair(source, target, sources.name, line, group, raw_target)


def _check_languages(paths: tuple[Path, Path], heads: tuple[list[str], list[str]], languages: tuple[str, str]) -> None:
    """These files may have any names, so it takes both the name and the script to show a wrong setting."""
    for path, head, lang in zip(paths, heads, languages, strict=True):
        if (script := main_script(head)) and not can_be_written_in(lang, script):
            if is_language(named := suffix_of(path)[1:]) and language_code(named) != language_code(lang):
                raise UserError(other_languages(paths, languages))
            logger.warning("%s does not look like %s text. Check the languages and data.encoding.", path, lang)


def _check_line_counts(sources: Text, targets: Text) -> None:
    """Blank lines at the end of one file shift nothing, so they may differ."""
    (source_count, last_source), (target_count, last_target) = _count_lines(sources), _count_lines(targets)
    if source_count != target_count and last_source != last_target:
        raise UserError(
            f"{sources.name} has {source_count} lines and {targets.name} has {target_count}. "
            "Line-aligned files need the same number: find where one gains or loses a line."
        )


def _count_lines(text: Text) -> tuple[int, int]:
    """All lines, and those up to the last that has text."""
    count = last = 0
    for count, line in enumerate(text.lines(), 1):
        if line.strip():
            last = count
    return count, last
