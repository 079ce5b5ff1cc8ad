"""The mean of several checkpoints' weights."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model, save_checkpoint
from graftmt.store.runs import run_folder_of
from graftmt.tokenization.loading import checkpoint_tokenizers
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

# Parts of config keys that say nothing about what the weights mean.
_INCIDENTAL = ("drop", "_name_or_path", "transformers_version", "dtype", "use_cache")


@torch.no_grad()
def average_checkpoints(checkpoints: Sequence[Path], output: Path, config: Config | None = None) -> None:
    """Holds two models at a time. Generation settings and length limits come from the first checkpoint."""
    first, *others = checkpoints
    tokenizers = checkpoint_tokenizers(first, config)
    for other in others:
        _refuse_differences(
            first, other, _text_settings(tokenizers), _text_settings(checkpoint_tokenizers(other, config))
        )
    if len({run.resolve() for run in map(run_folder_of, checkpoints) if run}) > 1:
        logger.warning("These come from different runs. Their mean is useful only if they began from the same weights.")

    model = load_model(first, tokenizers)
    means = _weights(model, first)
    for count, other in enumerate(others, start=2):
        addend = load_model(other, tokenizers)
        weights = _weights(addend, other)
        _refuse_differences(first, other, _structure(model, means), _structure(addend, weights))
        for name, mean in means.items():
            # Frozen weights stay exactly as they are, also a bias of minus infinity that bars a token.
            if not torch.equal(mean, weights[name]):
                mean.lerp_(weights[name], 1 / count)
        del addend, weights
    save_checkpoint(model, tokenizers, output)


def _weights(model: PreTrainedModel, checkpoint: Path) -> dict[str, torch.Tensor]:
    """Every saved floating-point tensor, with tied ones once."""
    saved = model.state_dict().keys()
    tensors = [*model.named_parameters(), *model.named_buffers()]
    weights = {name: tensor for name, tensor in tensors if name in saved and tensor.is_floating_point()}
    if any(tensor.isnan().any() for tensor in weights.values()):
        raise UserError(f"{checkpoint} has weights that are not numbers, so its run diverged. Leave it out.")
    return weights


def _text_settings(tokenizers: Tokenizers) -> dict[str, Any]:
    return {
        "the source language": tokenizers.source_lang,
        "the target language": tokenizers.target_lang,
        "the task prefix": tokenizers.prefix,
        "the source vocabulary": _Vocabulary(tokenizers.source_side.backend.get_vocab()),
        "the target vocabulary": _Vocabulary(tokenizers.target_side.backend.get_vocab()),
    }


class _Vocabulary(dict[str, int]):
    def __repr__(self) -> str:
        return f"{len(self):,} tokens"


def _structure(model: PreTrainedModel, weights: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    shapes = {f"the shape of {name}": tuple(tensor.shape) for name, tensor in weights.items()}
    return dict(_flat_config(model.config.to_dict())) | shapes


def _flat_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flat_config(value, f"{prefix}{key}.")
        elif not any(part in str(key) for part in _INCIDENTAL):
            yield f"{prefix}{key}", value


def _refuse_differences(first: Path, other: Path, expected: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    for key in {**expected, **found}:
        if expected.get(key) != found.get(key):
            raise UserError(
                f"{first} and {other} differ in {key} ({expected.get(key)!r} and {found.get(key)!r}). "
                "Only checkpoints of one model can be averaged."
            )
