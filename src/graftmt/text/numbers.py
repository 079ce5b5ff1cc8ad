"""The numbers in a text and their values, so that 3만, 30,000 and thirty thousand count as one."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from graftmt.languages import language_code

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_DECIMAL_COMMA = [
    "af",
    "bg",
    "ca",
    "cs",
    "da",
    "de",
    "el",
    "es",
    "et",
    "fi",
    "fr",
    "hr",
    "hu",
    "id",
    "it",
    "lt",
    "lv",
    "nl",
    "no",
    "pl",
    "pt",
    "ro",
    "ru",
    "sk",
    "sl",
    "sr",
    "sv",
    "tr",
    "uk",
    "vi",
]
_SMALL_UNITS = dict(zip("십백천十百千", [10, 100, 1000] * 2, strict=True))
_LARGE_UNITS = dict(zip("만억조万億兆萬亿", [10**4, 10**8, 10**12] * 2 + [10**4, 10**8], strict=True))
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_ENGLISH = {
    word: value
    for value, words in [
        *enumerate(
            [
                "zero",
                "one,first,once,single",
                "two,second,twice,both,double,half",
                "three,third,triple",
                "four,fourth,quarter",
                "five,fifth",
                "six,sixth",
                "seven,seventh",
                "eight,eighth",
                "nine,ninth",
                "ten,tenth,decade",
                "eleven,eleventh",
                "twelve,twelfth,dozen,noon",
                "thirteen,thirteenth",
                "fourteen,fourteenth",
                "fifteen,fifteenth",
                "sixteen,sixteenth",
                "seventeen,seventeenth",
                "eighteen,eighteenth",
                "nineteen,nineteenth",
            ]
        ),
        *zip(
            range(20, 100, 10),
            ["twenty,twentieth", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"],
            strict=True,
        ),
    ]
    for word in words.split(",")
}
_ROMAN = {"I": 1, "II": 2, "III": 3, "IV": 4}
_DIGITS = r"\d{1,3}(?:[,.\u00a0\u202f]\d{3}(?!\d)){1,6}(?:[.,]\d{1,20})?|\d{1,30}(?:[.,]\d{1,20})?"
# 만 and 조 also begin 만에 (after), 만큼 (as much as) and 조각 (piece), and 제3조 is Article 3.
_LARGE_UNIT = r"만(?!에\b|큼)|(?<!제\s?\d+)조(?=\s?[\d원달엔위유개])|[억万億兆萬亿]"
_UNIT = rf"(?:[십백천十百千]?(?:{_LARGE_UNIT})|[십백천十百千])"
_GOES_ON = rf" (?=\d[\d,]*+{_UNIT}|\d,?\d{{3}}(?![\d년年]))"
_TENS = "|".join(word for word, value in _ENGLISH.items() if value >= 20)
_NUMBER = regex.compile(
    rf"(?<!\d)(?:(?P<month>(?:1[0-2]|0?[1-9])[월月])"
    rf"|(?P<units>(?:(?:{_DIGITS}){_UNIT}(?:{_GOES_ON})?){{1,4}}(?:{_DIGITS})?)"
    rf"|(?P<digits>{_DIGITS})(?P<scale>[ \-](?:{'|'.join(_SCALES)})\b)?)"
)
_NUMBER_WORDS = regex.compile(
    rf"\b(?:(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)})"
    rf"|(?P<roman>III?|IV|(?<=War )I)"
    rf"|(?i:(?:(?P<tens>{_TENS})[ \-])?(?P<word>{'|'.join(_ENGLISH)}|a(?= (?:{'|'.join(_SCALES)})))s?"
    rf"(?P<scale> (?:{'|'.join(_SCALES)}))?))\b"
)


class Number(NamedTuple):
    start: int
    end: int
    value: Decimal
    form: str
    """`digits`, `units` (as in 3만 or 3 million), `month` or `word`."""


def find_numbers(text: str, lang: str | None) -> Iterator[Number]:
    """Those that are written with digits."""
    for match in _NUMBER.finditer(text):
        if match["month"]:
            yield Number(match.start(), match.end(), Decimal(match[0][:-1]), "month")
        elif match["units"]:
            yield Number(match.start(), match.end(), _value_with_units(match[0], lang), "units")
        else:
            scale = _SCALES[match["scale"][1:]] if match["scale"] else 1
            yield Number(
                match.start(), match.end(), _value(match["digits"], lang) * scale, "units" if scale > 1 else "digits"
            )


def find_number_words(text: str) -> Iterator[Number]:
    """English ones, and the names of months."""
    for match in _NUMBER_WORDS.finditer(text):
        if match["month"]:
            yield Number(
                match.start(), match.end(), Decimal([name[:3] for name in MONTHS].index(match[0][:3]) + 1), "month"
            )
        elif match["roman"]:
            yield Number(match.start(), match.end(), Decimal(_ROMAN[match[0]]), "word")
        else:
            value = _ENGLISH.get(match["word"].lower(), 1) + _ENGLISH.get((match["tens"] or "").lower(), 0)
            yield Number(
                match.start(), match.end(), Decimal(value * _SCALES.get((match["scale"] or "")[1:].lower(), 1)), "word"
            )


def written_in(number: Number, text: str, source: str | None, target: str | None) -> str:
    """`text`, which is that number in the source language, as the target language writes it."""
    is_english = language_code(target or "") == "en"
    if number.form == "month":
        return MONTHS[int(number.value) - 1] if is_english else str(number.value)
    if number.form == "units":
        name, scale = max(_SCALES.items(), key=lambda item: item[1] * (item[1] <= number.value))
        short = (number.value / scale).normalize()
        is_short = is_english and scale >= 10**6 and len(short.as_tuple().digits) <= 3
        text, source = f"{short:f} {name}" if is_short else f"{number.value.normalize():,f}", "en"
    text = regex.sub(r"\d", lambda digit: str(int(digit[0])), text)
    return text if _point(source) == _point(target) else text.translate(str.maketrans(".,", ",."))


def _point(lang: str | None) -> str:
    return "," if language_code(lang or "") in _DECIMAL_COMMA else "."


def _value(digits: str, lang: str | None) -> Decimal:
    """A mark that is not before three digits is a decimal point, whatever the language."""
    *groups, last = regex.split(r"\D", digits)
    marks = regex.findall(r"\D", digits)
    has_fraction = bool(marks) and (len(last) != 3 or (marks[-1] == _point(lang) and marks.count(marks[-1]) == 1))
    return Decimal("".join(groups) + "." * has_fraction + last)


def _value_with_units(text: str, lang: str | None) -> Decimal:
    total, section = Decimal(0), Decimal(0)
    for digits, units in regex.findall(rf"({_DIGITS})(\p{{L}}*)", text):
        section += _value(digits, lang) * _SMALL_UNITS.get(units[:1], 1)
        if units[-1:] in _LARGE_UNITS:
            total, section = total + section * _LARGE_UNITS[units[-1]], Decimal(0)
    return total + section
