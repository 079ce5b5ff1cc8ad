"""A line that is too long for the model, as pieces that fit."""

import re
from collections.abc import Callable, Iterator

_SENTENCE_END = re.compile(r"""[.!?…؟।]["'”’»)\]]{0,3}\s|[。！？]++[」』”’）]{0,3}+""")
# Initials and titles, whose full stop ends no sentence.
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|No|Nr|vs|e\.g|i\.e|z\.B|bzw)\.\s\Z")
_LESSER_BREAKS = (re.compile(r"[,;:]\s|[，、；：]"), re.compile(r"\s"))

Encode = Callable[[list[str]], list[list[int]]]


def split_to_fit(line: str, encode: Encode, max_tokens: int) -> list[list[int]]:
    """The ids of each sentence. A sentence that is itself too long is cut at commas, else at spaces, else anywhere.

    Sentences are not packed together again: a model trained on single sentences drops clauses from longer input.
    """
    return list(_fitted(list(sentences(line)), encode, max_tokens))


def sentences(line: str) -> Iterator[str]:
    start = 0
    for match in _SENTENCE_END.finditer(line):
        end = match.end()
        runs_on = match[0].startswith(".") and line[end : end + 1].islower()
        if not (runs_on or _ABBREVIATION.search(line, max(start, end - 8), end)):
            yield line[start:end].strip()
            start = end
    if rest := line[start:].strip():
        yield rest


def _fitted(texts: list[str], encode: Encode, max_tokens: int) -> Iterator[list[int]]:
    for text, ids in zip(texts, encode(texts), strict=True):
        if len(ids) <= max_tokens or len(text) == 1:
            yield ids
        else:
            yield from _fitted(_cut(text, len(ids) // max_tokens + 1), encode, max_tokens)


def _cut(text: str, parts: int) -> list[str]:
    """About that many parts of about equal length, each ending at the best break nearby."""
    size = max(1, len(text) // parts)
    pieces, start = [], 0
    while len(text) - start > size * 3 // 2:
        ideal = start + size
        ends = (
            [m.end() for m in pattern.finditer(text, ideal - size // 2, ideal + size // 2)]
            for pattern in _LESSER_BREAKS
        )
        end = min(next(filter(None, ends), [ideal]), key=lambda position: abs(position - ideal))
        pieces.append(text[start:end].strip())
        start = end
    return [piece for piece in [*pieces, text[start:].strip()] if piece]
