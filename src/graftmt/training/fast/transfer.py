"""A batch on its way to a GPU, in a form that never makes the host wait for it."""

import torch
from accelerate.utils import send_to_device
from transformers import PreTrainedModel

from graftmt.families import family_of, stacks_of

Batch = dict[str, torch.Tensor]


def send_ahead(batch: Batch, model: PreTrainedModel, device: torch.device) -> Batch:
    # The Trainer's own copy first waits for all the work that is queued on the device.
    batch = send_to_device(batch, device, non_blocking=True)
    takes_any_mask = all(family_of(stack).takes_prepared_masks(stack) for stack in stacks_of(model).values())
    return with_prepared_masks(batch) if takes_any_mask else batch


def with_prepared_masks(batch: Batch) -> Batch:
    """Masks of shape (batch, 1, queries, keys), which transformers passes to SDPA unread.

    It reads a (batch, keys) mask back from the device to see if it can do without: three times in a forward pass.
    """
    source, target = (batch[key].bool()[:, None, None, :] for key in ("attention_mask", "decoder_attention_mask"))
    length = target.shape[-1]
    causal = torch.ones(length, length, dtype=torch.bool, device=target.device).tril()
    return {**batch, "attention_mask": source, "decoder_attention_mask": target & causal}
