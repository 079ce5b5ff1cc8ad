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
from graftmt.families import CrossAttention, Projection, cross_attention_of, layers_of
from graftmt.model.bridge.ridge import LinearMap, Regression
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
        for layer, attention in zip(layers_of(decoder), cross_attention_of(decoder), strict=True):
            attention.output.weight.zero_()
            attention.output.bias.zero_()
            hooks.enter_context(_cross_norm(layer)[0].register_forward_hook(record_and_bypass))
        for bucket in length_buckets(np.zeros_like(lengths), lengths, BATCH_TOKENS):
            ids, real = padded([labels[row] for row in bucket], tokenizers.pad_id, decoder.device)
            inputs = functional.pad(ids[:, :-1], (1, 0), value=tokenizers.start_id)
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

    def from_source(linear: LinearMap) -> LinearMap:
        return LinearMap(linear.weight @ unproject.weight, linear.bias + linear.weight @ unproject.bias)

    values = from_source(lexicon.standardised(translation))
    # Counted from the top, so that a decoder of one layer gives that layer the whole gain.
    depths = torch.linspace(1, 0, len(streams)).flip(0) ** 3
    gains = OUTPUT_GAIN * depths / depths.sum()
    layers = zip(layers_of(model.decoder), cross_attention_of(model.decoder), streams, gains, strict=True)
    for layer, attention, stream, gain in layers:
        norm, after_attention = _cross_norm(layer)
        if after_attention:
            # This LayerNorm lies on the stream itself, and should hand it on as the next layer knows it.
            norm.weight.fill_(stream.std(1).mean().item())
            norm.bias.fill_(stream.mean().item())
        # Frozen cross-attention stays silent.
        if norm.weight.requires_grad:
            directions = _install_query(attention, None if after_attention else norm, stream, wanted, heads)
            _write(attention.key, from_source(lexicon.standardised(directions @ translation)), heads)
            _write(attention.value, values)
            _write(attention.output, LinearMap(torch.eye(width) * gain * stream.std(), torch.zeros(width)))


def _install_projection(model: EncoderDecoderModel, lexicon: Regression, translation: torch.Tensor) -> LinearMap:
    """Set the layer between halves of unequal width, and return the map from its outputs back to encoder states."""
    decoder_width, encoder_width = translation.shape
    if decoder_width == encoder_width:
        return LinearMap(torch.eye(encoder_width), torch.zeros(encoder_width))
    # A wider decoder gets the encoder's states undistorted, with the word order that the regression discards.
    kept = torch.linalg.qr(torch.randn_like(translation)).Q if decoder_width > encoder_width else translation
    projection = lexicon.standardised(kept, PROJECTED_DEVIATION)
    _write(Projection(model.enc_to_dec_proj.weight, model.enc_to_dec_proj.bias), projection)
    return LinearMap(torch.linalg.pinv(projection.weight), lexicon.mean)


def _install_query(
    attention: CrossAttention, norm: nn.LayerNorm | None, stream: torch.Tensor, wanted: torch.Tensor, heads: int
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
        query = LinearMap(query.weight * scale, query.bias + query.weight @ shift)
    _write(attention.query, query, heads)
    return directions


def _cross_norm(layer: nn.Module) -> tuple[nn.LayerNorm, bool]:
    """A layer's new LayerNorm, and whether it comes after the attention (BERT) or before it (GPT-2)."""
    norms = ((name, part) for name, part in layer.named_modules() if isinstance(part, nn.LayerNorm))
    return next((norm, name.startswith("crossattention.")) for name, norm in norms if "cross" in name)


def _write(projection: Projection, linear: LinearMap, copies: int = 1) -> None:
    projection.weight.copy_(linear.weight.repeat(copies, 1))
    projection.bias.copy_(linear.bias.repeat(copies))
