"""Which layers are kept, and which of them train."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile

import torch
from torch import nn
from transformers import EncoderDecoderModel, PreTrainedModel

from graftmt.config.resolved import ModelSettings
from graftmt.errors import UserError
from graftmt.families import cross_attentions, family_of, grafted_weights, layers_of, stacks_of
from graftmt.families.parts import Attention
from graftmt.model.assembly import Assembled


def keep_layers(assembled: Assembled, settings: ModelSettings) -> None:
    """The top layers serve the pretraining task. Those below know more about each word."""
    model = assembled.model
    for role, stack in stacks_of(model).items():
        layers, count = layers_of(stack), getattr(settings, f"{role}_layers")
        if count is None:
            continue
        if not isinstance(model, EncoderDecoderModel):
            raise UserError(f"model.{role}_layers cannot shorten a pretrained seq2seq model. Remove it.")
        if count > len(layers):
            raise UserError(f"model.{role}_layers is {count}, but the {role} has {len(layers)} layers.")
        family_of(stack).keep_layers(stack, count)
    assembled.new_parameters &= dict(model.named_parameters()).keys()


def freeze(assembled: Assembled, settings: ModelSettings) -> set[str]:
    """Freeze what `settings` name, except weights that were never pretrained. Returns the names of those."""
    model = assembled.model
    parameters = dict(model.named_parameters())
    new = {parameters[name] for name in assembled.new_parameters}
    encoder, decoder = stacks_of(model).values()
    tables = {
        encoder.get_input_embeddings().weight: assembled.new_source_rows,
        decoder.get_input_embeddings().weight: assembled.new_target_rows,
        model.get_output_embeddings().weight: assembled.new_target_rows,
    }
    for role, stack in stacks_of(model).items():
        for parameter in _lowest(stack, getattr(settings, f"frozen_{role}_layers"), role):
            if parameter not in new and parameter not in tables:
                parameter.requires_grad_(False)
    if assembled.needs_bridge:
        layers = layers_of(decoder)
        for index, attention in cross_attentions(decoder).items():
            if index < min(settings.frozen_decoder_layers, len(layers) // 3):
                _silence(layers[index], attention)
    if settings.freeze_embeddings:
        for table, new_rows in tables.items():
            if new_rows:
                _train_only_rows(table, new_rows)
                new.add(table)
            elif table not in new:
                table.requires_grad_(False)
    if not any(parameter.requires_grad for parameter in parameters.values()):
        raise UserError("Every weight is frozen. Lower model.frozen_encoder_layers or model.frozen_decoder_layers.")
    return {name for name, parameter in parameters.items() if parameter in new}


def _lowest(stack: PreTrainedModel, count: int, role: str) -> list[nn.Parameter]:
    """The parameters of `count` layers and of all below them, such as positions, but not of their cross-attention."""
    layers = layers_of(stack)
    if count > len(layers):
        raise UserError(f"model.frozen_{role}_layers is {count}, but the {role} has {len(layers)} layers.")
    if not count:
        return []
    in_layers = set(layers.parameters())
    below = takewhile(lambda parameter: parameter not in in_layers, stack.base_model.parameters())
    return [*below, *(set(layers[:count].parameters()) - grafted_weights(stack))]


def _silence(layer: nn.Module, attention: Attention) -> None:
    """The lowest layers gain little from the source, and without it the backward pass can stop above them."""
    layer.requires_grad_(False)
    attention.output.weight.zero_()
    attention.output.bias.zero_()


def _train_only_rows(table: nn.Parameter, rows: Sequence[int]) -> None:
    if len(rows) < len(table):
        frozen = torch.ones(len(table), 1, dtype=torch.bool)
        frozen[list(rows)] = False
        on_device = cache(frozen.to)
        table.register_hook(lambda gradient: gradient.masked_fill(on_device(gradient.device), 0))
