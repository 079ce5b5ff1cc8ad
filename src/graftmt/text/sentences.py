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
_LEAST_CLAUSE_CHARS = 10
# In bytes, about the same amount of meaning in any script.
_LONG_CLAUSE_BYTES = 70
# Korean seldom has a comma after a clause, and marks its end on the verb.
_CLAUSE_END = regex.compile(
    r"[,;:]\s|[，、；：]"
    r"|(?:[가-힣](?:고|며|지만|[는은인한]데|으나|면서|[어아해]서|므로|하여)| (?:후|뒤|때|위해|동안))\s"
)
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


def clauses(text: str) -> list[str]:
    """Up to three, and none of only a few words."""
    ends = [0]
    for found in _CLAUSE_END.finditer(text):
        if min(found.end() - ends[-1], len(text) - found.end()) >= max(_LEAST_CLAUSE_CHARS, len(text) // 4):
            ends.append(found.end())
    return [text[start:end] for start, end in pairwise([*ends, len(text)])]


def phrases(text: str) -> list[str]:
    """The clauses, with each long one cut in two."""
    return [
        piece
        for clause in clauses(text)
        for piece in (cut(clause, 2) if len(clause.encode()) > _LONG_CLAUSE_BYTES else [clause])
    ]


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
