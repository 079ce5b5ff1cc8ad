"""A sweep file, in W&B's format."""

import logging
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from graftmt.config.loading import find_config, read_yaml
from graftmt.config.section import Section, validate
from graftmt.errors import UserError
from graftmt.sweeps.space import Parameter, grid_size, leaves, nest
from graftmt.tracking.trials import goal_of

logger = logging.getLogger(__name__)

_MACROS = ("${env}", "${interpreter}", "${program}", "${args}")


class Metric(Section):
    name: str
    goal: Literal["minimize", "maximize"]
    """Unset, it is the way in which the metric gets better."""
    target: float | None = None
    """No trial starts once one has reached this."""

    @model_validator(mode="before")
    @classmethod
    def _default_goal(cls, metric: Any) -> Any:
        if isinstance(metric, dict) and (usual := goal_of(str(metric.get("name")))):
            if metric.get("goal") in ("minimize", "maximize") and metric["goal"] != usual:
                logger.warning(
                    "metric.goal is %s, so this sweep looks for the worst %s.", metric["goal"], metric["name"]
                )
            return {**metric, "goal": metric.get("goal") or usual}
        return metric

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.startswith(("eval/", "train/", "results/")):
            raise ValueError(f"no run logs {name}. Use eval/bleu, eval/chrf or eval/loss.")
        return name

    def rank(self, score: float) -> float:
        """A sort key that puts the best score first."""
        return -score if self.goal == "maximize" else score


class EarlyTerminate(Section):
    """Hyperband. An iteration is one logging of the metric, and 1 in `eta` trials passes each bracket."""

    type: Literal["hyperband"]
    min_iter: PositiveInt | None = None
    max_iter: PositiveInt | None = None
    s: PositiveInt | None = None
    eta: int = Field(default=3, ge=2)
    strict: bool = False
    """Judge a trial by its score at the bracket, rather than by its best so far."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (bool(self.min_iter), bool(self.max_iter), bool(self.s)) not in ((True, False, False), (False, True, True)):
            raise ValueError("set either min_iter, or max_iter and s.")
        return self

    @property
    def first_bracket(self) -> int:
        return self.min_iter or max(1, (self.max_iter or 0) // self.eta ** (self.s or 0))


class SweepFile(Section):
    name: str
    """Names the sweep's folder. Unset, it is the file's name."""
    description: str | None = None
    project: str | None = None
    entity: str | None = None
    program: str | None = None
    command: list[str] = Field(default=list(_MACROS), min_length=1)
    method: Literal["grid", "random", "bayes"]
    metric: Metric = Metric(name="eval/bleu", goal="maximize")
    parameters: dict[str, Parameter] = Field(min_length=1)
    early_terminate: EarlyTerminate | None = None
    run_cap: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        for word in self.command:
            if re.fullmatch(r"\$\{\w+\}", word) and word not in _MACROS:
                raise ValueError(f"command: `graftmt train` cannot take {word}. The macros are {', '.join(_MACROS)}.")
        if "${args}" not in self.command:
            raise ValueError("command has no ${args}, so every trial would be the same. Add it as the last line.")
        if "${program}" in self.command and not self.program:
            raise ValueError("program must be set.")
        for name, parameter in leaves(self.parameters):
            if self.method == "grid" and parameter.grid() is None:
                raise ValueError(f"parameters.{name}: a grid cannot cover {parameter.kind}. List its `values`.")
            if name == "train.output_dir" and parameter.kind != "constant":
                raise ValueError("parameters.train.output_dir: give it one `value`. Each trial gets a folder in it.")
        return self

    def trial_limit(self, count: int | None) -> int | None:
        size = grid_size(self.parameters) if self.method == "grid" else None
        return min(filter(None, (count, self.run_cap, size)), default=None)

    def command_for(self, values: Mapping[str, Any]) -> list[str]:
        """A trial's arguments, spelt as `wandb agent` spells them. No shell reads them."""
        macros = {
            "${env}": [],
            "${interpreter}": [sys.executable],
            "${program}": [str(self.program)],
            "${args}": [f"--{name}={value}" for name, value in nest(self.parameters, values).items()],
        }
        return [part for word in self.command for part in (macros[word] if word in macros else [_expand(word)])]


def load_sweep(name: str) -> SweepFile:
    """The sweep file at a path, or shipped under a name."""
    path = find_config(name)
    content = {"name": path.stem, **read_yaml(path)}
    try:
        return validate(SweepFile, content)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _expand(word: str) -> str:
    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"The sweep's command uses {match[0]}. Set the environment variable {match[1]}.")
        return os.environ[match[1]]

    return re.sub(r"\$\{envvar:(\w+)\}", variable, word)
