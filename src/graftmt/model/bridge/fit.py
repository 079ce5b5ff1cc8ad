"""Cross-attention that is solved for, by regression, before the first training step.

Attending to a source token should add the embedding of its translation to the decoder's residual stream, where the
output layer turns it into that word's logit. Only the initial weights differ from a plain `EncoderDecoderModel`.
"""

import logging
import random
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from datasets import Dataset
from transformers import EncoderDecoderModel

from graftmt.model.bridge import examples
from graftmt.model.bridge.ridge import Regression
from graftmt.model.bridge.signatures import add_signatures, has_room_for_signatures, untie_output_layer
from graftmt.model.bridge.weights import install, sample_decoder
from graftmt.model.inference import eval_mode
from graftmt.tokenization.checks import can_read_target
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

# The encoder reads this share of the tokens that training will see, within bounds: a short run gets a short fit.
FIT_SHARE, MIN_FIT_TOKENS, MAX_FIT_TOKENS = 0.4, 12_000, 120_000
ALIGNED_SHARE, SENTENCE_SHARE, WORD_SHARE = 0.4, 0.15, 0.3
MAX_ALIGNED_PAIRS, MAX_ALIGNED_LINKS = 20_000, 3_000_000
QUERY_TOKENS = 2000
# What a token that the corpus lacks counts for in the output bias: if it is spelt like the corpus, and if not.
UNSEEN_COUNT, FOREIGN_COUNT = 0.1, 1e-8


def prepare_bridge(model: EncoderDecoderModel, tokenizers: Tokenizers, pairs: Dataset) -> set[str]:
    """Give a frozen model the shape that the fit needs. Returns the pretrained weights that the fit will change."""
    if has_room_for_signatures(model) and _is_readable(tokenizers, pairs):
        untie_output_layer(model)
    head = set(model.get_output_embeddings().parameters()) - {model.decoder.get_input_embeddings().weight}
    return {name for name, parameter in model.named_parameters() if parameter in head}


@torch.no_grad()
def fit_bridge(
    model: EncoderDecoderModel,
    tokenizers: Tokenizers,
    pairs: Dataset,
    run_tokens: float,
    seed: int,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Set the weights in place, after `prepare_bridge`. `run_tokens` is how many the whole run will train on."""
    rng = random.Random(seed)
    budget = int(np.clip(FIT_SHARE * run_tokens, MIN_FIT_TOKENS, MAX_FIT_TOKENS))
    sample = _sample(pairs, rng)
    targets, labels = sample["target"], sample["labels"]
    spellings = examples.spelt_alike(tokenizers, targets)
    autocast = torch.autocast(model.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
    encode = partial(examples.encoder_examples, model.encoder, pad_id=tokenizers.source_pad_id, autocast=autocast)

    with eval_mode(model):
        count = int(np.searchsorted(np.cumsum([len(ids) for ids in labels]), QUERY_TOKENS)) + 1
        with autocast:
            decoded = sample_decoder(model.decoder, labels[:count], tokenizers)
        read = _read_examples(tokenizers, targets, spellings, budget, rng) if _is_readable(tokenizers, pairs) else []
        readings = list(encode(read)) if read else []
        if readings and has_room_for_signatures(model):
            add_signatures(model, tokenizers, spellings, readings, decoded.last_states)
        vectors = examples.TokenVectors(model.decoder)
        aligned = _first_tokens(
            examples.aligned_examples(sample["input_ids"], labels, tokenizers, vectors),
            ALIGNED_SHARE * budget if read else budget,
        )
        lexicon = Regression(chain(encode(aligned), ((states, vectors[ids]) for states, ids in readings)))
    install(model, lexicon, decoded.streams, vectors[decoded.next_ids])
    _fit_output_bias(model.decoder.get_output_embeddings().bias, labels, list(spellings))
    fitted = sum(len(example.positions) for example in (*aligned, *read))
    logger.info("Fitted the bridge to %s %s tokens.", f"{fitted:,}", "aligned and directly read" if read else "aligned")


def _is_readable(tokenizers: Tokenizers, pairs: Dataset) -> bool:
    return can_read_target(tokenizers, pairs[:: len(pairs) // 500 + 1]["target"])


def _read_examples(
    tokenizers: Tokenizers, targets: Sequence[str], spellings: dict[int, str], budget: int, rng: random.Random
) -> list[examples.RegressionExample]:
    words = examples.word_lines(tokenizers, spellings, int(WORD_SHARE * budget), rng)
    sentences = _first_tokens(examples.read_examples(targets[::-1], tokenizers), SENTENCE_SHARE * budget)
    return [*sentences, *examples.read_examples(words, tokenizers)]


def _sample(pairs: Dataset, rng: random.Random) -> dict[str, list]:
    """Random pairs, as many as word alignment can take in about a second."""
    rows = rng.sample(range(len(pairs)), min(len(pairs), MAX_ALIGNED_PAIRS))
    table = pairs.with_format("arrow")[rows]
    links = np.cumsum(table["source_length"].to_numpy().astype(np.int64) * table["target_length"].to_numpy())
    count = int(np.searchsorted(links, MAX_ALIGNED_LINKS)) + 1
    return table.slice(0, count).select(["input_ids", "labels", "target"]).to_pydict()


def _first_tokens(inputs: Iterable[examples.RegressionExample], tokens: float) -> list[examples.RegressionExample]:
    kept = []
    for example in inputs:
        kept.append(example)
        if (tokens := tokens - len(example.input_ids)) <= 0:
            break
    return kept


def _fit_output_bias(bias: torch.Tensor | None, labels: Sequence[list[int]], spelt_alike: list[int]) -> None:
    """A decoder that comes without a language-model head knows no token's frequency, nor which language to write."""
    if bias is not None and not bias.any():
        counts = torch.bincount(torch.from_numpy(np.concatenate(labels)), minlength=len(bias)) + FOREIGN_COUNT
        counts[spelt_alike] += UNSEEN_COUNT
        bias.copy_(counts.log())
