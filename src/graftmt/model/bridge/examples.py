"""Examples for the bridge's regression: encoder states, each with the decoder embedding that it should map to."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
import torch
from torch.nn import functional
from transformers import PreTrainedModel

from graftmt.corpus.buckets import length_buckets
from graftmt.dataset.alignment import align
from graftmt.languages import scripts_of
from graftmt.model.inference import padded
from graftmt.tokenization.pair import Tokenizers

BATCH_TOKENS = 2048
# A source token that explains less than this much of its sentence gets a short vector rather than a noisy one.
MIN_ALIGNED_MASS = 0.5
WORDS_PER_LINE = 4


class RegressionExample(NamedTuple):
    """An input for the encoder, and what some of its positions should map to."""

    input_ids: Sequence[int]
    positions: Sequence[int]
    targets: torch.Tensor
    """For each position, a vector of the decoder's width or the id of a decoder token."""


class TokenVectors:
    """The decoder's output embeddings less their mean, at unit length: what attention should deliver for a token."""

    def __init__(self, decoder: PreTrainedModel) -> None:
        self._embeddings = decoder.get_output_embeddings().weight.detach().cpu()
        self._mean = self._embeddings.mean(0)

    def __getitem__(self, ids: Sequence[int] | torch.Tensor) -> torch.Tensor:
        return functional.normalize(self._embeddings[torch.as_tensor(ids, dtype=torch.long)] - self._mean, dim=1)


def aligned_examples(
    sources: Sequence[list[int]], labels: Sequence[list[int]], tokenizers: Tokenizers, vectors: TokenVectors
) -> Iterator[RegressionExample]:
    """Each source token maps to the mean of the target tokens that it translates. This works for any encoder."""
    controls = set(tokenizers.source_side.controls.values())
    opening = len(tokenizers.target_side.frame[0])
    targets = [ids[opening:-1] for ids in labels]
    for source, target, posterior in zip(sources, targets, align(sources, targets), strict=True):
        positions = [position for position, id_ in enumerate(source) if id_ not in controls]
        weights = torch.from_numpy(posterior[positions])
        yield RegressionExample(
            source, positions, weights @ vectors[target] / weights.sum(1, keepdim=True).clamp(MIN_ALIGNED_MASS)
        )


def read_examples(texts: Sequence[str], tokenizers: Tokenizers) -> Iterator[RegressionExample]:
    """The encoder reads target text, and each token maps to the decoder's token for its last character.

    A multilingual encoder carries this over to the source language, even for words that the corpus lacks.
    """
    for text in texts:
        source, target = tokenizers.source_side.backend.encode(text), tokenizers.target_side.backend.encode(text)
        if len(source) > tokenizers.max_source_tokens:
            continue
        covering = {
            position: token
            for position, (start, end) in enumerate(source.offsets)
            if end > start and (token := target.char_to_token(end - 1)) is not None
        }
        target_ids = target.ids
        ids = torch.tensor([target_ids[token] for token in covering.values()], dtype=torch.long)
        yield RegressionExample(source.ids, list(covering), ids)


def spelt_alike(tokenizers: Tokenizers, targets: Sequence[str]) -> dict[int, str]:
    """The decoder's tokens that the targets' characters can spell. A multilingual vocabulary has many more."""
    side = tokenizers.target_side
    text = "".join(targets)
    characters = set(text.lower() + text.upper())
    # A few Latin names in a Korean corpus would let in every English word.
    if scripts := "".join(rf"\p{{{script}}}" for script in scripts_of(tokenizers.target_lang or "")):
        characters = set(regex.findall(rf"[\P{{L}}{scripts}]", "".join(characters)))
    spellings = (spelling.strip() for spelling in side.decode([[id_] for id_ in range(side.size)]))
    return {id_: spelling for id_, spelling in enumerate(spellings) if characters.issuperset(spelling)}


def word_lines(tokenizers: Tokenizers, spellings: dict[int, str], count: int, rng: random.Random) -> list[str]:
    """The first `count` words and numbers of the decoder's vocabulary, which lists common ones first, a few a line."""
    fitting = {id_: word for id_, word in spellings.items() if word.isdigit() or _is_word(word)}
    encoded = tokenizers.target_side.encode(list(fitting.values()), framed=False)
    words = [word for (id_, word), again in zip(fitting.items(), encoded, strict=True) if again == [id_]][:count]
    rng.shuffle(words)
    return [" ".join(words[start : start + WORDS_PER_LINE]) for start in range(0, len(words), WORDS_PER_LINE)]


def _is_word(text: str) -> bool:
    return text.isalpha() and len(text.encode()) > 2


def encoder_examples(
    encoder: PreTrainedModel, inputs: Sequence[RegressionExample], pad_id: int, autocast: torch.autocast
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Batches of (examples, encoder width) states with their targets."""
    lengths = np.array([len(example.input_ids) for example in inputs])
    for bucket in length_buckets(lengths, np.zeros_like(lengths), BATCH_TOKENS):
        batch = [inputs[index] for index in bucket]
        input_ids, mask = padded([example.input_ids for example in batch], pad_id, encoder.device)
        with autocast:
            states = encoder(input_ids=input_ids, attention_mask=mask.long()).last_hidden_state
        rows = [row for row, example in enumerate(batch) for _ in example.positions]
        columns = [position for example in batch for position in example.positions]
        yield states[rows, columns].float().cpu(), torch.cat([example.targets for example in batch])
