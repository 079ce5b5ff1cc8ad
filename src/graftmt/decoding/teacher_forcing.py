"""The loss of a model on references: unsmoothed, over the full vocabulary."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from graftmt.corpus.buckets import length_buckets
from graftmt.decoding.engine import MAX_LOGITS
from graftmt.model.inference import eval_mode, padded
from graftmt.progress import advance
from graftmt.tokenization.pair import Tokenizers

_MAX_BATCH_TOKENS = 4096


def teacher_forced_losses(
    model: PreTrainedModel, tokenizers: Tokenizers, sources: Sequence[list[int]], labels: Sequence[list[int]]
) -> list[float]:
    """Each is summed over the tokens of its row of `labels`."""
    max_tokens = min(_MAX_BATCH_TOKENS, MAX_LOGITS // model.get_output_embeddings().weight.shape[0])
    buckets = length_buckets(np.array(list(map(len, sources))), np.array(list(map(len, labels))), max_tokens)
    losses = np.zeros(len(sources))
    with eval_mode(model):
        for rows in buckets:
            losses[rows] = _batch_losses(model, tokenizers, [(sources[row], labels[row]) for row in rows])
    return losses.tolist()


@torch.no_grad()
def _batch_losses(
    model: PreTrainedModel, tokenizers: Tokenizers, batch: list[tuple[list[int], list[int]]]
) -> list[float]:
    source_ids, source_mask = padded([source for source, _ in batch], tokenizers.source_pad_id, model.device)
    labels, real = padded([labels for _, labels in batch], tokenizers.pad_id, model.device)
    # The output layer is the costliest, so it sees real positions only: (batch, length, width) to (1, tokens, width).
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][real][None]):
        logits = model(
            input_ids=source_ids,
            attention_mask=source_mask.long(),
            decoder_input_ids=tokenizers.decoder_inputs(labels),
            decoder_attention_mask=real.long(),
            use_cache=False,
        ).logits[0]
    advance(len(batch))
    by_token = torch.nn.functional.cross_entropy(logits.float(), labels[real], reduction="none")
    return by_token.new_zeros(real.shape).masked_scatter(real, by_token).sum(1).tolist()
