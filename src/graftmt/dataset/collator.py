"""From examples to the tensors of one forward pass."""

import numpy as np
import torch
from transformers import DataCollatorForSeq2Seq

from graftmt.dataset.examples import Example
from graftmt.tokenization.pair import Tokenizers

IGNORED = -100


class Collator:
    """Pads examples, and finds the real target positions here so that a GPU step need not wait to count them."""

    def __init__(self, tokenizers: Tokenizers, *, few_shapes: bool = False) -> None:
        """`few_shapes` rounds every size up, for a device that compiles each shape and keeps it, as MPS does."""
        self._pad = DataCollatorForSeq2Seq(tokenizers.source, label_pad_token_id=IGNORED, return_tensors="np")
        self._tokenizers, self._few_shapes = tokenizers, few_shapes

    def __call__(self, examples: list[Example]) -> dict[str, torch.Tensor]:
        tokenizers = self._tokenizers
        if self._few_shapes:
            examples = examples + [unscored(examples[0])] * (_rounded(len(examples)) - len(examples))
        padded = self._pad(examples)
        ids, mask, labels = padded["input_ids"], padded["attention_mask"], padded["labels"]
        if self._few_shapes:
            ids = _widened(ids, tokenizers.source_pad_id, tokenizers.max_source_tokens)
            mask = _widened(mask, 0, tokenizers.max_source_tokens)
            labels = _widened(labels, IGNORED, tokenizers.max_target_tokens)

        is_real = labels != IGNORED
        positions = np.flatnonzero(is_real)
        if self._few_shapes:
            positions = np.concatenate([positions, np.flatnonzero(~is_real)])[: _rounded(len(positions))]
        batch = {
            "input_ids": ids,
            "attention_mask": mask,
            "decoder_input_ids": tokenizers.decoder_inputs(np.where(is_real, labels, tokenizers.pad_id)),
            # Padding comes last, where causal attention cannot see it. A mask by value would hide GPT-2's start token.
            "decoder_attention_mask": np.ones_like(labels),
            "labels": labels,
            "positions": positions,
        }
        return {key: torch.from_numpy(array).long().contiguous() for key, array in batch.items()}


def unscored(example: Example) -> Example:
    return {"input_ids": example["input_ids"], "labels": np.array([IGNORED])}


def _rounded(size: int) -> int:
    """Up to three significant bits, as in 8, 10, 12, 14, 16, 20: about a tenth more."""
    return size + -size % 2 ** max(size.bit_length() - 3, 0)


def _widened(array: np.ndarray, value: int, limit: int) -> np.ndarray:
    width = array.shape[1]
    return np.pad(array, ((0, 0), (0, max(min(_rounded(width), limit) - width, 0))), constant_values=value)
