"""An estimate of how good a translation is, with no reference.

A graft's multilingual encoder reads both texts. In a faithful translation, each source token has a counterpart with a
like state, and the means of the two texts' states are alike too.
"""

import math
from collections.abc import Sequence

import numpy as np

from graftmt.decoding.engine import Engine
from graftmt.decoding.search import Result
from graftmt.progress import activity
from graftmt.tokenization.checks import can_read_target
from graftmt.tokenization.pair import Tokenizers

# A logistic regression to sentence chrF, on every other line of FLORES-200's dev set with the default recipe.
_RECALL, _MEANING, _OFFSET = 2.8, 2.8, -4.1
_SENTENCES_AT_ONCE = 256


def confidences(engine: Engine, tokenizers: Tokenizers, results: Sequence[Result]) -> list[float]:
    """From 0 to 1. Without an encoder that reads both languages, it is the mean probability of a token."""
    found: list[float] = []
    with activity("Measuring confidence", len(results)) as measuring:
        for start in range(0, len(results), _SENTENCES_AT_ONCE):
            batch = results[start : start + _SENTENCES_AT_ONCE]
            overlaps = _by_overlap(engine, tokenizers, batch)
            others = [result for result, overlap in zip(batch, overlaps, strict=True) if overlap is None]
            chances = iter(_by_probability(engine, tokenizers, others))
            found += [next(chances) if overlap is None else overlap for overlap in overlaps]
            measuring.done = len(found)
    return found


def _by_overlap(engine: Engine, tokenizers: Tokenizers, results: Sequence[Result]) -> list[float | None]:
    texts = [text for result in results for text in (result.source, result.text)]
    states = engine.states([tokenizers.truncate_source(ids) for ids in tokenizers.encode_sources(texts)])
    found: list[float | None] = [None] * len(results)
    for index, result in enumerate(results):
        if states and can_read_target(tokenizers, [result.text]):
            found[index] = _likeness(*states[2 * index : 2 * index + 2])
    return found


def _likeness(source: np.ndarray, translation: np.ndarray) -> float:
    """Of two texts' states, each (tokens, width)."""
    meaning = _unit(source.mean(0)) @ _unit(translation.mean(0))
    # Less their mean, states tell words apart rather than languages. The control tokens at the ends always match.
    texts = (side[1:-1] if len(side) > 2 else side for side in (source, translation))
    words, translated = (_unit(side - side.sum(0) / (len(side) + 1)) for side in texts)
    recall = np.mean((words @ translated.T).max(1).clip(0) ** 2)
    return 1 / (1 + math.exp(-_RECALL * recall - _MEANING * meaning - _OFFSET))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _by_probability(engine: Engine, tokenizers: Tokenizers, results: Sequence[Result]) -> list[float]:
    pairs = tokenizers.truncated_pairs([result.shown for result in results], [result.output.text for result in results])
    losses = engine.losses(*zip(*pairs, strict=True)) if pairs else []
    return [math.exp(-loss / len(labels)) for loss, (_, labels) in zip(losses, pairs, strict=True)]
