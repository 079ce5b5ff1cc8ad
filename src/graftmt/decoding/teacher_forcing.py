"""The loss of a model on references: unsmoothed, over the full vocabulary."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from graftmt.corpus.buckets import length_buckets
from graftmt.corpus.text import normalize
from graftmt.model.inference import eval_mode, padded
from graftmt.tokenization.pair import Tokenizers

# A batch's tokens times the vocabulary. About half are target tokens, whose logits then take 128 MB.
_MAX_LOGITS = 2**26
_MAX_BATCH_TOKENS = 4096


def teacher_forced_loss(
    model: PreTrainedModel, tokenizers: Tokenizers, sources: Sequence[str], references: Sequence[str]
) -> tuple[float, int]:
    """The summed loss and the number of target tokens. Text past the length limits is left out."""
    if not sources:
        return 0.0, 0
    encoded = zip(
        map(tokenizers.truncate_source, tokenizers.encode_sources([normalize(text) for text in sources])),
        map(tokenizers.truncate_target, tokenizers.encode_targets([normalize(text) for text in references])),
        strict=True,
    )
    # A blank source has no tokens under some tokenizers, and so nothing to attend to.
    pairs = [(source, labels) for source, labels in encoded if source]
    source_lengths, target_lengths = (np.array([len(pair[side]) for pair in pairs]) for side in (0, 1))
    max_tokens = min(_MAX_BATCH_TOKENS, _MAX_LOGITS // model.get_output_embeddings().weight.shape[0])

    with eval_mode(model):
        buckets = length_buckets(source_lengths, target_lengths, max_tokens)
        total = sum(_batch_loss(model, tokenizers, [pairs[row] for row in bucket]) for bucket in buckets)
    return float(total), int(target_lengths.sum())


@torch.no_grad()
def _batch_loss(model: PreTrainedModel, tokenizers: Tokenizers, batch: list[tuple[list[int], list[int]]]) -> float:
    source_ids, source_mask = padded([source for source, _ in batch], tokenizers.source_pad_id, model.device)
    decoder_rows = [[tokenizers.start_id, *labels[:-1]] for _, labels in batch]
    decoder_ids, real = padded(decoder_rows, tokenizers.pad_id, model.device)
    # The output layer is the costliest, so it sees real positions only: (batch, length, width) to (1, tokens, width).
    with model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][real][None]):
        logits = model(
            input_ids=source_ids,
            attention_mask=source_mask.long(),
            decoder_input_ids=decoder_ids,
            decoder_attention_mask=real.long(),
            use_cache=False,
        ).logits[0]
    targets = torch.tensor([label for _, labels in batch for label in labels], device=logits.device)
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum").item()
