"""What a sentence's translation must hold: its spans, its terms, its numbers, and words in the target's script."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from graftmt.text.direction import Direction
from graftmt.text.glossary import Glossary
from graftmt.text.layout import Sentence
from graftmt.text.numbers import find_numbers, written_in
from graftmt.text.spans import CLOSE, MARKS, OPEN, WORD

# Spans that touch, or that only a mark parts, as in %d/%d, are one word.
_SPANS = regex.compile(rf"{WORD}(?:[/:.\-]?{WORD})*+")
# Such as NASA, E-5172 or C++, in a text of another script. A unit after a number may be spelt out.
_NAME = regex.compile(
    r"(?<![\dA-Za-z°]|\d |\d\s?[A-Za-z]+/)"
    r"_*[A-Za-z][A-Za-z\d_]*+(?:[./&\-'][A-Za-z\d_]++| [A-Za-z][A-Za-z\d_]*+)*+[+#]*+"
)
# The original spelling of the word before it, as in 후크(Hooke). The translation needs only one of the two.
_GLOSS = regex.compile(r"(?<=[^\P{L}\p{Latin}] ?\()[A-Za-z][a-z][A-Za-z \-']*+\)")
_QUOTED = regex.compile(rf"(?<![A-Za-z\d])[\"“][^\"“”{OPEN}{CLOSE}]++[\"”]")
_AFTER_LETTER = regex.compile("(?<=[A-Za-z])")


class Item(NamedTuple):
    start: int
    end: int
    kind: str
    """`span`, `name`, `term` or `number`."""
    text: str
    """As it is to be written in the translation."""
    value: Decimal | None = None
    is_month: bool = False


class Pair(NamedTuple):
    """Two tags or quotes, which are to enclose the translation of what they enclose."""

    start: int
    end: int
    """Of the closing one."""
    kind: str
    """`span` or `quote`."""
    opening: str
    closing: str


def find_items(sentence: Sentence, direction: Direction, glossary: Glossary) -> list[Item]:
    """In order. Where two would overlap, the kind that is listed first stands."""
    text, items, taken = sentence.text, [], bytearray(len(sentence.text))
    for item in _candidates(sentence, direction, glossary):
        if not any(taken[item.start : item.end]) and (item.kind == "span" or not MARKS.search(text, *item[:2])):
            taken[item.start : item.end] = b"\1" * (item.end - item.start)
            items.append(item)
    return sorted(items)


def find_pairs(sentence: Sentence, items: list[Item]) -> list[Pair]:
    """Outer ones first."""
    pairs, unclosed = [], []
    for mark, span in zip(MARKS.finditer(sentence.text), sentence.spans, strict=True):
        if mark[0] == OPEN:
            unclosed.append((mark.start(), span.text))
        elif mark[0] == CLOSE:
            start, opening = unclosed.pop()
            pairs.append(Pair(start, mark.start(), "span", opening, span.text))
    # With one left over, there is no telling which belong together.
    is_plain = not regex.search('["“”]', _QUOTED.sub("", sentence.text))
    for quoted in _QUOTED.finditer(sentence.text) if is_plain else ():
        start, end = quoted.start(), quoted.end() - 1
        if not any(item.start <= at < item.end for item in items for at in (start, end)):
            pairs.append(Pair(start, end, "quote", quoted[0][0], quoted[0][-1]))
    return sorted(pairs)


def _candidates(sentence: Sentence, direction: Direction, glossary: Glossary) -> Iterator[Item]:
    text = sentence.text
    spans = {mark.start(): span.text for mark, span in zip(MARKS.finditer(text), sentence.spans, strict=True)}
    for run in _SPANS.finditer(text):
        yield Item(run.start(), run.end(), "span", "".join(spans.get(at, text[at]) for at in range(*run.span())))
    for start, end, target in glossary.find(text):
        yield Item(start, end, "term", target)
    if direction.source_scripts and "Latin" not in direction.source_scripts:
        for name in (name for name in _NAME.finditer(text) if not _GLOSS.match(text, name.start())):
            yield Item(name.start(), name.end(), "name", name[0])
    for number in find_numbers(text, direction.source):
        written = written_in(number, text[number.start : number.end], direction.source, direction.target)
        # The 2 of mm2 and the 3 of MP3 are parts of their words.
        if not _AFTER_LETTER.match(text, number.start):
            yield Item(number.start, number.end, "number", written, number.value, number.form == "month")
