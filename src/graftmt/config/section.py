"""The base of every config section, and validation errors in the user's terms."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from graftmt.errors import UserError, nearest

Auto = Literal["auto"]
"""A value that is chosen at the start of a run, from its length and the device."""


class Section(BaseModel):
    """A group of settings. Each field's docstring is its line of help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


SectionT = TypeVar("SectionT", bound=Section)


def validate(schema: type[SectionT], args: Mapping[str, Any]) -> SectionT:
    try:
        return schema.model_validate(args)
    except ValidationError as error:
        raise UserError("\n".join(_describe(schema, args, error.errors()))) from None


def valid_keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    """Every dotted key under a section, through unions and lists."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from valid_keys(field.annotation, f"{prefix}{name}.")
    for argument in get_args(annotation):
        yield from valid_keys(argument, prefix)


def unknown_key(key: str, valid: list[str]) -> str:
    # The right name under the wrong section is a likelier slip than a similar name under the right one.
    name = key.rpartition(".")[2]
    same_name = [candidate for candidate in valid if candidate.rpartition(".")[2] == name and candidate != key]
    return f"Unknown setting {key}. Did you mean {nearest(key, same_name or valid)}?"


def _describe(schema: type[Section], args: Mapping[str, Any], errors: list[ErrorDetails]) -> Iterator[str]:
    by_key: dict[str, list[ErrorDetails]] = {}
    for error in errors:
        by_key.setdefault(_typed_key(args, error), []).append(error)
    for key, faults in by_key.items():
        # A union reports once for each of its members; the deepest report is the one that fits what was typed.
        if any(other.startswith(f"{key}.") for other in by_key):
            continue
        if any(fault["type"] == "extra_forbidden" for fault in faults):
            yield unknown_key(key, list(valid_keys(schema)))
        elif own := [fault for fault in faults if fault["type"] == "value_error"]:
            message = own[0]["msg"].removeprefix("Value error, ")
            yield f"{key}: {message}" if key else message
        elif faults[0]["type"] == "missing":
            yield f"{key} must be set."
        else:
            expected = dict.fromkeys(
                fault["msg"].removeprefix("Input should be ").split(", unable")[0] for fault in faults
            )
            yield f"{key} is {faults[0]['input']!r}, but should be {' or '.join(expected)}."


def _typed_key(args: Any, error: ErrorDetails) -> str:
    """An error's location without pydantic's names for union members."""
    parts = []
    for part in error["loc"]:
        if isinstance(args, Mapping) and part in args:
            parts.append(str(part))
            args = args[part]
        elif isinstance(args, list) and isinstance(part, int):
            args = args[part]
    if error["type"] == "missing":
        parts.append(str(error["loc"][-1]))
    return ".".join(parts)
