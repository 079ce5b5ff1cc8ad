"""`train.minutes`. The clock is a stand-in that each step moves on, so nothing here depends on the machine's speed."""

import shutil
import signal
from functools import partial
from types import SimpleNamespace

import pytest
from transformers import TrainerCallback

from graftmt.training import starting
from graftmt.training.state import clock
from tests.support.jobs import At, Job, assert_same_weights, logged, read, saved_steps, send, train_here

TIMED = {"max_steps": None, "eval_steps": None, "save_steps": 10, "minutes": 1, "logging_steps": 1, "eval_samples": 2}


class Ticking(TrainerCallback):
    """A step takes `seconds`, and from step `slower_from` twice that. Nothing else takes any time."""

    def __init__(self, seconds, slower_from=10**9):
        self.now, self.seconds, self.slower_from = 0.0, seconds, slower_from

    def on_optimizer_step(self, args, state, control, **_):
        self.now += self.seconds * (1 + (state.global_step >= self.slower_from))


@pytest.fixture
def train_timed(toy_command, monkeypatch):
    def train(ticking, *callbacks, speed=1000, **settings):
        monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: ticking.now))
        monkeypatch.setattr(starting, "estimate_speed", lambda *_: speed)
        return train_here(toy_command(**TIMED | settings), ticking, *callbacks)

    return train


@pytest.mark.parametrize(("speed", "slower_from"), [(150, 10**9), (20_000, 10**9), (1000, 20)])
def test_a_run_fills_its_budget_and_its_rate_decays_in_time(train_timed, run_folder, speed, slower_from):
    """Whether the first estimate was far too low or far too high, and if the machine slows down."""
    assert train_timed(Ticking(1, slower_from), speed=speed) == 0
    results = read(run_folder)
    assert 54 <= results["command_seconds"] <= 60
    assert results["steps"] == read(run_folder, "run.json")["schedule"][-1][1]
    rates = list(logged(run_folder, "learning_rate").values())
    peak = rates.index(max(rates))
    assert peak < len(rates) / 4 and max(rates) == pytest.approx(3e-3, rel=0.2)
    assert rates[peak:] == sorted(rates[peak:], reverse=True) and 0 < rates[-1] < max(rates) / 10


@pytest.mark.parametrize("speed", [150, 20_000])
def test_revisions_neither_add_nor_lose_an_evaluation(train_timed, run_folder, speed):
    assert train_timed(Ticking(1, slower_from=20), speed=speed, eval_steps=0.25, early_stopping_patience=100) == 0
    steps = list(logged(run_folder, "eval_loss"))
    assert len(steps) == 4 and steps[-1] == read(run_folder)["steps"]


def test_a_resumed_run_follows_the_recorded_plan_at_any_speed(train_timed, run_folder, tmp_path):
    unbroken = tmp_path / "unbroken"
    assert train_timed(Ticking(1, slower_from=20), output_dir=unbroken, save_total_limit=100) == 0
    assert len(read(unbroken, "run.json")["schedule"]) > 2

    shutil.copytree(unbroken, run_folder, ignore=shutil.ignore_patterns("checkpoint-*", "final", "results.json"))
    stopped = tmp_path / "stopped"
    assert train_timed(Ticking(1), At(10, partial(send, signal.SIGTERM)), output_dir=stopped) == 143
    shutil.copytree(stopped / "checkpoint-10", run_folder / "checkpoint-10")
    assert train_timed(Ticking(7), speed=5) == 0
    assert logged(run_folder, "learning_rate") == logged(unbroken, "learning_rate")
    assert_same_weights(unbroken, run_folder)


def test_more_minutes_extend_a_finished_run_and_the_same_do_not(train_timed, run_folder, capsys):
    assert train_timed(Ticking(2)) == 0
    steps = read(run_folder)["steps"]
    assert train_timed(Ticking(2)) == 0
    assert "raise train.minutes" in capsys.readouterr().err and read(run_folder)["steps"] == steps
    assert train_timed(Ticking(2), minutes=2) == 0
    assert 110 <= read(run_folder)["command_seconds"] <= 120 and read(run_folder)["steps"] > 1.8 * steps


def test_a_budget_that_scoring_would_use_up_still_trains_and_says_so(train_timed, run_folder, capsys):
    assert train_timed(Ticking(1), data__validation_pairs=1000) == 0
    assert "so the command will take longer" in capsys.readouterr().err
    assert read(run_folder)["steps"] == 15


def test_two_processes_agree_on_the_plan_by_the_real_clock(toy_command, run_folder):
    Job(toy_command(**TIMED | {"minutes": 0.05, "num_train_epochs": 0.01}), processes=2).succeed()
    assert saved_steps(run_folder)[-1] == read(run_folder, "run.json")["schedule"][-1][1] > 1


def test_minutes_and_steps_together_are_refused(toy_command, capsys):
    assert train_here(toy_command(minutes=1)) == 2
    assert "train.minutes and train.max_steps both set" in capsys.readouterr().err
