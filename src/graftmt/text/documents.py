"""Subtitles and Markdown: which parts of their lines are text, and putting translations in their place."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from graftmt.corpus.formats.files import suffix_of
from graftmt.errors import UserError
from graftmt.languages import is_unspaced
from graftmt.text.spans import span_places

FORMATS = ("text", "srt", "vtt", "markdown")
MAX_DOCUMENT_CHARS = 10_000_000
_BY_SUFFIX = {".srt": "srt", ".vtt": "vtt", ".md": "markdown", ".markdown": "markdown"}
_TIMING = regex.compile(r"\s*[\d:.,]+\s*-->\s*[\d:.,]+")
_NEW_SPEAKER = regex.compile(r"(?:<[^<>]*+>|\{[^{}]*+\}|\s)*+[-–—♪\[(]|\s*<v\b")
_CELL = regex.compile(r"(?:\\.|[^|\\])++")
_BLOCK_MARKS = regex.compile(r"[\s>]*+")
_UNTRANSLATED_HTML = regex.compile(r"(?is)<(script|style|pre|code)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*+>")
# A line of a paragraph that began with anything else might turn into a list or a heading.
_WRAPPING_PLACE = regex.compile(r" (?=\p{L})|(?<=[。、，])(?=\p{L})")


class Place(NamedTuple):
    line: int
    """From 0."""
    start: int
    end: int


Passage = list[Place]
"""Text that runs on from one line to the next, and is translated as one."""


def format_of(path: Path | None) -> str:
    return _BY_SUFFIX.get(suffix_of(path), "text") if path else "text"


def find_passages(lines: Sequence[str], format: str) -> list[Passage]:
    if format not in FORMATS:
        raise UserError(f"There is no format {format!r}. Use {', '.join(FORMATS)}.")
    if format == "text":
        return [[Place(number, 0, len(line))] for number, line in enumerate(lines)]
    return list(_of_markdown(lines) if format == "markdown" else _of_subtitles(lines))


def text_of(passage: Passage, lines: Sequence[str], lang: str | None) -> str:
    return ("" if is_unspaced(lang) else " ").join(lines[line][start:end] for line, start, end in passage)


def with_translations(
    lines: Sequence[str], passages: Sequence[Passage], texts: Sequence[str | None]
) -> list[str | None]:
    """The document's lines. One that a short translation leaves empty is None, and so is a text that is to stay."""
    written: list[str | None] = list(lines)
    for passage, text in reversed(list(zip(passages, texts, strict=True))):
        parts = _wrapped(text, len(passage)) if text is not None else []
        for place in passage[len(parts) :] if parts else ():
            written[place.line] = None
        for (line, start, end), part in zip(passage, parts, strict=False):
            is_cut_short = part is parts[-1] and len(parts) < len(passage)
            rest = lines[passage[-1].line][passage[-1].end :] if is_cut_short else (written[line] or "")[end:]
            written[line] = lines[line][:start] + part + rest
    return written


def _wrapped(text: str, count: int) -> list[str]:
    """At most that many lines of about equal length, none of which ends within a span."""
    spans = iter(span_places(text) if count > 1 else ())
    parts: list[str] = []
    start, span = 0, next(spans, None)
    for place in _WRAPPING_PLACE.finditer(text) if count > 1 else ():
        while span and span[1] <= place.start():
            span = next(spans, None)
        is_due = len(parts) < count - 1 and place.start() + 3 >= len(text) * (len(parts) + 1) / count
        if is_due and place.start() > start and not (span and span[0] < place.end()):
            parts.append(text[start : place.start()])
            start = place.end()
    return [*parts, text[start:]]


def _stripped(number: int, line: str) -> Place:
    return Place(number, len(line) - len(line.lstrip()), len(line.rstrip()))


def _of_subtitles(lines: Sequence[str]) -> Iterator[Passage]:
    """A cue's text follows its timing. Headers, notes, styles and cue numbers lie outside it."""
    passage: Passage = []
    in_cue = False
    for number, line in enumerate(lines):
        is_next_number = line.strip().isdigit() and any(map(_TIMING.match, lines[number + 1 : number + 2]))
        is_timing = bool(_TIMING.match(line))
        is_text = in_cue and bool(line.strip()) and not (is_timing or is_next_number)
        if passage and (not is_text or _NEW_SPEAKER.match(line)):
            yield passage
            passage = []
        if is_text:
            passage.append(_stripped(number, line))
        in_cue = is_text or is_timing
    if passage:
        yield passage


def _of_markdown(lines: Sequence[str]) -> Iterator[Passage]:
    from markdown_it import MarkdownIt

    # Front matter holds settings.
    closing = (number for number, line in enumerate(lines) if number and line.rstrip() == lines[0].rstrip())
    body = next(closing, -1) + 1 if lines and lines[0].rstrip() in ("---", "+++") else 0
    source = "\n" * body + "\n".join(line.replace("\r", " ") for line in lines[body:])
    in_row = False
    for token in MarkdownIt("commonmark").enable("table").disable("inline").parse(source):
        first, end = token.map or (0, 0)
        in_row = token.type == "tr_open" or (in_row and token.type != "tr_close")
        if token.type == "tr_open":
            cells = _CELL.finditer(lines[first], _BLOCK_MARKS.match(lines[first]).end())
            yield from ([Place(first, *cell.span())] for cell in cells)
        elif token.type == "html_block":
            yield from _of_html(lines, first, end)
        elif token.type == "inline" and not in_row:
            yield from _of_paragraph(lines, first, token.content)


def _of_paragraph(lines: Sequence[str], first: int, content: str) -> Iterator[Passage]:
    passage = []
    for number, text in enumerate((line.strip() for line in content.split("\n")), first):
        if text and (start := lines[number].rfind(text)) >= 0 and not regex.fullmatch(r"\[![A-Z]+\]", text):
            passage.append(Place(number, start, start + len(text.removesuffix("\\"))))
        if passage and lines[number].endswith(("  ", "\\")):
            yield passage
            passage = []
    if passage:
        yield passage


def _of_html(lines: Sequence[str], first: int, end: int) -> Iterator[Passage]:
    """Each line, less whatever a tag, a comment or a script that spans lines takes of it."""
    block = "\n".join(lines[first:end])
    shown = _UNTRANSLATED_HTML.sub(
        lambda found: regex.sub(".", "\0", found[0]) if "\n" in found[0] else found[0], block
    )
    for number, line in enumerate(shown.split("\n"), first):
        yield from ([Place(number, *text.span())] for text in regex.finditer("[^\0]+", line))
