"""All that graftmt knows about architectures, one module a family. Importing this loads no torch."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from graftmt.errors import UserError
from graftmt.families.base import Family
from graftmt.families.parts import Attention

GRAFT = "encoder-decoder"
# By the `model_type` of a config.
_REGISTRY = {
    "bert": "bert:Bert",
    "distilbert": "distilbert:DistilBert",
    "roberta": "roberta:Roberta",
    "xlm-roberta": "roberta:XlmRoberta",
    "electra": "electra:Electra",
    "deberta": "deberta:Deberta",
    "deberta-v2": "deberta:DebertaV2",
    "modernbert": "modernbert:ModernBert",
    "gpt2": "gpt2:Gpt2",
    "llama": "llama:Llama",
    "qwen2": "llama:Qwen2",
    "qwen3": "llama:Qwen3",
    "t5": "t5:T5",
    "mt5": "t5:MT5",
    "marian": "marian:Marian",
    "bart": "bart:Bart",
    "mbart": "bart:MBart",
    "pegasus": "bart:Pegasus",
    "m2m_100": "m2m100:M2M100",
    "nllb-moe": "m2m100:NllbMoe",
    GRAFT: "base:Graft",
}
FAMILIES: dict[str, Family] = {key: resolve_name(f"{__name__}.{place}")() for key, place in _REGISTRY.items()}


def family_of(model: Any) -> Family:
    """Of a model or a config.json. An unknown architecture gets the defaults, which are enough to translate."""
    model_type = model.get("model_type", "") if isinstance(model, dict) else model.config.model_type
    return FAMILIES.get(model_type) or Family()


def stacks_of(model: Any) -> dict[str, Any]:
    """The encoder and the decoder, of a graft or of a pretrained seq2seq model."""
    return {"encoder": model.base_model.encoder, "decoder": model.base_model.decoder}


def layers_of(stack: Any) -> Any:
    """An encoder's or a decoder's layers, lowest first."""
    return stack.base_model.get_submodule(family_of(stack).layers)


def cross_attentions(decoder: Any) -> dict[int, Attention]:
    """Those that grafting added, by their layer's number."""
    family, layers = family_of(decoder), enumerate(layers_of(decoder))
    return {index: family.cross_attention(layer) for index, layer in layers if family.grafted_modules(layer)}


def grafted_weights(stack: Any) -> set[Any]:
    modules = (module for layer in layers_of(stack) for module in family_of(stack).grafted_modules(layer))
    return {weight for module in modules for weight in module.parameters()}


def within_positions(tokens: int, stack: str, model_config: Mapping[str, Any]) -> int:
    """`tokens`, or as many as the encoder or the decoder has positions for."""
    config = model_config.get(stack, model_config)
    return min(tokens, family_of(config).position_limit(config) or tokens)


def check_family(model_type: str | None, role: str, name: str) -> None:
    """Refuse a model that cannot serve as `model.<role>`."""
    roles = family_of({"model_type": model_type}).roles
    if role in roles:
        return
    supported = [family.name for family in FAMILIES.values() if role in family.roles]
    supported += ["`random`"] * (role == "decoder")
    found = f"is a {model_type} model" if model_type else "has no config.json with a model_type"
    hint = f" This one can be model.{roles[0]}." if roles else ""
    raise UserError(f"model.{role}: {name} {found}. Supported here: {', '.join(supported)}.{hint}")
