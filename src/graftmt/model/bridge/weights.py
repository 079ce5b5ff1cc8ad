"""From the bridge's regression to the weights of each cross-attention layer."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from transformers import EncoderDecoderModel, PreTrainedModel

from graftmt.corpus.buckets import length_buckets
from graftmt.families import cross_attentions, family_of
from graftmt.families.parts import Affine, Attention
from graftmt.model.bridge.ridge import Regression
from graftmt.model.inference import padded
from graftmt.tokenization.pair import Tokenizers

LEXICON_PENALTY, QUERY_PENALTY = 0.03, 0.3
# Larger inputs let the keys and values learn faster at the same learning rate.
PROJECTED_DEVIATION = 2.0
QUERY_DEVIATION = 0.3
# What all layers together add, relative to each one's residual stream. It grows with the cube of the depth, since
# the lower layers need the stream for the words so far.
OUTPUT_GAIN = 0.6
BATCH_TOKENS = 512


class DecoderSample(NamedTuple):
    """What the pretrained decoder computes on target text, with a row for each token."""

    streams: list[torch.Tensor]
    """The residual stream where each cross-attention joins it."""
    last_states: torch.Tensor
    next_ids: torch.Tensor


def sample_decoder(decoder: PreTrainedModel, labels: Sequence[list[int]], tokenizers: Tokenizers) -> DecoderSample:
    lengths = np.array([len(ids) for ids in labels])
    streams: dict[nn.Module, list[torch.Tensor]] = {}
    last_states, next_ids = [], []

    # The first position is left out: GPT-2 keeps a state there that is dozens of times the usual size.
    def record_and_bypass(norm: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        streams.setdefault(norm, []).append(inputs[0][:, 1:][real[:, 1:]].float().cpu())
        return inputs[0]

    with ExitStack() as hooks:
        for attention in cross_attentions(decoder).values():
            attention.output.weight.zero_()
            attention.output.bias.zero_()
            hooks.enter_context(attention.norm.register_forward_hook(record_and_bypass))
        for bucket in length_buckets(np.zeros_like(lengths), lengths, BATCH_TOKENS):
            ids, real = padded([labels[row] for row in bucket], tokenizers.pad_id, decoder.device)
            inputs = tokenizers.decoder_inputs(ids)
            nothing = torch.zeros(len(ids), 1, decoder.config.hidden_size, device=decoder.device)
            last = decoder.base_model(
                inputs, attention_mask=real.long(), encoder_hidden_states=nothing, use_cache=False
            )
            last_states.append(last[0][:, 1:][real[:, 1:]].float().cpu())
            next_ids.append(ids[:, 1:][real[:, 1:]].cpu())
    return DecoderSample([torch.cat(parts) for parts in streams.values()], torch.cat(last_states), torch.cat(next_ids))


def install(model: EncoderDecoderModel, lexicon: Regression, streams: list[torch.Tensor], wanted: torch.Tensor) -> None:
    """`lexicon` maps encoder states to token vectors; `wanted` has the next token's vector for each row of a stream."""
    config = model.decoder.config
    heads, width = config.num_attention_heads, config.hidden_size
    translation = lexicon.solve(LEXICON_PENALTY)
    unproject = _install_projection(model, lexicon, translation)

    values = lexicon.standardised(translation).after(unproject)
    # Counted from the top, so that a decoder of one layer gives that layer the whole gain.
    depths = torch.linspace(1, 0, len(streams)).flip(0) ** 3
    gains = OUTPUT_GAIN * depths / depths.sum()
    for attention, stream, gain in zip(cross_attentions(model.decoder).values(), streams, gains, strict=True):
        norm, after_attention = attention.norm, not family_of(model.decoder).pre_norm
        if after_attention:
            # This LayerNorm lies on the stream itself, and should hand it on as the next layer knows it.
            norm.weight.fill_(stream.std(1).mean().item())
            norm.bias.fill_(stream.mean().item())
        # Frozen cross-attention stays silent.
        if norm.weight.requires_grad:
            directions = _install_query(attention, None if after_attention else norm, stream, wanted, heads)
            _write(attention.key, lexicon.standardised(directions @ translation).after(unproject), heads)
            _write(attention.value, values)
            _write(attention.output, Affine(torch.eye(width) * gain * stream.std(), torch.zeros(width)))


def _install_projection(model: EncoderDecoderModel, lexicon: Regression, translation: torch.Tensor) -> Affine:
    """Set the layer between stacks of unequal width, and return the map from its outputs back to encoder states."""
    decoder_width, encoder_width = translation.shape
    if decoder_width == encoder_width:
        return Affine(torch.eye(encoder_width), torch.zeros(encoder_width))
    # A wider decoder gets the encoder's states undistorted, with the word order that the regression discards.
    kept = torch.linalg.qr(torch.randn_like(translation)).Q if decoder_width > encoder_width else translation
    projection = lexicon.standardised(kept, PROJECTED_DEVIATION)
    _write(Affine.of(model.enc_to_dec_proj), projection)
    return Affine(torch.linalg.pinv(projection.weight), lexicon.mean)


def _install_query(
    attention: Attention, norm: nn.LayerNorm | None, stream: torch.Tensor, wanted: torch.Tensor, heads: int
) -> torch.Tensor:
    """The query guesses the next token's vector, so it matches the key of a source token that could supply it.

    Every head starts with the same query, on the directions returned, so that together they fetch one whole word.
    """
    seen = functional.layer_norm(stream, stream.shape[1:]) if norm else stream
    # A few of GPT-2's dimensions dwarf the rest, so each is standardised.
    scale = 1 / seen.std(0).clamp(1e-4)
    shift = -seen.mean(0) * scale
    regression = Regression([(seen * scale + shift, wanted)])
    guess = regression.solve(QUERY_PENALTY)
    directions = regression.main_directions(guess, len(guess) // heads)
    query = regression.standardised(directions @ guess, QUERY_DEVIATION)
    if norm:
        norm.weight.copy_(scale)
        norm.bias.copy_(shift)
    else:
        query = Affine(query.weight * scale, query.bias + query.weight @ shift)
    _write(attention.query, query, heads)
    return directions


def _write(projection: Affine, linear: Affine, copies: int = 1) -> None:
    projection.weight.copy_(linear.weight.repeat(copies, 1))
    projection.bias.copy_(linear.bias.repeat(copies))
