"""The model to train: an encoder grafted onto a decoder, an earlier run, or a pretrained seq2seq model."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedConfig,
    PreTrainedModel,
)

from graftmt.config import Config, ModelConfig
from graftmt.config.model import RANDOM
from graftmt.errors import UserError
from graftmt.families import GRAFT, check_family, family_of, grafted_weights, stacks_of
from graftmt.languages import STACK_OF
from graftmt.model.embeddings import change_vocabulary
from graftmt.model.weights import load_weights, names_of, quietly, seq2seq_class, set_special_ids
from graftmt.store.files import read_json
from graftmt.store.hub import SOURCE_FOLDER, has_tokenizer, model_folder, tokenizer_folder
from graftmt.store.runs import find_checkpoint
from graftmt.tokenization.pair import Tokenizers, read_record
from graftmt.tokenization.reading import read_side
from graftmt.tokenization.side import Side

logger = logging.getLogger(__name__)

# GELU is all but a straight line from here up.
_PAST_THE_BEND = 3.0
_LOGIT_DEVIATION = 2.0


@dataclass
class Assembled:
    model: PreTrainedModel
    needs_bridge: bool
    new_parameters: set[str] = field(default_factory=set)
    """The names of parameters that were never pretrained."""
    new_source_rows: list[int] = field(default_factory=list)
    """The ids whose embeddings were never pretrained."""
    new_target_rows: list[int] = field(default_factory=list)


def check_model(model: ModelConfig) -> None:
    """Refuse an unsupported architecture from its config alone, before data is prepared or weights are fetched."""
    for role in ["checkpoint"] if model.checkpoint else STACK_OF.values():
        name, key = getattr(model, role), f"model.{role}"
        if not name or (role, name) == ("decoder", RANDOM):
            continue
        folder = find_checkpoint(name, key, weights=False) if model.checkpoint else tokenizer_folder(name, key)
        found = read_json(folder / "config.json")
        is_graft = model.checkpoint and found.get("model_type") == GRAFT
        for part, config in (
            {stack: found[stack] for stack in STACK_OF.values()} if is_graft else {role: found}
        ).items():
            check_family(config.get("model_type"), part, name)
        if model.trust_remote_code and "auto_map" in found and not is_graft:
            raise UserError(
                f"{key}: {name} ships code for its architecture, but checkpoints must load without any. Without "
                f"model.trust_remote_code it is loaded as a standard {found['model_type']} model, if its weights fit."
            )


def config_of(name: str, role: str) -> PreTrainedConfig:
    """The config of the model that `model.<role>` names, without its weights."""
    key = f"model.{role}"
    folder = find_checkpoint(name, key, weights=False) if role == "checkpoint" else tokenizer_folder(name, key)
    with quietly():
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def build_model(config: Config, tokenizers: Tokenizers, compact: bool = False) -> Assembled:
    """With `compact`, a new graft's decoder keeps its layers' matrices in bf16, if they were published so."""
    check_model(settings := config.model)
    assembled = (
        _from_checkpoint(settings, tokenizers) if settings.checkpoint else _of_new_graft(settings, tokenizers, compact)
    )
    model = assembled.model
    for side, role in STACK_OF.items():
        stack = stacks_of(model)[role]
        _check_ids_fit(getattr(tokenizers, f"{side}_side"), stack, side, role)
        # DDP fails on a weight that gets no gradient.
        for weight in family_of(stack).untrained(stack):
            weight.requires_grad_(False)
    set_special_ids(model, tokenizers)
    # A layer that is skipped at random gets no gradient either.
    for module in model.modules():
        if hasattr(module, "layerdrop"):
            module.layerdrop = 0.0
    assembled.new_parameters &= {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    model.train()
    return assembled


def _of_new_graft(settings: ModelConfig, tokenizers: Tokenizers, compact: bool) -> Assembled:
    encoder, _, source_rows = _load_stack("source", settings, tokenizers.source_side)
    if settings.decoder == RANDOM:
        decoder = _random_decoder(settings, tokenizers)
        missing, target_rows = set(decoder.state_dict()), list(range(tokenizers.target_side.size))
    else:
        decoder, missing, target_rows = _load_stack("target", settings, tokenizers.target_side, compact)
        _pass_through_missing_head(decoder, missing)
    new = {f"decoder.{name}" for name in missing} | {"enc_to_dec_proj.weight", "enc_to_dec_proj.bias"}
    with quietly():
        model = family_of(decoder).graft_class()(encoder=encoder, decoder=decoder)
    return Assembled(model, True, new, source_rows, target_rows)


def _load_stack(
    side: str, settings: ModelConfig, tokenizer: Side, compact: bool = False
) -> tuple[PreTrainedModel, set[str], list[int]]:
    stack, is_decoder = STACK_OF[side], side == "target"
    name = getattr(settings, stack)
    folder = model_folder(name, f"model.{stack}")
    with quietly():
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if is_decoder or getattr(config, "is_decoder", False):
        config.update({"is_decoder": is_decoder, "add_cross_attention": is_decoder})
    # The pad id's row gets no gradient, and some configs give another id than their tokenizer pads with.
    pad_id = tokenizer.role_id("pad_token") or 0
    if not family_of(config.to_dict()).positions_follow_pad and pad_id < config.vocab_size:
        config.pad_token_id = pad_id
    kept = min(settings.decoder_layers or config.num_hidden_layers, config.num_hidden_layers)
    kind = family_of(config.to_dict()).as_decoder(config, kept) if is_decoder else AutoModel
    model, missing = load_weights(
        kind, folder, name, _added, compact=compact and config.dtype == torch.bfloat16, config=config
    )
    # Weights with no tokenizer beside them were trained with the one that is named.
    if not (getattr(settings, f"{side}_tokenizer") and has_tokenizer(folder)):
        return model, missing, []
    own = read_side(folder, f"model.{stack}", is_decoder, settings.trust_remote_code)
    model, new_rows = change_vocabulary(model, own, tokenizer)
    return model, missing, new_rows


def _added(stack: PreTrainedModel) -> set[torch.nn.Parameter]:
    """The weights that making it a decoder adds: cross-attention, and a head if it came without one."""
    return grafted_weights(stack) | (set(stack.parameters()) - set(stack.base_model.parameters()))


def _random_decoder(settings: ModelConfig, tokenizers: Tokenizers) -> PreTrainedModel:
    size = settings.random_decoder
    config = GPT2Config(
        vocab_size=tokenizers.target_side.size,
        n_positions=max(1024, tokenizers.max_target_tokens),
        n_embd=size.width,
        n_layer=size.layers,
        n_head=size.heads,
        add_cross_attention=True,
        bos_token_id=tokenizers.start_id,
        eos_token_id=tokenizers.eos_id,
        pad_token_id=tokenizers.pad_id,
    )
    return GPT2LMHeadModel(config)


@torch.no_grad()
def _pass_through_missing_head(decoder: PreTrainedModel, missing: set[str]) -> None:
    """Sentence encoders ship no language-model head, and a random one would scramble the tied embeddings."""
    head = family_of(decoder).head(decoder)
    if head and names_of(decoder, [head.dense.weight]) <= missing:
        torch.nn.init.eye_(head.dense.weight)
        # The LayerNorm that follows removes this offset again.
        head.dense.bias.fill_(_PAST_THE_BEND)
        # Embeddings that never served as an output layer can be too short to give any token a high probability.
        head.norm.weight.fill_(_LOGIT_DEVIATION / decoder.get_output_embeddings().weight.norm(dim=1).median())


def _from_checkpoint(settings: ModelConfig, tokenizers: Tokenizers) -> Assembled:
    name, random = settings.checkpoint or "", settings.weights == RANDOM
    if settings.encoder or settings.decoder:
        logger.info("Starting from model.checkpoint (%s), in place of model.encoder and model.decoder.", name)
    folder = find_checkpoint(name, "model.checkpoint", weights=not random)
    if random:
        with quietly():
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            is_graft = config.model_type == GRAFT
            model = (
                seq2seq_class(folder)(config)
                if is_graft
                else AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32, trust_remote_code=False)
            )
    else:
        model, _ = load_weights(seq2seq_class(folder), folder, name)
    replace_tokenizers = _replace_in_graft if model.config.model_type == GRAFT else _replace_in_seq2seq
    assembled = replace_tokenizers(model, folder, settings, tokenizers)
    if random:
        assembled.new_parameters = set(assembled.model.state_dict())
        assembled.new_source_rows = list(range(tokenizers.source_side.size))
        assembled.new_target_rows = list(range(tokenizers.target_side.size))
    return assembled


def _replace_in_graft(model: PreTrainedModel, folder: Path, settings: ModelConfig, tokenizers: Tokenizers) -> Assembled:
    # For a checkpoint from plain transformers, the settings name the tokenizers that it was trained with.
    if not read_record(folder) or not (settings.source_tokenizer or settings.target_tokenizer):
        return Assembled(model, needs_bridge=False)
    encoder, source_rows = change_vocabulary(
        model.encoder, Side.load(folder / SOURCE_FOLDER, ""), tokenizers.source_side
    )
    decoder, target_rows = change_vocabulary(model.decoder, Side.load(folder, ""), tokenizers.target_side)
    with quietly():
        changed = type(model)(encoder=encoder, decoder=decoder)
    if hasattr(model, "enc_to_dec_proj"):
        changed.enc_to_dec_proj = model.enc_to_dec_proj
    return Assembled(changed, False, set(), source_rows, target_rows)


def _replace_in_seq2seq(
    model: PreTrainedModel, folder: Path, settings: ModelConfig, tokenizers: Tokenizers
) -> Assembled:
    if not (settings.source_tokenizer or settings.target_tokenizer) or not has_tokenizer(folder):
        return Assembled(model, needs_bridge=False)
    if tokenizers.source_side.backend.get_vocab() != tokenizers.target_side.backend.get_vocab():
        raise UserError(
            f"{settings.checkpoint} has one vocabulary for both sides. Train a tokenizer on both languages, and set "
            "model.source_tokenizer and model.target_tokenizer to it."
        )
    own = read_side(folder, "model.checkpoint", target=True, trust_remote_code=settings.trust_remote_code)
    model, new_rows = change_vocabulary(model, own, tokenizers.target_side)
    return Assembled(model, False, set(), new_rows, new_rows)


def _check_ids_fit(tokenizer: Side, stack: PreTrainedModel, side: str, role: str) -> None:
    if tokenizer.size > (rows := stack.get_input_embeddings().num_embeddings):
        raise UserError(
            f"The {side} tokenizer {tokenizer.name} has ids up to {tokenizer.size - 1}, but the {role}'s embedding "
            f"table has {rows} rows. Use the tokenizer that the {role} was trained with. If this is it, with tokens "
            f"added, keep it beside the weights and also name it in model.{side}_tokenizer, which adds their rows."
        )
