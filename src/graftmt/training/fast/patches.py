"""Puts every speed trick into a model, and takes it out again. No trick changes what a checkpoint holds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from graftmt.families import cross_attentions, family_of, stacks_of
from graftmt.training.fast.dropout import QuickDropout
from graftmt.training.fast.head import TrainingHead
from graftmt.training.fast.source_rows import CorpusEmbedding


@contextmanager
def sped_up(
    model: PreTrainedModel,
    *,
    source_ids: torch.Tensor | None,
    target_ids: torch.Tensor | None,
    quick_dropout: bool,
    sparse_gradients: bool,
) -> Iterator[None]:
    """With `source_ids`, only those rows of the source table get gradients. `target_ids` restrict the softmax."""
    with ExitStack() as undo:

        def patch(owner: nn.Module, name: str, value: Any) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        output_layer = model.get_output_embeddings()
        for parent in list(model.modules()):
            for name, part in parent.named_children():
                if isinstance(part, NewGELUActivation):
                    # GPT-2 spells its GELU out in eight tensor operations. One kernel computes the same function.
                    patch(parent, name, nn.GELU(approximate="tanh"))
                elif isinstance(part, nn.Dropout) and quick_dropout:
                    patch(parent, name, QuickDropout(part.p))
                elif isinstance(part, nn.Embedding) and part.weight is output_layer.weight and sparse_gradients:
                    # The few rows that a batch reads are added into the output layer's gradient, with no zeros between.
                    patch(part, "sparse", True)
        for stack in stacks_of(model).values():
            for change in family_of(stack).patches(stack):
                patch(*change)
        for attention in _silent_attentions(stacks_of(model)["decoder"]):
            attention.forward = partial(_skipped_in_training, attention, attention.forward)
            undo.callback(delattr, attention, "forward")
        if source_ids is not None:
            table = model.encoder.get_input_embeddings()
            model.encoder.set_input_embeddings(used_rows := CorpusEmbedding(table, source_ids))
            undo.callback(used_rows.write_back)
            undo.callback(model.encoder.set_input_embeddings, table)
        model.set_output_embeddings(TrainingHead(output_layer, target_ids))
        undo.callback(model.set_output_embeddings, output_layer)
        yield


def _silent_attentions(decoder: PreTrainedModel) -> list[nn.Module]:
    """Frozen cross-attention, which `freeze` has made to add nothing."""
    return [each.core for each in cross_attentions(decoder).values() if not each.norm.weight.requires_grad]


def _skipped_in_training(attention: nn.Module, attend: Any, states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    # Generation expects every layer to fill its cache.
    return (torch.zeros_like(states), None) if attention.training else attend(states, *args, **kwargs)
