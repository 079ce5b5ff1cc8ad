"""Weights from a folder, in float32, with transformers' reports turned into ours."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.utils import logging as transformers_logging

from graftmt.errors import UserError
from graftmt.families import GRAFT, stacks_of
from graftmt.store.hub import has_weights
from graftmt.tokenization.pair import Tokenizers

_NO_HUB_CODE = {"trust_remote_code": False, "use_kernels": False}
"""On a GPU, transformers would otherwise download kernels and run them, or fail without a network."""


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars, and its table of missing weights: a new cross-attention is always missing."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


def load_weights(
    auto_class: Any, folder: Path, name: str, may_lack: Callable[[Any], Iterable[Any]] = lambda _: (), **settings: Any
) -> tuple[PreTrainedModel, set[str]]:
    """A model, and the weights that its files lacked. `may_lack` gives those of a model that they need not hold."""
    if not has_weights(folder):
        raise UserError(f"{name} holds no weights: it needs model.safetensors or pytorch_model.bin.")
    try:
        with quietly():
            model, report = auto_class.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **_NO_HUB_CODE, **settings
            )
    except (OSError, RuntimeError, ValueError, SafetensorError, UnpicklingError) as error:
        raise UserError(f"Cannot load the model in {name}: {str(error).splitlines()[0]}") from None
    stacks = stacks_of(model).values() if model.config.model_type == GRAFT else [model]
    # Sentence encoders come without a pooler, and nothing reads it.
    poolers = [stack.pooler for stack in stacks if getattr(stack, "pooler", None)]
    missing = set(report["missing_keys"]) - names_of(model, torch.nn.ModuleList(poolers).parameters())
    if lost := sorted(missing - names_of(model, may_lack(model))):
        raise UserError(
            f"{name} lacks {len(lost)} weights of a {model.config.model_type} model, such as {lost[0]}. "
            "It is damaged, or its architecture is defined by code of its own."
        )
    # Otherwise every checkpoint would record where this user's cache is.
    model.config.name_or_path = name
    vars(model.config).pop("auto_map", None)
    return model, missing


def names_of(model: PreTrainedModel, weights: Iterable[torch.Tensor]) -> set[str]:
    """A tied weight has several."""
    wanted = set(weights)
    return {name for name, weight in model.named_parameters(remove_duplicate=False) if weight in wanted}


def set_special_ids(model: PreTrainedModel, tokenizers: Tokenizers) -> None:
    """Write the ids wherever training and stock `generate` look for them."""
    ids = {
        "decoder_start_token_id": tokenizers.start_id,
        "eos_token_id": tokenizers.eos_id,
        "pad_token_id": tokenizers.pad_id,
    }
    if model.config.model_type == GRAFT:
        ids["bos_token_id"] = tokenizers.start_id
        model.config.decoder.update({"bos_token_id": tokenizers.start_id, "eos_token_id": tokenizers.eos_id})
    model.config.update(ids)
    generation = model.generation_config
    for key, id_ in ids.items():
        setattr(generation, key, id_)
    generation.forced_bos_token_id = tokenizers.forced_bos_id
    if generation.forced_eos_token_id is not None:
        generation.forced_eos_token_id = tokenizers.eos_id
    # With this flag set, loading may rebuild the generation settings from the model's config.
    generation._from_model_config = False
