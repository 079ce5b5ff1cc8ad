"""From made-up pairs of text to a source of examples."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from graftmt.corpus.cleaning import shares_sentence
from graftmt.corpus.splits import TextPairs
from graftmt.corpus.table import keyed_texts
from graftmt.corpus.text import normalize
from graftmt.dataset.examples import ExampleSource
from graftmt.tokenization.pair import Tokenizers


def made_up_pairs(
    name: str, pairs: Sequence[tuple[str, str]], per_epoch: int, tokenizers: Tokenizers, held_out: Sequence[TextPairs]
) -> ExampleSource | None:
    """Less any pair that is over-long, or has a sentence of a validation or test set."""
    if not (pairs and per_epoch):
        return None
    sources, targets = map(list, zip(*pairs, strict=True))
    unseen = [keyed_texts(map(normalize, [*texts.sources, *texts.references])) for texts in held_out]
    leaks = shares_sentence(keyed_texts(sources), unseen) | shares_sentence(keyed_texts(targets), unseen)
    encoded = zip(tokenizers.encode_sources(sources), tokenizers.encode_targets(targets), leaks, strict=True)
    kept = [
        (source, labels)
        for source, labels, leaked in encoded
        if not leaked and len(source) <= tokenizers.max_source_tokens and len(labels) <= tokenizers.max_target_tokens
    ]
    if not kept:
        return None
    input_ids, labels = (pa.chunked_array([side]) for side in zip(*kept, strict=True))
    return ExampleSource(name, input_ids, labels, [(np.arange(len(kept)), per_epoch)])
