"""From a translation with stand-ins to one with every item in it exactly once, whatever the model wrote.

Each item and each half of a pair is one private-use character until the end, so that no edit can split or repeat it.
"""

from collections.abc import Callable, Mapping
from difflib import SequenceMatcher

import regex

from graftmt.languages import language_code
from graftmt.text.items import Item, Pair
from graftmt.text.reading import IN_PROSE, Reading
from graftmt.text.spans import take_spans
from graftmt.text.stand_ins import Draft, replaced

_FIRST_MARK = 0xF0100
_MARK = "[\U000f0100-\U000f0fff]"
_MARKUP = set("<>{}[]*_|`\\")
_MOST_PLACES = 12
_MOST_WORDS = 40
_WORD = regex.compile(rf"[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}]|{_MARK}|\w[\w'’\-]*+")
_CLOSING_PUNCTUATION = regex.compile(r"(?r)[\s.!?:。！？…]*+")
# Each of a Korean particle's two forms: after a consonant, and after a vowel.
_PARTICLES = [("으로", "로"), ("을", "를"), ("은", "는"), ("이", "가"), ("과", "와")]


class Restorer:
    def __init__(self, reading: Reading, shown: Draft, lang: str | None) -> None:
        self._reading, self._shown, self._lang = reading, shown, language_code(lang or "")
        self._final: dict[int, str] = {}
        self._as_shown: dict[int, str] = {}
        self._partners: dict[str, str] = {}

    def restore(self, likeliest: Callable[[list[str]], int], hints: Mapping[Pair, str]) -> str:
        """`likeliest` picks one of several translations, and `hints` translate what each lost pair encloses."""
        reading, missing = self._reading, []
        changes = [(*at, self._mark(item) if item.kind in IN_PROSE else "") for at, item in reading.repeats.items()]
        for what, (start, end) in list(reading.places.items()):
            if isinstance(what, Pair):
                opening, closing = self._pair_marks(what)
                changes += [(start, start + 1, opening), (end - 1, end, closing)]
            else:
                is_as_written = what not in self._shown.stand_ins and what.kind != "name"
                changes.append((start, end, self._mark(what, reading.output[start:end] if is_as_written else None)))
        for item in (item for item in reading.lost if isinstance(item, Item) and item not in reading.places):
            if place := self._mistaken_for(item):
                reading.places[item] = place
                changes.append((*place, self._mark(item)))
            else:
                missing.append(item)
        text = self._without_inventions(replaced(reading.output, changes))
        for item in missing:
            text = self._inserted(item, text, likeliest)
        for pair in (pair for pair in reading.lost if isinstance(pair, Pair)):
            text = self._enclosed(pair, text, hints.get(pair, ""))
        return self._with_grammar(self._tightened(text)).translate(self._final)

    def _new_mark(self, final: str, as_shown: str) -> str:
        code = _FIRST_MARK + len(self._final)
        self._final[code], self._as_shown[code] = final, as_shown
        return chr(code)

    def _mark(self, item: Item, written: str | None = None) -> str:
        text = written or item.text
        if item.kind == "term" and self._reading.places.get(item, (1,))[0] == 0 and text.islower():
            text = text[0].upper() + text[1:]
        return self._new_mark(text, self._shown.stand_ins.get(item, text))

    def _pair_marks(self, pair: Pair) -> tuple[str, str]:
        opening, closing = self._new_mark(pair.opening, ""), self._new_mark(pair.closing, "")
        self._partners[opening] = closing
        return opening, closing

    def _mistaken_for(self, item: Item) -> tuple[int, int] | None:
        """Where the model wrote another number, or something like the item, in its place."""
        reading, wanted = self._reading, self._shown.stand_ins.get(item, item.text)
        if item.kind == "number":
            # An English number word is as likely the "one" of "one of them".
            forms = ("month",) if item.is_month else ("digits", "units")
            places = [number[:2] for number in reading.stray_numbers if number.form in forms]
        else:
            places = [word.span() for word in regex.finditer(r"[A-Za-z][A-Za-z\d_]*", reading.output)]

        def likeness(place: tuple[int, int]) -> float:
            found = reading.output[slice(*place)]
            if len(wanted) == 1 and item.kind != "number":
                return float(
                    len(found) == 1 and found.isupper() and found not in "AI" and found not in self._shown.text
                )
            return SequenceMatcher(None, wanted.lower(), found.lower()).ratio() + (item.kind == "number")

        best = max((place for place in places if reading.is_free(*place)), key=likeness, default=None)
        return best if best and likeness(best) > 0.7 else None

    def _without_inventions(self, text: str) -> str:
        """A tag or a placeholder that the model made up would break a page or a program."""
        source = self._shown.text
        for span in take_spans(text.translate(dict.fromkeys(self._final, " ")))[1]:
            if span.kind != "identifier" and span.text not in source:
                text = text.replace(span.text, " ")
        brackets = {char for pair, both in self._shown.brackets.items() if pair.kind == "span" for char in both} - {"'"}
        return text.translate(dict.fromkeys(map(ord, (_MARKUP - set(source)) | brackets)))

    def _inserted(self, item: Item, text: str, likeliest: Callable[[list[str]], int]) -> str:
        end, mark = _CLOSING_PUNCTUATION.match(text).start(), self._mark(item)
        if item.kind in ("number", "name"):
            # Its clause is usually lost with it, so no place in the sentence is right.
            return f"{text[:end]} ({mark}){text[end:]}"
        starts = [word.start() for word in _WORD.finditer(text, 0, end)]
        starts = starts[:: len(starts) // _MOST_PLACES + 1]
        choices = [f"{text[:end]} {mark}{text[end:]}", *(f"{text[:at]}{mark} {text[at:]}" for at in starts)]
        return choices[likeliest([" ".join(choice.translate(self._as_shown).split()) for choice in choices])]

    def _enclosed(self, pair: Pair, text: str, hint: str) -> str:
        """Around the words that are most like `hint`, among those that cross no other pair."""
        words, wanted = list(_WORD.finditer(text))[:_MOST_WORDS], _trigrams(hint)
        best, best_score = (0, len(text)), 0.0
        for index, first in enumerate(words):
            found: set[str] = set()
            # A translation in its context is seldom twice as long as one without.
            for last in words[index : index + 2 * len(_WORD.findall(hint))]:
                found |= _trigrams(last[0].translate(self._as_shown))
                score = len(found & wanted) / (len(found) + len(wanted) or 1)
                if score > best_score and self._is_balanced(text[first.start() : last.end()]):
                    best, best_score = (first.start(), last.end()), score
        opening, closing = self._pair_marks(pair)
        return f"{text[: best[0]]}{opening}{text[slice(*best)]}{closing}{text[best[1] :]}"

    def _is_balanced(self, text: str) -> bool:
        return all((opening in text) == (closing in text) for opening, closing in self._partners.items())

    def _tightened(self, text: str) -> str:
        """Markdown's emphasis may not begin or end at a space, and a link should not take in the full stop."""
        for opening, closing in self._partners.items():
            outside = r"\s*" if self._final[ord(closing)] in '"”' else r"[\s.,]*"
            text = regex.sub(rf"{opening}(\s+)", rf"\1{opening}", text)
            text = regex.sub(rf"({outside}){closing}", rf"{closing}\1", text, count=1)
        return " ".join(text.split())

    def _with_grammar(self, text: str) -> str:
        """The model made its words agree with a stand-in, and they must agree with the item."""
        for code, final in self._final.items():
            mark = chr(code)
            if final == self._as_shown[code] or not self._as_shown[code]:
                continue
            if self._lang == "en" and final.isdigit():
                last = 0 if final[-2:-1] == "1" else int(final[-1])
                text = regex.sub(rf"(?<={mark})(?:st|nd|rd|th)\b", {1: "st", 2: "nd", 3: "rd"}.get(last, "th"), text)
            elif self._lang == "en":
                has_vowel = regex.match(r"(?i)[aeio]|un", final)
                text = regex.sub(rf"\b([Aa])n?(?= {mark})", r"\1n" if has_vowel else r"\1", text)
            elif "가" <= final[-1] <= "힣":
                consonant = (ord(final[-1]) - ord("가")) % 28
                for forms in _PARTICLES:
                    # 로 also follows ㄹ.
                    right = forms[consonant == 0 or (consonant, forms[1]) == (8, "로")]
                    text = regex.sub(rf"(?<={mark})(?:{'|'.join(forms)})\b", right, text)
        return text


def _trigrams(text: str) -> set[str]:
    padded = [f" {word} " for word in _WORD.findall(text.lower())]
    return {word[start : start + 3] for word in padded for start in range(len(word) - 2)}
