"""Cross-attention that is solved for, by regression, before the first training step.

Attending to a source token should add the embedding of its translation to the decoder's residual stream, where the
tied output layer turns it into that word's logit. Only the initial weights differ from a plain `EncoderDecoderModel`.
"""

import logging
import random
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import islice

import numpy as np
import torch
from datasets import Dataset
from torch import nn
from torch.nn import functional
from transformers import EncoderDecoderModel, PreTrainedModel

from graftmt.corpus.buckets import length_buckets
from graftmt.model import bridge_examples as examples
from graftmt.model.families import CrossAttention, Projection, cross_attention_of, layers_of
from graftmt.model.ridge import LinearMap, fit_unit_map
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

# The encoder reads this share of the tokens that training will see, within bounds: a short run gets a short fit.
FIT_SHARE, MIN_FIT_TOKENS, MAX_FIT_TOKENS = 0.4, 10_000, 100_000
ALIGNED_SHARE, SENTENCE_SHARE, WORD_SHARE = 0.45, 0.15, 0.25
MAX_ALIGNED_PAIRS, MAX_ALIGNED_LINKS = 20_000, 3_000_000
QUERY_TOKENS = 1200
MAP_PENALTY, QUERY_PENALTY = 0.03, 0.3
QUERY_SCALE = 0.3
# What all layers together add, relative to each one's residual stream. It grows with the square of the depth, since
# the lower layers need the stream for the words so far.
OUTPUT_GAIN = 0.55


@torch.no_grad()
def fit_bridge(
    model: EncoderDecoderModel, tokenizers: Tokenizers, pairs: Dataset, run_tokens: float, seed: int
) -> None:
    """Set the cross-attention in place. `run_tokens` is how many tokens the whole run will train on."""
    rng = random.Random(seed)
    budget = int(np.clip(FIT_SHARE * run_tokens, MIN_FIT_TOKENS, MAX_FIT_TOKENS))
    sample = _sample(pairs, rng)
    embeddings = model.decoder.get_output_embeddings().weight.detach().cpu()
    vectors = functional.normalize(embeddings - embeddings.mean(0), dim=1)

    aligned = examples.aligned_lessons(sample["input_ids"], sample["labels"], tokenizers, vectors)
    targets = sample["target"]
    if readable := examples.can_read(tokenizers, targets[:500]):
        lessons = _first_tokens(aligned, ALIGNED_SHARE * budget)
        lessons += _first_tokens(examples.read_lessons(targets[::-1], tokenizers, vectors), SENTENCE_SHARE * budget)
        words = examples.word_lines(tokenizers, targets, int(WORD_SHARE * budget), rng)
        lessons += examples.read_lessons(words, tokenizers, vectors)
    else:
        lessons = _first_tokens(aligned, budget)

    was_training = model.training
    model.eval()
    lexicon = fit_unit_map(examples.encoder_examples(model.encoder, lessons, tokenizers.source_pad_id), MAP_PENALTY)
    _install(model, lexicon, *_residuals(model.decoder, sample["labels"], tokenizers), vectors)
    model.train(was_training)
    kinds = "aligned and directly read" if readable else "aligned"
    logger.info("Fitted the bridge to %s %s tokens.", f"{sum(len(lesson.positions) for lesson in lessons):,}", kinds)


def _sample(pairs: Dataset, rng: random.Random) -> dict[str, list]:
    """Random pairs, as many as word alignment can take in about a second."""
    rows = rng.sample(range(len(pairs)), min(len(pairs), MAX_ALIGNED_PAIRS))
    table = pairs.with_format("arrow")[rows]
    links = np.cumsum(table["source_length"].to_numpy().astype(np.int64) * table["target_length"].to_numpy())
    count = int(np.searchsorted(links, MAX_ALIGNED_LINKS)) + 1
    return table.slice(0, count).select(["input_ids", "labels", "target"]).to_pydict()


def _first_tokens(lessons: Iterable[examples.Lesson], tokens: float) -> list[examples.Lesson]:
    kept = []
    for lesson in lessons:
        kept.append(lesson)
        if (tokens := tokens - len(lesson.input_ids)) <= 0:
            break
    return kept


def _cross_norm(layer: nn.Module) -> tuple[nn.LayerNorm, bool]:
    """A layer's new LayerNorm, and whether it comes after the attention (BERT) or before it (GPT-2)."""
    name, norm = next(
        (name, part) for name, part in layer.named_modules() if "cross" in name and isinstance(part, nn.LayerNorm)
    )
    return norm, name.startswith("crossattention.")


