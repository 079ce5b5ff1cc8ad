"""The `parameters` of a sweep file, and the values that they take."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import NormalDist
from typing import Any, Literal, Self

from optuna import Trial
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, TypeAdapter, field_validator, model_validator

from graftmt.config.section import Section

Distribution = Literal[
    "constant",
    "categorical",
    "int_uniform",
    "uniform",
    "q_uniform",
    "log_uniform",
    "q_log_uniform",
    "log_uniform_values",
    "q_log_uniform_values",
    "inv_log_uniform",
    "inv_log_uniform_values",
    "normal",
    "q_normal",
    "log_normal",
    "q_log_normal",
]
_LARGEST_EXPONENT = 100


class Parameter(Section):
    """One setting's range, as W&B defines it, or a group of them under `parameters`."""

    distribution: Distribution | None = None
    value: Any = None
    values: list[Any] = Field(default_factory=list, min_length=1)
    probabilities: list[NonNegativeFloat] = Field(default_factory=list)
    min: int | float = 0
    max: int | float = 0
    q: PositiveInt | PositiveFloat = 1
    mu: float = 0
    sigma: PositiveFloat = 1
    parameters: dict[str, Any] = Field(default_factory=dict, min_length=1)

    @field_validator("parameters")
    @classmethod
    def _read_group(cls, parameters: dict[str, Any]) -> dict[str, "Parameter"]:
        # Not in the annotation: a section that held itself would have endless keys to suggest for a misspelt one.
        return TypeAdapter(dict[str, Parameter]).validate_python(parameters)

    @property
    def kind(self) -> str:
        if self.distribution:
            return self.distribution
        for key, kind in {"parameters": "group", "values": "categorical", "value": "constant"}.items():
            if key in self.model_fields_set:
                return kind
        return "int_uniform" if isinstance(self.min, int) and isinstance(self.max, int) else "uniform"

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind, given = self.kind, self.model_fields_set - {"distribution"}
        lists = {"group": {"parameters"}, "constant": {"value"}, "categorical": {"values"}}
        needed = lists.get(kind, set() if kind.endswith("normal") else {"min", "max"})
        optional = {"probabilities": kind == "categorical", "q": kind.startswith("q_")}
        optional |= dict.fromkeys(("mu", "sigma"), kind.endswith("normal"))
        if missing := needed - given:
            raise ValueError(f"set {' and '.join(sorted(missing))}{'' if self.distribution else ', or values'}.")
        if unused := [key for key in sorted(given - needed) if not optional.get(key)]:
            raise ValueError(f"{unused[0]} has no meaning for {kind}. Remove it, or set another distribution.")
        if self.min > self.max:
            raise ValueError("min is above max.")
        if kind == "int_uniform" and (self.min % 1 or self.max % 1):
            raise ValueError("int_uniform needs a whole min and max.")
        if kind.endswith("_values") and self.min <= 0:
            raise ValueError(f"{kind} needs a min above 0.")
        if kind.endswith("log_uniform") and max(-self.min, self.max) > _LARGEST_EXPONENT:
            raise ValueError(f"{kind} takes logarithms as min and max. For plain bounds, use {kind}_values.")
        if "probabilities" in given and not (
            len(self.probabilities) == len(self.values) and math.isclose(sum(self.probabilities), 1, abs_tol=1e-6)
        ):
            raise ValueError("probabilities should hold one number for each value, and add up to 1.")
        return self

    def quantile(self, share: float) -> Any:
        """The value that `share` of all draws fall below. Samplers search over shares, so any distribution suits."""
        kind = self.kind
        share = min(max(share, 1e-9), 1 - 1e-9)
        if kind == "categorical":
            return self.values[bisect_right(list(accumulate(self.probabilities))[:-1], share)]
        if kind == "int_uniform":
            return int(self.min + math.floor(share * (self.max - self.min + 1)))
        if kind.endswith("normal"):
            value = NormalDist(self.mu, self.sigma).inv_cdf(share)
        elif kind.endswith("_values"):
            value = math.log(self.min) + share * math.log(self.max / self.min)
        else:
            value = self.min + share * (self.max - self.min)
        if "log_" in kind:
            value = math.exp(-value if kind == "inv_log_uniform" else value)
        return self._multiple(round(value / self.q)) if kind.startswith("q_") else value

    def grid(self) -> Sequence[Any] | None:
        """Every value, or None for a continuous range."""
        if self.kind == "q_uniform":
            return [self._multiple(n) for n in range(round(self.min / self.q), round(self.max / self.q) + 1)]
        whole_numbers = range(int(self.min), int(self.max) + 1)
        return {"constant": [self.value], "categorical": self.values, "int_uniform": whole_numbers}.get(self.kind)

    def suggest(self, name: str, trial: Trial) -> Any:
        if self.kind == "constant":
            return self.value
        if self.kind == "categorical" and not self.probabilities:
            # Optuna stores scalars alone, and a value may be a list.
            return self.values[trial.suggest_categorical(name, range(len(self.values)))]
        return self.quantile(trial.suggest_float(name, 0, 1))

    def _multiple(self, count: int) -> int | float:
        # 3 * 0.1 should read 0.3.
        return count * self.q if isinstance(self.q, int) else float(f"{count * self.q:.12g}")


def leaves(parameters: Mapping[str, Parameter], prefix: str = "") -> Iterator[tuple[str, Parameter]]:
    """Each parameter that takes a value, under its dotted name."""
    for name, parameter in parameters.items():
        if parameter.parameters:
            yield from leaves(parameter.parameters, f"{prefix}{name}.")
        else:
            yield prefix + name, parameter


def nest(parameters: Mapping[str, Parameter], values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted name, grouped as the file groups them, which is how `wandb agent` passes them."""
    return {
        name: nest(parameter.parameters, values, f"{prefix}{name}.") if parameter.parameters else values[prefix + name]
        for name, parameter in parameters.items()
    }


def draw(parameters: Mapping[str, Parameter], trial: Trial) -> dict[str, Any]:
    """The sampler's values, by dotted name. A trial that is asked again gives the same ones."""
    return {name: parameter.suggest(name, trial) for name, parameter in leaves(parameters)}


def grid_size(parameters: Mapping[str, Parameter]) -> int:
    return math.prod(len(parameter.grid() or ()) for _, parameter in leaves(parameters))


def grid_point(parameters: Mapping[str, Parameter], index: int) -> dict[str, Any]:
    """The grid's points in order, with the last parameter changing fastest."""
    point: dict[str, Any] = {}
    for name, parameter in reversed(list(leaves(parameters))):
        values = parameter.grid() or ()
        index, position = divmod(index, len(values))
        point = {name: values[position], **point}
    return point
