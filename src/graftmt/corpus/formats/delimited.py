"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from graftmt.corpus.formats.rows import HEAD_ROWS, Row, Table, has_text
from graftmt.corpus.text import MAX_FIELD_CHARS, Text
from graftmt.errors import UserError
from graftmt.languages import main_script

_SEPARATORS = "\t|;,"
# Corpus tools write these two with no quoting, and spreadsheets with it.
_OPTIONALLY_QUOTED = "\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


def read_delimited(text: Text) -> Table:
    head = list(islice(filter(str.strip, text.lines()), HEAD_ROWS))
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    separator = hint[1] if hint else max(_SEPARATORS, key=lambda candidate: _likelihood(head, candidate))
    if separator in _OPTIONALLY_QUOTED and not _is_strictly_quoted(text.lines(), separator):
        return Table(text.name, enumerate((line.split(separator) for line in text.lines()), 1))
    return Table(text.name, _quoted_rows(text.lines(), separator, text.name))


def _likelihood(lines: list[str], separator: str) -> tuple[float, bool, int]:
    """Between equally regular separators: sentences hold no tabs, and put a space after their own punctuation."""
    unspaced = sum(line.count(separator) - line.count(f"{separator} ") for line in lines)
    return _regularity(lines, separator), separator == "\t", unspaced


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that the separator splits, plus the share that it splits into the usual number of cells."""
    if separator in _OPTIONALLY_QUOTED and not _is_strictly_quoted(lines, separator):
        rows = [line.split(separator) for line in lines]
    else:
        rows = []
        # A fault is reported when the file is read. Until then, the lenient parser sees past it.
        with suppress(csv.Error):
            rows.extend(_parser(lines, separator, strict=False))
    widths = Counter(len(cells) for cells in rows if has_text(cells))
    split = [count for width, count in widths.items() if width > 1]
    return (sum(split) + max(split)) / widths.total() if split else 0


def _is_strictly_quoted(lines: Iterable[str], separator: str) -> bool:
    """Whether there are quotes, and each is where a spreadsheet would have put it."""
    cell = rf'(?:"(?:[^"]++|"")*+"|[^"{separator}]*+)'
    well_formed = re.compile(rf"{cell}(?:[{separator}]{cell})*+").fullmatch
    row: list[str] = []
    quotes = chars = 0
    escapes = swallows = False
    for line in lines:
        if row or '"' in line:
            row.append(line)
            quotes += line.count('"')
            chars += len(line) + 1
            if quotes % 2 == 0:
                if not well_formed(whole := "\n".join(row)):
                    return False
                escapes = escapes or '""' in whole
                swallows = swallows or (len(row) > 1 and _are_whole_rows(row, separator))
                row, chars = [], 0
            elif chars > MAX_FIELD_CHARS:
                return False
    # Two stray quotes can pair up across rows, but they do not write escapes elsewhere in the file.
    return quotes > 0 and not row and (escapes or not swallows)


def _are_whole_rows(lines: list[str], separator: str) -> bool:
    """Whether the lines would do as rows: each has as many cells, and each column keeps to its script."""
    quoted = "".join(lines).split('"')[1::2]
    rows = [line.split(separator) for line in lines if line]
    if separator not in "".join(quoted) or len(set(map(len, rows))) > 1:
        return False
    return all(len({main_script([first]), main_script(rest)} - {None}) < 2 for first, *rest in zip(*rows, strict=True))


def _parser(lines: Iterable[str], separator: str, strict: bool) -> "csv._reader":  # type: ignore[name-defined]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARS))
    # The parser would end a row at a lone CR, and needs the line ends back to keep those inside quotes.
    whole_lines = (line.replace("\r", " ") + "\n" for line in lines)
    return csv.reader(whole_lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def _quoted_rows(lines: Iterable[str], separator: str, name: str) -> Iterator[Row]:
    parser = _parser(lines, separator, strict=True)
    line = 1
    try:
        for cells in parser:
            yield line, cells
            line = parser.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {line}: a quoted cell does not end where it should ({error}). Close the quote, and "
            'double each quote inside the cell: "He said, ""Hi.""". In a tab-separated file, quotes can stay as typed.'
        ) from None
