"""Output embeddings that also say how the encoder sees each token, so that names and numbers come through.

GPT-2 embeds 1756 and 1862 almost alike, and no linear map from the encoder's states tells them apart. So each token's
output embedding gains a signature: the encoder's own state for it. A source token then matches its own signature,
or that of its translation, best. Signatures lie in the directions that the language model leaves all but unused.
"""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional
from transformers import EncoderDecoderModel

from graftmt.families import family_of
from graftmt.model.bridge.ridge import Regression
from graftmt.model.embeddings import average_rows
from graftmt.tokenization.pair import Tokenizers

WHITENING_FLOOR = 0.02
GUESS_PENALTY = 0.01


def has_room_for_signatures(model: EncoderDecoderModel) -> bool:
    """An output layer that trains learns its own, and a BERT decoder's head would distort them."""
    is_direct = family_of(model.decoder).head(model.decoder) is None
    return is_direct and not model.get_output_embeddings().weight.requires_grad


def untie_output_layer(model: EncoderDecoderModel) -> None:
    """The decoder goes on reading its pretrained embeddings."""
    head = model.get_output_embeddings()
    head.weight = nn.Parameter(head.weight.detach().clone(), requires_grad=False)
    model.decoder.config.tie_word_embeddings = False
    for part in (model, model.decoder):
        part.all_tied_weights_keys = part.get_expanded_tied_weights_keys(all_submodels=True)


def add_signatures(
    model: EncoderDecoderModel,
    tokenizers: Tokenizers,
    spellings: dict[int, str],
    readings: Sequence[tuple[torch.Tensor, torch.Tensor]],
    decoder_states: torch.Tensor,
) -> None:
    """`readings` are batches of encoder states with the decoder's token for each. `decoder_states` are its last."""
    embeddings = model.get_output_embeddings().weight
    states, ids = map(torch.cat, zip(*readings, strict=True))
    read, rows, counts = ids.unique(return_inverse=True, return_counts=True)
    means = torch.zeros(len(read), states.shape[1]).index_add_(0, rows, states) / counts[:, None]

    # The encoder has no time to read every token, so the others' states are guessed from its input embeddings.
    inputs = _input_embeddings(model, tokenizers, spellings, len(embeddings))
    guess = Regression([(inputs[read], means)])
    whitening = _whitening(means, min(states.shape[1], embeddings.shape[1] // 2))
    signatures = (inputs - guess.mean) @ (guess.solve(GUESS_PENALTY).T @ whitening)
    signatures[~inputs.any(1)] = 0
    signatures[read] = (means - means.mean(0)) @ whitening
    signatures = functional.normalize(signatures, dim=1)

    unused = torch.linalg.eigh(decoder_states.T @ decoder_states).eigenvectors[:, : signatures.shape[1]]
    pretrained = (embeddings[read] - embeddings.mean(0)).cpu()
    # Turned to agree with the embeddings as far as they can, so that each strengthens the other.
    left, _, right = torch.linalg.svd(signatures[read].T @ pretrained @ unused)
    length = family_of(model.decoder).signature_length * pretrained.norm(dim=1).mean()
    placement = length * left @ right @ unused.T
    embeddings.addmm_(signatures.to(embeddings.device), placement.to(embeddings.device))


def _input_embeddings(
    model: EncoderDecoderModel, tokenizers: Tokenizers, spellings: dict[int, str], count: int
) -> torch.Tensor:
    """For each of the decoder's tokens, the mean of the encoder's that spell it, or zeros."""
    source, target = tokenizers.source_side, tokenizers.target_side
    pieces: list[list[int]] = [[] for _ in range(count)]
    for id_, spelt in zip(spellings, source.encode(list(spellings.values()), framed=False), strict=True):
        # Encoded alone, the end of a word would be taken for the start of one.
        same = source.backend.token_to_id(target.token(id_))
        pieces[id_] = spelt if same is None else [same]
    return average_rows(model.encoder.get_input_embeddings().weight.cpu(), pieces, unspelt=0.0)


def _whitening(states: torch.Tensor, width: int) -> torch.Tensor:
    """Onto `width` directions of equal variance. What tells one number from another lies in the weak ones."""
    variances, directions = torch.linalg.eigh(states.T.cov(correction=0))
    return (directions / (variances + WHITENING_FLOOR * variances.mean() + 1e-8).sqrt())[:, -width:]
