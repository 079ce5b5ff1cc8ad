"""An estimate of how good a translation is, with no reference.

A graft's multilingual encoder reads both texts. In a faithful translation, each source token has a counterpart with a
like state (recall), and each token of the translation has one in the source (precision).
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
_RECALL, _PRECISION, _LOG_PROBABILITY, _OFFSET = 3.0, 1.0, 0.1, -2.0
_SENTENCES_AT_ONCE = 256


def confidences(engine: Engine, tokenizers: Tokenizers, translated: Sequence[Result]) -> list[float]:
    """From 0 to 1. Without an encoder that reads both languages, it is the mean probability of a token."""
    found = []
    with activity("Measuring confidence", len(translated)) as measuring:
        for start in range(0, len(translated), _SENTENCES_AT_ONCE):
            batch = translated[start : start + _SENTENCES_AT_ONCE]
            texts = [text for result in batch for text in (result.source, result.text)]
            states = engine.states([tokenizers.truncate_source(ids) for ids in tokenizers.encode_sources(texts)])
            for index, result in enumerate(batch):
                log_probability = result.output.log_probability
                if states and can_read_target(tokenizers, [result.text]):
                    recall, precision = overlap(*states[2 * index : 2 * index + 2])
                    logit = _RECALL * recall + _PRECISION * precision + _LOG_PROBABILITY * log_probability + _OFFSET
                    found.append(1 / (1 + math.exp(-logit)))
                else:
                    found.append(math.exp(min(log_probability, 0)))
            measuring.done += len(batch)
    return found


def overlap(source: np.ndarray, translation: np.ndarray) -> tuple[float, float]:
    """The recall and the precision of two texts' states, each (tokens, width)."""
    source, translation = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (source, translation))
    cosines = source @ translation.T
    return float(cosines.max(1).mean()), float(cosines.max(0).mean())
