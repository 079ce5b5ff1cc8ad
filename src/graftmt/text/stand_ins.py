"""A sentence as the model is to read it, with a short stand-in for each item that it could not be trusted to copy."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

import regex

from graftmt.text.items import Item, Pair
from graftmt.text.layout import Sentence

# Each is one token in every vocabulary, and reads as a name, a number or a year does.
LETTERS = list("XYZQWKJVGHLMNPRT")
NUMBERS = [str(number) for number in (23, 37, 42, 54, 68, 75, 83, 96, 29, 31, 47, 59)]
YEARS = [str(year) for year in (1987, 1994, 2003, 1976, 1962, 2011, 1958, 1949)]
# Models have seen these around words, and carry them over to the words' translation.
BRACKETS = ['""', "[]", "()", "''"]
_ALPHANUMERIC = regex.compile(r"[A-Za-z\d]")


@dataclass(frozen=True)
class Draft:
    text: str
    stand_ins: dict[Item, str]
    brackets: dict[Pair, str]
    """The two characters that stand in for a pair. Past the last that is free, a pair gets none."""
    enclosed: dict[Pair, str]
    """What each pair encloses, as the model reads it."""


def draft(sentence: Sentence, items: list[Item], pairs: list[Pair], hidden: Collection[Item], turn: int = 0) -> Draft:
    """The `hidden` items get stand-ins, and the rest are written as they should come out. Each `turn` takes others."""
    text = sentence.text
    used = set(regex.findall(r"[A-Za-z]+|\d+", " ".join([text, *(item.text for item in items if item not in hidden)])))
    used |= {word[0] for word in used if word == word[0] * len(word)}
    stand_ins = {}
    for item in (item for item in items if item in hidden):
        stand_ins[item] = next(choice for choice in _choices(item, turn * len(hidden)) if choice not in used)
        used.add(stand_ins[item])
    free = [both for both in BRACKETS if not set(both) & set(text.translate(str.maketrans("“”", '""')))]
    tags = (pair for pair in pairs if pair.kind == "span")
    brackets = dict(zip(tags, free[turn:] + free[:turn], strict=False))
    brackets |= {pair: '""' for pair in pairs if pair.kind == "quote"}

    changes = [(pair.start, pair.start + 1, brackets.get(pair, "")[:1]) for pair in pairs]
    changes += [(pair.end, pair.end + 1, brackets.get(pair, "")[1:]) for pair in pairs]
    for item in items:
        if not item.is_month:
            shown = stand_ins.get(item, item.text)
            # The s of `{count}s` would run into a stand-in. A number keeps its unit.
            before, after = (item.kind != "number" and _is_alphanumeric(text, at) for at in (item.start - 1, item.end))
            changes.append((item.start, item.end, " " * before + shown + " " * after))
    enclosed = {}
    for pair in pairs:
        inside = [change for change in changes if pair.start < change[0] < pair.end]
        enclosed[pair] = replaced(text[: pair.end], inside)[pair.start + 1 :]
    return Draft(replaced(text, changes), stand_ins, brackets, enclosed)


def replaced(text: str, changes: list[tuple[int, int, str]]) -> str:
    """Each change is a start, an end and the text to put between them."""
    pieces, position = [], 0
    for start, end, new in sorted(changes):
        pieces += [text[position:start], new]
        position = end
    return "".join([*pieces, text[position:]])


def _choices(item: Item, skipped: int) -> Iterator[str]:
    is_year = len(item.text) == 4 and item.text.isdigit()
    usual = LETTERS if item.kind != "number" else YEARS if is_year else NUMBERS
    skipped %= len(usual)
    spare = (f"{'' if item.kind == 'number' else 'X'}{number}" for number in count(101))
    return chain(usual[skipped:], usual[:skipped], spare)


def _is_alphanumeric(text: str, at: int) -> bool:
    return at >= 0 and bool(_ALPHANUMERIC.match(text, at))
