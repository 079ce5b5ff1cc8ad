import itertools
import math
import re
import sys

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from graftmt.config import load_config
from graftmt.config.loading import find_config, read_yaml, to_yaml
from graftmt.errors import UserError
from graftmt.sweeps.checks import example_config
from graftmt.sweeps.file import load_sweep
from graftmt.sweeps.space import Parameter, grid_point


@pytest.fixture
def load(tmp_path):
    def sweep(**keys):
        defaults = {"program": "train.py", "method": "grid", "parameters": {"train.seed": {"values": [1, 2]}}}
        (tmp_path / "s.yaml").write_text(to_yaml(defaults | keys))
        return load_sweep(str(tmp_path / "s.yaml"))

    return sweep


@pytest.mark.parametrize(
    ("distribution", "keys", "low", "median", "high"),
    [
        (None, {"min": 1, "max": 5}, 1, 3, 5),
        (None, {"min": 0, "max": 1.0}, 0.1, 0.5, 0.9),
        (None, {"values": [7, 8, 9], "probabilities": [0.6, 0.0, 0.4]}, 7, 7, 9),
        ("q_uniform", {"min": 0, "max": 0.6, "q": 0.1}, 0.1, 0.3, 0.5),
        ("q_uniform", {"min": 0, "max": 64, "q": 8}, 8, 32, 56),
        ("log_uniform", {"min": -10, "max": 0}, math.exp(-9), math.exp(-5), math.exp(-1)),
        ("inv_log_uniform", {"min": 0, "max": 10}, math.exp(-1), math.exp(-5), math.exp(-9)),
        ("log_uniform_values", {"min": 1e-10, "max": 1}, 1e-9, 1e-5, 0.1),
        ("inv_log_uniform_values", {"min": 1e-10, "max": 1}, 1e-9, 1e-5, 0.1),
        ("q_log_uniform_values", {"min": 1, "max": 1024, "q": 2}, 2, 32, 512),
        ("q_log_uniform", {"min": 0, "max": 10}, 3, 148, 8103),
        ("normal", {"mu": 5, "sigma": 2}, 2.4369, 5.0, 7.5631),
        ("q_normal", {"mu": 5, "sigma": 2}, 2, 5, 8),
        ("log_normal", {}, 0.27761, 1.0, 3.6022),
        ("q_log_normal", {"q": 0.5}, 0.5, 1.0, 3.5),
    ],
)
def test_distributions(distribution, keys, low, median, high):
    parameter = Parameter(distribution=distribution, **keys)
    values = [parameter.quantile(share) for share in (0.1, 0.5, 0.9)]
    assert values == pytest.approx([low, median, high], rel=1e-4)
    assert {type(value) for value in values} == {type(median)}
    assert {type(parameter.quantile(share)) for share in (0, 1)} == {type(median)}


def test_a_grid_covers_every_combination_once(load):
    steps = {"distribution": "q_uniform", "min": 0.1, "max": 0.3, "q": 0.1}
    nested = {"parameters": {"b": {"min": 1, "max": 2}, "c": {"value": None}}}
    sweep = load(parameters={"a": {"values": [[1], "x"]}, "group": nested, "d": steps})

    points = [grid_point(sweep.parameters, index) for index in range(sweep.trial_limit(None))]
    assert list(points[0]) == ["a", "group.b", "group.c", "d"]
    assert [tuple(p.values()) for p in points] == list(itertools.product([[1], "x"], [1, 2], [None], [0.1, 0.2, 0.3]))


def test_the_command_is_the_agents_and_its_values_keep_their_types(load, monkeypatch):
    monkeypatch.setenv("BEAMS", "2")
    values = {"train.learning_rate": 1e-05, "model.freeze_embeddings": False, "model.dropout": None}
    nested = {"bridge_learning_rate": 2e-05, "restricted_softmax": True, "max_batch_tokens": None, "metrics": ["chrf"]}
    parameters = {name: {"value": value} for name, value in values.items()}
    parameters["train"] = {"parameters": {name: {"value": value} for name, value in nested.items()}}
    words = ["${env}", "${interpreter}", "${program}", "--generate.num_beams=${envvar:BEAMS}", "${args}"]
    sweep = load(command=words, parameters=parameters)
    command = sweep.command_for(grid_point(sweep.parameters, 0))

    sent = {"args": {name: {"value": value} for name, value in (values | {"train": nested}).items()}}
    assert command == [sys.executable, "train.py", "--generate.num_beams=2", *create_sweep_command_args(sent)["args"]]
    config = load_config(None, command[2:])
    assert (config.train.learning_rate, config.model.freeze_embeddings, config.model.dropout) == (1e-05, False, None)
    assert config.train.model_dump(include=set(nested)) == nested


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("maximize", "eval/bleu eval/news_chrf eval/rougeL results/scores/validation/bleu train/pairs_per_second"),
        ("minimize", "eval/loss eval/news_ter train/loss results/train_seconds"),
    ],
)
def test_the_goal_is_the_way_in_which_the_metric_gets_better(load, goal, names):
    assert {load(metric={"name": name}).metric.goal for name in names.split()} == {goal}
    assert load(metric={"name": "train/grad_norm", "goal": goal}).metric.goal == goal


@pytest.mark.parametrize("name", ["sweeps/bayes", "sweeps/grid"])
def test_shipped_sweeps_are_valid_and_read_the_same_as_plain_yaml(name):
    sweep = load_sweep(name)
    assert (sweep.metric.name, sweep.metric.goal) == ("eval/bleu", "maximize")
    assert example_config(sweep, []).train.output_dir == "runs/sweeps"
    assert yaml.safe_load(find_config(name).read_text()) == read_yaml(find_config(name))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "bayesian"}, "should be 'grid', 'random' or 'bayes'"),
        ({"run_cp": 3}, "Did you mean run_cap?"),
        ({"metric": {"name": "bleu"}}, "metric.name: no run logs bleu. Use eval/bleu"),
        ({"metric": {"name": "results/best_score"}}, "metric.goal must be set"),
        ({"early_terminate": {"type": "hyperband", "max_iter": 9}}, "either min_iter, or max_iter and s"),
        ({"command": ["python", "train.py"]}, "no ${args}"),
        ({"command": ["python", "${args_json}"]}, "cannot take ${args_json}"),
        ({"program": None}, "program must be set"),
        ({"parameters": {"a": {"min": 0.1, "max": 0.2}}}, "parameters.a: a grid cannot cover uniform"),
        ({"parameters": {"a": {"min": 3}}}, "parameters.a: set max"),
        ({"parameters": {"a": {"parameters": {"b": {"min": 3, "max": 1}}}}}, "a.parameters.b: min is above max"),
        ({"parameters": {"a": {"min": 1, "max": 9, "q": 2}}}, "q has no meaning for int_uniform"),
        ({"parameters": {"a": {"valeus": [1]}}}, "Unknown setting parameters.a.valeus. Did you mean parameters.values"),
        ({"parameters": {"a": {"values": [1, 2], "probabilities": [0.5, 0.6]}}}, "add up to 1"),
        ({"parameters": {"a": {"distribution": "log_uniform_values", "min": 0, "max": 1}}}, "a min above 0"),
        ({"parameters": {"a": {"distribution": "log_uniform", "min": 8, "max": 4096}}}, "use log_uniform_values"),
    ],
)
def test_mistakes_name_the_file_and_the_key(load, keys, message):
    with pytest.raises(UserError, match=rf"s\.yaml: .*{re.escape(message)}"):
        load(**keys)
