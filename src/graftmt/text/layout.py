"""A line as the sentences to translate, and the text around them, which stays as it is."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import regex

from graftmt.languages import is_unspaced
from graftmt.text.direction import Direction
from graftmt.text.sentences import cut, split_sentences
from graftmt.text.spans import BREAK, CLOSE, MARKS, OPEN, WORD, Span, put_spans, take_spans

# A longer sentence is cut, which bounds all later work on one.
MAX_CHARS, MAX_SPANS = 1500, 12
_MAX_DEPTH = 6
_EMOJI = "🙂"
_LETTER = regex.compile(r"\p{L}")
_INVISIBLE = regex.compile(r"(?![\u200c\u200d])\p{Cf}")
_ITEM_NUMBER = r"\(?\d{1,3}(?:\.\d{1,2}){0,3}[.)]|\(?[a-z가나다라마바사]\)|[가나다라마바사]\.|\[[ xX]\]"
_BULLET = rf"[^\w{WORD}-{BREAK}(\[\"“]{{1,8}}"
_LIST_MARKS = regex.compile(rf"\s*+(?:(?:{_ITEM_NUMBER}|{_BULLET})\s++){{0,8}}")
# What cannot begin or end a sentence's words. Currency and percent signs belong to their numbers.
_DECORATION = r"[[\s\p{Cf}\p{So}\p{Sm}\p{Pd}*#_=~^•·※{}]--[°℃℉+−]]"
_LEADING = regex.compile(rf"(?V1)(?:(?!-\d){_DECORATION})*+")
_TRAILING = regex.compile(rf"(?rV1)(?:(?!#){_DECORATION}|(?<=\s)#)*+")
_CLOSERS = dict(zip(f"\"'“‘„«「『([<（【〈《{OPEN}", f"\"'”’“»」』)]>）】〉》{CLOSE}", strict=True))


class Sentence(NamedTuple):
    text: str
    """With a mark for each span."""
    spans: tuple[Span, ...]

    def __str__(self) -> str:
        return put_spans(self.text, iter(self.spans))


Layout = list[str | Sentence]
"""The strings are to be kept. Joined with the sentences' translations, they give the line's."""


def sentences_in(layouts: Iterable[Layout]) -> list[Sentence]:
    return [part for layout in layouts for part in layout if isinstance(part, Sentence)]


def filled(layout: Layout, translations: Iterable[str]) -> str:
    texts = iter(translations)
    return "".join(part if isinstance(part, str) else next(texts) for part in layout)


def split_line(line: str, direction: Direction) -> Layout:
    marked, spans = take_spans(line)
    if not _needs_translation(marked, direction):
        return [line]
    # An emoji at the end of a sentence is no word of it, so it must be told from other spans.
    kinds = iter(spans)
    marked = MARKS.sub(lambda mark: _EMOJI if next(kinds).kind == "emoji" else mark[0], marked)
    remaining = iter(spans)
    parts: Layout = []
    for text, is_sentence in _pieces(marked, direction, 0):
        text = text.replace(_EMOJI, WORD)
        if is_sentence:
            words = _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split()
            parts.append(Sentence(" ".join(words), tuple(islice(remaining, len(MARKS.findall(text))))))
        elif text:
            parts.append(put_spans(text, remaining))
    return _spaced(parts, direction)


def _needs_translation(text: str, direction: Direction) -> bool:
    return bool(_LETTER.search(text)) and not direction.is_translated(text)


def _pieces(text: str, direction: Direction, depth: int) -> Iterator[tuple[str, bool]]:
    """Peels off what surrounds the words, and splits the rest, until only sentences are left."""
    for block in _between_breaks(text):
        if not _needs_translation(block, direction):
            yield block, False
            continue
        start, end = _core(block)
        yield block[:start], False
        core = block[start:end]
        parts = split_sentences(core, direction.source) if depth < _MAX_DEPTH else [core]
        if len(parts) == 1 and (excess := max(len(core) / MAX_CHARS, _span_count(core) / MAX_SPANS)) > 1:
            parts = cut(core, int(excess) + 1)
        if len(parts) == 1:
            yield core, True
        for part in parts if len(parts) > 1 else ():
            yield from _pieces(part, direction, depth + 1)
        yield block[end:], False


def _span_count(text: str) -> int:
    return sum(map(text.count, (WORD, OPEN, _EMOJI, "“"))) + text.count('"') // 2


def _between_breaks(text: str) -> Iterator[str]:
    """Each BREAK alone, and the text between. A mark whose partner lies beyond one is a break too."""
    for block in regex.split(f"({BREAK})", text):
        unclosed, lone = [], []
        for mark in regex.finditer(f"[{OPEN}{CLOSE}]", block) if OPEN in block or CLOSE in block else ():
            if mark[0] == OPEN:
                unclosed.append(mark.start())
            elif unclosed:
                unclosed.pop()
            else:
                lone.append(mark.start())
        position = 0
        for at in (*lone, *unclosed):
            yield from (block[position:at], block[at])
            position = at + 1
        yield block[position:]


def _core(text: str) -> tuple[int, int]:
    """Where the text lies within its indent, its list marks, and the quotes and tags that enclose all of it."""
    start, end = 0, len(text)
    for _ in range(_MAX_DEPTH):
        start = _LEADING.match(text, _LIST_MARKS.match(text, start, end).end(), end).end()
        end = _TRAILING.match(text, start, end).start()
        if start == end:
            return 0, len(text)
        closed = _closing_place(text, start, end)
        if not closed or regex.search(rf"[\w{WORD}-{BREAK}]", text[closed + 1 : end]):
            break
        start, end = start + 1, closed
    return start, end


def _closing_place(text: str, start: int, end: int) -> int | None:
    """Of the quote, bracket or tag that opens at `start`, unless another tag reaches across it."""
    opener, depth, tags = text[start], 1, 0
    if closer := _CLOSERS.get(opener):
        for found in regex.compile(f"[{regex.escape(opener + closer)}{OPEN}{CLOSE}]").finditer(text, start + 1, end):
            depth += -1 if found[0] == closer else found[0] == opener
            if not depth:
                return None if tags else found.start()
            tags += (found[0] == OPEN) - (found[0] == CLOSE)
    return None


def _spaced(parts: Layout, direction: Direction) -> Layout:
    """With a space between sentences, or none, as the target language has it."""
    gap = "" if is_unspaced(direction.target) else " "
    spaced: Layout = []
    for part in parts:
        if isinstance(part, Sentence) and spaced and isinstance(spaced[-1], Sentence):
            spaced.append(gap)
        elif isinstance(part, Sentence) and len(spaced) > 1 and spaced[-1] == " " and isinstance(spaced[-2], Sentence):
            spaced[-1] = gap
        spaced.append(part)
    return spaced
