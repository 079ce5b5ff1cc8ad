"""What became of a sentence's items in a translation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import regex

from graftmt.languages import language_code
from graftmt.text.items import Item, Pair
from graftmt.text.numbers import Number, find_number_words, find_numbers
from graftmt.text.stand_ins import Draft

# Up to this, a number may be a word, and we know those of English only.
_LARGEST_WORD = 20
IN_PROSE = ("name", "term")
_KINDS = {"number": "numbers", "span": "spans", "name": "spans", "term": "terms"}
Place = tuple[int, int]


@dataclass
class Reading:
    output: str
    places: dict[Item | Pair, Place] = field(default_factory=dict)
    """For a pair, from its opening bracket to just after its closing one."""
    lost: list[Item | Pair] = field(default_factory=list)
    """What is missing, or was written more than once."""
    repeats: dict[Place, Item] = field(default_factory=dict)
    """Each further time that a stand-in was written."""
    stray_numbers: list[Number] = field(default_factory=list)
    """Those that the source lacks."""

    def is_free(self, start: int, end: int) -> bool:
        taken = (place for what, place in self.places.items() if isinstance(what, Item))
        return all(end <= first or last <= start for first, last in (*taken, *self.repeats))


def read(output: str, items: list[Item], pairs: list[Pair], shown: Draft, lang: str | None) -> Reading:
    reading = Reading(output)
    numbers = [item for item in items if item.kind == "number" and item not in shown.stand_ins]
    for item in sorted(set(items) - set(numbers), key=lambda item: (-len(shown.stand_ins.get(item, item.text)), item)):
        _find_text(reading, item, shown.stand_ins.get(item))
    if any(item.kind == "number" for item in items):
        _find_numbers(reading, numbers, lang)
    for pair in pairs:
        _find_pair(reading, pair, shown.brackets.get(pair))
    return reading


def tally(things: Iterable[Item | Pair], lost: Iterable[Item | Pair]) -> Counter[str]:
    """How many `numbers`, `spans` and `terms` there are, and `numbers_kept` and so on."""
    counts = Counter(_KINDS[thing.kind] for thing in things if thing.kind in _KINDS)
    missing = Counter(_KINDS[thing.kind] for thing in lost if thing.kind in _KINDS)
    return Counter({**counts, **{f"{kind}_kept": count - missing[kind] for kind, count in counts.items()}})


def lost_from(output: str, items: list[Item], pairs: list[Pair], lang: str | None) -> list[Item | Pair]:
    """What is missing from the translation of a line that the model read as it is."""
    lost = read(output, items, [], Draft("", {}, {}, {}), lang).lost
    return [*lost, *(pair for pair in pairs if not (pair.opening in output and pair.closing in output))]


def _find_text(reading: Reading, item: Item, stand_in: str | None) -> None:
    if stand_in:
        # A model may stutter on a letter, and write XX.
        word = rf"(?<![A-Za-z\d])(?:{stand_in})+(?![A-Za-z\d])"
        pattern = rf"(?<!\d[.,]?){stand_in}(?![.,]?\d)" if stand_in.isdigit() else word
    elif item.kind == "span":
        pattern = regex.escape(item.text)
    else:
        # It may begin the sentence, or be a plural.
        first, rest = regex.escape(item.text[0]), regex.escape(item.text[1:])
        pattern = rf"(?<![A-Za-z\d])(?:{first}|{regex.escape(item.text[0].upper())}){rest}(?=(?:e?s)?(?![A-Za-z\d]))"
    found = [match.span() for match in regex.finditer(pattern, reading.output)]
    free = [place for place in found if reading.is_free(*place)]
    if free:
        reading.places[item] = free[0]
    if stand_in:
        reading.repeats |= dict.fromkeys(free[1:], item)
    # Prose may have a name or a term more often than its source does, or less.
    is_kept = bool(found) if item.kind in IN_PROSE else len(free) == 1 if stand_in else bool(free)
    if not is_kept:
        reading.lost.append(item)


def _find_numbers(reading: Reading, items: list[Item], lang: str | None) -> None:
    is_english = language_code(lang or "") == "en"
    written = [*find_numbers(reading.output, lang), *(find_number_words(reading.output) if is_english else ())]
    written = [number for number in written if reading.is_free(number.start, number.end)]
    wanted = {item.value for item in items}
    reading.stray_numbers = [number for number in written if number.value not in wanted]
    for item in items:
        same = [number for number in written if number.value == item.value]
        if free := [number for number in same if reading.is_free(number.start, number.end)]:
            reading.places[item] = free[0][:2]
        may_be_a_word = not is_english and (item.value or 0) <= _LARGEST_WORD and not reading.stray_numbers
        # One day is a day.
        if not (
            same or may_be_a_word or (item.value == 1 and regex.search(r"(?i)\b(?:an?|per|each)\b", reading.output))
        ):
            reading.lost.append(item)


def _find_pair(reading: Reading, pair: Pair, brackets: tuple[str, str] | str | None) -> None:
    opening, closing = ('["“„«「]', '["”“»」]') if brackets == '""' else map(regex.escape, brackets or ("", ""))
    if brackets == "''":
        opening, closing = r"(?<!\w)'", r"'(?![A-Za-z])"
    others = [place for what, place in reading.places.items() if isinstance(what, Pair)]
    pattern = rf"({opening})(?:(?!{opening}|{closing}).)*?\w(?:(?!{closing}).)*+({closing})"
    for match in regex.finditer(pattern, reading.output) if brackets else ():
        start, end = match.span()
        crosses = any((first < start < last) != (first < end < last) or start == first for first, last in others)
        if not crosses and reading.is_free(*match.span(1)) and reading.is_free(*match.span(2)):
            reading.places[pair] = (start, end)
            return
    reading.lost.append(pair)
