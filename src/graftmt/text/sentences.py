"""Sentence boundaries. Every function here returns pieces that add up to its text."""

from itertools import pairwise

import regex
import sentencex

from graftmt.languages import language_code
from graftmt.text.spans import CLOSE

_WINDOW_CHARS = 4000
_OTHER_LETTER = r"[^\P{L}\p{Latin}]"
_AT_SPACE = regex.compile(rf"(?<=\s)|(?={CLOSE}+\s)|(?<=[。！？．][」』”）]?|{_OTHER_LETTER}[.!?])")
# A date such as 2024. 3. 5., and a quotation that the sentence goes on from.
_GOES_ON = regex.compile(rf"(?<=\d\.\s?)(?:\d|{_OTHER_LETTER})|(?:이?라[고며는]|하고|[고며])\s|(?<=[」』])(?:と|って)")
_BREAKS = (regex.compile(r"[,;:]\s|[，、；：]"), regex.compile(r"\s"))


def split_sentences(text: str, lang: str | None) -> list[str]:
    ends, start = [0], 0
    while start < len(text):
        # The library's time grows faster than the text, so it gets a window at a time.
        window = text[start : start + _WINDOW_CHARS]
        found = sentencex.get_sentence_boundaries(language_code(lang or "en"), window)
        inner = [start + piece["end_index"] for piece in found[:-1]]
        ends += [end for end in inner if _AT_SPACE.match(text, end) and not _GOES_ON.match(text, end)]
        is_last = start + _WINDOW_CHARS >= len(text)
        start = start + _WINDOW_CHARS if is_last else max(ends[-1], start + _WINDOW_CHARS // 2)
    return [text[start:end] for start, end in pairwise(sorted({*ends, len(text)}))]


def cut(text: str, parts: int) -> list[str]:
    """About that many parts of about equal length, which end at a comma, else at a space, else anywhere."""
    size = max(1, len(text) // max(parts, 2))
    pieces, start = [], 0
    while len(text) - start > size * 3 // 2:
        ideal = start + size
        ends = ([m.end() for m in pattern.finditer(text, ideal - size // 2, ideal + size // 2)] for pattern in _BREAKS)
        end = min(next(filter(None, ends), [ideal]), key=lambda position: abs(position - ideal))
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]
