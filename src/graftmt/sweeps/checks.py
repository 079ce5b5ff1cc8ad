"""Mistakes that would fail every trial are found before the first one starts."""

import argparse
import shutil
from collections.abc import Sequence

import optuna

from graftmt.config import Config, load_config
from graftmt.config.loading import parse_overrides, split_overrides
from graftmt.corpus.reader import check_corpora
from graftmt.errors import UserError
from graftmt.sweeps.file import SweepFile
from graftmt.sweeps.processes import search_path
from graftmt.sweeps.space import draw, leaves

_DRAWS = 50


def example_config(file: SweepFile, overrides: Sequence[str]) -> Config:
    """The config of some valid trial. One bad value fails only the trials that draw it, so several are tried."""
    _refuse_pinned(file, overrides)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    faults = []
    for _ in range(_DRAWS):
        try:
            return _checked_config([*file.command_for(draw(file.parameters, study.ask())), *overrides])
        except UserError as fault:
            faults.append(fault)
    raise faults[0]


def config_of(command: Sequence[str]) -> Config:
    """What a trial's command asks for. A wrapper script may add to it."""
    flags, settings = split_overrides(command)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    return load_config(parser.parse_known_args(flags)[0].config, settings)


def _refuse_pinned(file: SweepFile, overrides: Sequence[str]) -> None:
    given = parse_overrides(overrides)
    for name, parameter in leaves(file.parameters):
        section, _, key = name.partition(".")
        if parameter.kind != "constant" and key in (given.get(section) or {}):
            raise UserError(f"{name} is searched over, and also set on the command line. Remove one of the two.")


def _checked_config(command: list[str]) -> Config:
    if not shutil.which(command[0], path=search_path()):
        raise UserError(f"The sweep's command starts with {command[0]}, which is not a program. Correct `command`.")
    config = config_of(command)
    # A wrapper script may name the config, and so the data, by itself.
    if config.data.train:
        check_corpora(config.data)
    if config.train.trainer_keys:
        from graftmt.training.arguments import checked_trainer_keys

        checked_trainer_keys(config.train)
    return config
