"""Text to text through an engine, with no rule in between but the model's limit on its input."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from graftmt.decoding.engine import Engine, Hypothesis
from graftmt.decoding.length_cap import hit_cap
from graftmt.languages import is_unspaced
from graftmt.text.sentences import cut, split_sentences
from graftmt.tokenization.pair import Tokenizers


class Output(NamedTuple):
    text: str
    score: float
    """Log-probability over length to the power of the length penalty; for a split text, the mean of its pieces'."""
    flags: frozenset[str]
    """Any of `capped`, `split` and `truncated`."""


class Result(NamedTuple):
    """A sentence's finished translation, and the output that it was made from."""

    source: str
    text: str
    shown: str
    """The source as the model read it."""
    output: Output
    flags: frozenset[str]
    counts: Counter[str]


def search(
    engine: Engine, tokenizers: Tokenizers, texts: Sequence[str], count: int, scored: bool, **changes: Any
) -> list[list[Output]]:
    """The `count` best outputs for each text, under the engine's settings with `changes`."""
    if not texts:
        return []
    engine = copy.copy(engine)
    engine.settings = engine.settings | changes
    inputs = [_within_limit(*both, tokenizers) for both in zip(texts, tokenizers.encode_sources(texts), strict=True)]
    sources = [piece for pieces, _ in inputs for piece in pieces]
    if engine.settings.get("do_sample"):
        found = iter(engine.search(sources, count, scored))
    else:
        distinct = {tuple(source): source for source in sources}
        known = dict(zip(distinct, engine.search(list(distinct.values()), count, scored), strict=True))
        found = (known[tuple(source)] for source in sources)

    def output(source: list[int], hypothesis: Hypothesis, flags: set[str]) -> Output:
        (text,) = tokenizers.decode([hypothesis.ids])
        flags = flags | ({"capped"} if hit_cap(source, hypothesis.ids, engine.settings) else set())
        # A model can write a line break, which would shift every later line of the output.
        return Output(" ".join(text.splitlines()), hypothesis.score or 0, frozenset(flags))

    outputs = []
    for pieces, flags in inputs:
        by_piece = [[output(piece, hypothesis, flags) for hypothesis in next(found)] for piece in pieces]
        outputs.append([joined(ranked, tokenizers.target_lang) for ranked in zip(*by_piece, strict=False)])
    return outputs


def joined(outputs: Sequence[Output], lang: str | None) -> Output:
    texts, scores, flags = zip(*outputs, strict=True)
    return Output(
        ("" if is_unspaced(lang) else " ").join(filter(None, texts)), fmean(scores), frozenset().union(*flags)
    )


def _within_limit(text: str, ids: list[int], tokenizers: Tokenizers) -> tuple[list[list[int]], set[str]]:
    if len(ids) <= tokenizers.max_source_tokens:
        return [ids], set()
    if tokenizers.overlong == "truncate":
        return [tokenizers.truncate_source(ids)], {"truncated"}
    return list(_fitted(split_sentences(text, tokenizers.source_lang), tokenizers)), {"split"}


def _fitted(pieces: list[str], tokenizers: Tokenizers) -> Iterator[list[int]]:
    """They are not packed together again: a model trained on single sentences drops clauses from longer input."""
    texts, limit = list(filter(None, map(str.strip, pieces))), tokenizers.max_source_tokens
    for text, ids in zip(texts, tokenizers.encode_sources(texts), strict=True):
        if len(ids) <= limit or len(text) == 1:
            yield ids
        else:
            yield from _fitted(cut(text, len(ids) // limit + 1), tokenizers)
