"""Normalisers, pre-tokenizers and decoders, from their names in YAML."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import Regex, decoders, normalizers, pre_tokenizers

from graftmt.errors import UserError, nearest

Step = str | Mapping[str, Any]

_KINDS = {
    "normalizers": (normalizers, normalizers.Normalizer),
    "pre_tokenizer": (pre_tokenizers, pre_tokenizers.PreTokenizer),
    "decoder": (decoders, decoders.Decoder),
}


def build_steps(key: str, steps: Sequence[Step]) -> Any:
    """The component for the setting `tokenizer.KEY`, or None when it has no steps."""
    built = [_build(key, step) for step in steps]
    return _KINDS[key][0].Sequence(built) if len(built) > 1 else built[0] if built else None


def step_name(step: Step) -> str:
    return step if isinstance(step, str) else str(step.get("type", ""))


def _build(key: str, step: Step) -> Any:
    module, base = _KINDS[key]
    known = {name: kind for name, kind in vars(module).items() if inspect.isclass(kind) and base in kind.__bases__}
    del known["Sequence"]
    name = step_name(step)
    if not name:
        raise UserError(
            f"tokenizer.{key}: {step} has no `type`. Write, say, {{type: Digits, individual_digits: true}}."
        )
    if name not in known:
        raise UserError(f"tokenizer.{key}: no step is named {name}. Did you mean {nearest(name, known)}?")
    arguments = {} if isinstance(step, str) else {option: value for option, value in step.items() if option != "type"}
    try:
        if isinstance(pattern := arguments.get("pattern"), Mapping) and pattern.keys() == {"regex"}:
            arguments["pattern"] = Regex(pattern["regex"])
        if name == "ByteLevel":
            # Alone among the steps, it accepts any argument and ignores it.
            inspect.signature(known[name]).bind_partial(**arguments)
        return known[name](**arguments)
    except Exception as error:  # The library raises bare Exceptions, as for a faulty regex.
        raise UserError(f"tokenizer.{key}: {name} does not work with these arguments: {error}") from None
