from contextlib import ExitStack

import pytest

from graftmt.config import load_config
from graftmt.training.hardware.devices import detect_hardware
from graftmt.training.inputs import prepare_inputs
from graftmt.training.planning.plan import plan_run
from graftmt.training.setup import trainer_for
from graftmt.training.state.clock import Clock
from tests.support.jobs import toy_arguments


@pytest.fixture
def make_trainer(tiny_parts, toy_csv, tmp_path):
    """The Trainer of a toy run, before its first step. Settings are those of `toy_arguments`."""
    from transformers import set_seed

    def make(**settings):
        config = load_config(None, toy_arguments(tiny_parts, toy_csv, tmp_path / "run", **settings))
        hardware = detect_hardware(config.train)
        tokenizers, corpus = prepare_inputs(config)
        set_seed(0)
        plan = plan_run(config, corpus, tokenizers, hardware)
        return trainers.enter_context(trainer_for(plan, Clock()))

    with ExitStack() as trainers:
        yield make