def _residuals(
    decoder: PreTrainedModel, labels: Sequence[list[int]], tokenizers: Tokenizers
) -> tuple[list[torch.Tensor], torch.Tensor]:
    """The pretrained residual stream where each cross-attention joins it, and the token that comes next."""
    count = int(np.searchsorted(np.cumsum([len(ids) for ids in islice(labels, QUERY_TOKENS)]), QUERY_TOKENS)) + 1
    lengths = np.array([len(ids) for ids in labels[:count]])
    streams: dict[nn.Module, list[torch.Tensor]] = {}
    next_ids = []

    def bypass(norm: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        streams.setdefault(norm, []).append(inputs[0][:, 1:][real[:, 1:]].float().cpu())
        return inputs[0]

    with ExitStack() as hooks:
        for layer, attention in zip(layers_of(decoder), cross_attention_of(decoder), strict=True):
            attention.output.weight.zero_()
            attention.output.bias.zero_()
            hooks.enter_context(_cross_norm(layer)[0].register_forward_hook(bypass))
        for bucket in length_buckets(np.zeros_like(lengths), lengths, QUERY_TOKENS // 3):
            ids, real = examples.padded([labels[row] for row in bucket], tokenizers.pad_id, decoder.device)
            inputs = functional.pad(ids[:, :-1], (1, 0), value=tokenizers.start_id)
            nothing = torch.zeros(len(ids), 1, decoder.config.hidden_size, device=decoder.device)
            decoder.base_model(inputs, attention_mask=real.long(), encoder_hidden_states=nothing, use_cache=False)
            # The first position is left out: GPT-2 keeps a state there that is dozens of times the usual size.
            next_ids.append(ids[:, 1:][real[:, 1:]].cpu())
    return [torch.cat(parts) for parts in streams.values()], torch.cat(next_ids)


def _install(
    model: EncoderDecoderModel,
    lexicon: LinearMap,
    streams: list[torch.Tensor],
    next_ids: torch.Tensor,
    vectors: torch.Tensor,
) -> None:
    width = model.decoder.config.hidden_size
    identity = LinearMap(torch.eye(width), torch.zeros(width))
    if hasattr(model, "enc_to_dec_proj"):
        _write(Projection(model.enc_to_dec_proj.weight, model.enc_to_dec_proj.bias), lexicon)
        lexicon = identity

    # A decoder of one layer gives that layer the whole gain.
    depths = torch.linspace(1, 0, len(streams)).flip(0) ** 2
    gains = OUTPUT_GAIN * depths / depths.sum()
    layers = zip(layers_of(model.decoder), cross_attention_of(model.decoder), streams, gains, strict=True)
    for layer, attention, stream, gain in layers:
        _write(attention.key, lexicon)
        _write(attention.value, lexicon)
        _write(attention.output, identity, gain * stream.std())
        _install_query(layer, attention, stream, vectors[next_ids])


def _install_query(layer: nn.Module, attention: CrossAttention, stream: torch.Tensor, wanted: torch.Tensor) -> None:
    """The query guesses the next token's embedding, so it matches the key of a source token that could supply it."""
    norm, after_attention = _cross_norm(layer)
    seen = stream if after_attention else functional.layer_norm(stream, stream.shape[1:])
    # A few of GPT-2's dimensions dwarf the rest, so each is standardised.
    scale = 1 / seen.std(0).clamp(1e-4)
    shift = -seen.mean(0) * scale
    query = fit_unit_map([(seen * scale + shift, wanted)], QUERY_PENALTY)
    if after_attention:
        query = LinearMap(query.weight * scale, query.bias + (query.weight * shift).sum(1))
        # This LayerNorm lies on the residual stream itself, and should hand it on as the next layer knows it.
        norm.weight.fill_(stream.std(1).mean().item())
        norm.bias.fill_(stream.mean().item())
    else:
        norm.weight.copy_(scale)
        norm.bias.copy_(shift)
    _write(attention.query, query, QUERY_SCALE)


def _write(projection: Projection, linear: LinearMap, scale: float | torch.Tensor = 1.0) -> None:
    projection.weight.copy_(linear.weight * scale)
    projection.bias.copy_(linear.bias * scale)
