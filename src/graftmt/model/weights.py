"""Weights from a folder, in float32, with transformers' reports turned into ours."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForSeq2SeqLM,
    GenerationConfig,
    PreTrainedModel,
)
from transformers.utils import logging as transformers_logging

from graftmt.errors import UserError
from graftmt.families import GRAFT, family_of, grafted_weights, layers_of, stacks_of
from graftmt.model.partial import merge_updates, read_parts, take_updates
from graftmt.store.files import read_json
from graftmt.store.hub import has_weights, is_partial, public_name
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
    auto_class: Any,
    folder: Path,
    name: str,
    may_lack: Callable[[Any], Iterable[Any]] = lambda _: (),
    compact: bool = False,
    **settings: Any,
) -> tuple[PreTrainedModel, set[str]]:
    """A model, and the weights that its files lacked. `may_lack` gives those of a model that they need not hold."""
    if not has_weights(folder):
        raise UserError(f"{name} holds no weights: it needs model.safetensors or pytorch_model.bin.")
    try:
        with quietly():
            source, settings = (None, _with_both_parts(folder)) if is_partial(folder) else (folder, settings)
            updates = take_updates(settings.get("state_dict", {}))
            dtype = torch.bfloat16 if compact else torch.float32
            model, report = auto_class.from_pretrained(
                source, dtype=dtype, output_loading_info=True, **_NO_HUB_CODE, **settings
            )
    except (OSError, RuntimeError, ValueError, SafetensorError, UnpicklingError) as error:
        raise UserError(f"Cannot load the model in {name}: {str(error).splitlines()[0]}") from None
    merge_updates(model, updates)
    if compact:
        matrices = {weight for weight in layers_of(model).parameters() if weight.ndim == 2} - grafted_weights(model)
        for weight in set(model.parameters()) - matrices:
            weight.data = weight.data.float()
    stacks = stacks_of(model).values() if model.config.model_type == GRAFT else [model]
    # Sentence encoders come without a pooler, and nothing reads it.
    poolers = [stack.pooler for stack in stacks if getattr(stack, "pooler", None)]
    missing = set(report["missing_keys"]) - names_of(model, torch.nn.ModuleList(poolers).parameters())
    if lost := sorted(missing - names_of(model, may_lack(model))):
        raise UserError(
            f"{name} lacks {len(lost)} weights of a {model.config.model_type} model, such as {lost[0]}. "
            "It is damaged, or its architecture is defined by code of its own."
        )
    # Otherwise every checkpoint would record where this user's files are.
    model.config.name_or_path = public_name(name)
    for stack in stacks:
        stack.config.name_or_path = public_name(stack.config.name_or_path)
    vars(model.config).pop("auto_map", None)
    return model, missing


def _with_both_parts(checkpoint: Path) -> dict[str, Any]:
    config = AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
    return {
        "config": config,
        "generation_config": GenerationConfig.from_pretrained(checkpoint),
        "state_dict": read_parts(checkpoint),
    }


def seq2seq_class(folder: Path) -> Any:
    """Always one that is installed, and never the checkpoint's own code."""
    config = read_json(folder / "config.json")
    if config.get("model_type") == GRAFT:
        return family_of(config["decoder"]).graft_class()
    return (
        AutoModelForSeq2SeqLM
        if not is_partial(folder)
        else MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[CONFIG_MAPPING[config["model_type"]]]
    )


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
