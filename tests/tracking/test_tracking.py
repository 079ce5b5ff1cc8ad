import json
import logging
import os
import shlex
import signal
import subprocess
import sys

import pytest
import torch
import wandb
from transformers import Trainer, TrainerState, TrainingArguments

from graftmt import api
from graftmt.config import load_config
from graftmt.errors import Interrupted, UserError
from graftmt.tracking import wandb_runs
from graftmt.tracking.trials import as_trial, in_trial
from graftmt.tracking.wandb_runs import log_evaluation, new_run_id
from graftmt.training.callbacks.tracking import track
from tests.support.wandb_server import WANDB, offline_history, wandb_server

PRIVATE = "Zanzibar"
SAMPLES = [{"source": f"{PRIVATE} 문장", "reference": f"{PRIVATE} reference", "translation": f"{PRIVATE} output"}]
RESULTS = {"steps": 3, "scores": {"test": {"bleu": 28.5, "bleu_signature": "tok:13a"}}, "example": PRIVATE}


@pytest.fixture
def server(tmp_path, monkeypatch, caplog):
    """Logged in to the stand-in. W&B reads its environment once, so it is torn down on both sides of a test."""
    monkeypatch.setattr(logging.getLogger("graftmt"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("graftmt"), "propagate", False)
    caplog.set_level(logging.INFO, "graftmt")
    wandb.teardown()
    with wandb_server() as server:
        for name, value in server.environment(tmp_path / "home").items():
            monkeypatch.setenv(name, value)
        yield server
        wandb.teardown()


class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


def train(folder, *overrides, during=lambda: None):
    """Three steps of a real Trainer, whose BLEU peaks before the end, with a sentence on every channel."""
    folder.mkdir(exist_ok=True)
    with track(load_config("ko2en.yaml", overrides), folder, "abc123") as tracker:
        arguments = TrainingArguments(folder, max_steps=3, logging_steps=1, save_strategy="no", use_cpu=True)
        rows = [{"x": [1.0], "labels": [2.0]}]
        trainer = Trainer(Line(1, 1), arguments, train_dataset=rows, callbacks=[tracker])
        during()
        trainer.train()
        for bleu, loss in [(10.0, 3.0), (30.0, 1.0), (20.0, 2.0)]:
            trainer.log({"eval_bleu": bleu, "eval_loss": loss, "pairs_per_second": 50.0, "eval_text": PRIVATE})
        print(PRIVATE)
        logging.getLogger("graftmt").warning(PRIVATE)
        tracker.log_samples(3, SAMPLES)
        tracker.log_results(RESULTS)
    return [logs["loss"] for logs in trainer.state.log_history if "loss" in logs]


def files_holding(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_login_means_online_with_config_history_and_best_scores(server, tmp_path):
    losses = train(tmp_path / "run", "--train.learning_rate=1e-05", "--wandb.tags=a,b")

    run = server.variables("UpsertBucket")[0]
    assert (run["name"], run["project"], run["displayName"], run["tags"]) == ("abc123", "graftmt", "run", ["a", "b"])
    config = json.loads(run["config"])
    assert config["train"]["value"]["learning_rate"] == 1e-05
    assert config["generate"]["value"]["num_beams"] == 4
    history = server.streamed("wandb-history.jsonl")
    assert [row["train/loss"] for row in history[:3]] == losses
    assert [row["train/global_step"] for row in history[:3]] == [1, 2, 3]
    assert history[0]["train/learning_rate"] == 5e-05
    assert (history[-1]["eval/bleu"], history[-1]["train/pairs_per_second"]) == (20, 50)
    summary = server.streamed("wandb-summary.json")[-1]
    assert (summary["eval/bleu"], summary["eval/loss"], summary["results/scores/test/bleu"]) == (30, 1, 28.5)


def test_a_hub_token_is_refused_before_it_could_reach_wandb(server):
    with pytest.raises(UserError, match="hub_token does not apply") as raised:
        api.train("ko2en.yaml", {"train.hub_token": "hf_secret"})
    assert "hf_secret" not in str(raised.value) and not server.requests


def test_no_sentence_is_uploaded_even_if_the_environment_captures_the_console(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_CONSOLE", "redirect")
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    train(tmp_path / "run")

    assert server.streamed("wandb-history.jsonl")
    assert not [name for name, body in server.requests if PRIVATE.encode() in body]
    assert not files_holding(PRIVATE, tmp_path)


def test_samples_are_logged_when_asked_for(server, tmp_path):
    train(tmp_path / "run", "--wandb.log_samples=true", "--wandb.mode=offline")

    [table] = (tmp_path / "run/wandb/latest-run/files").rglob("*.table.json")
    assert json.loads(table.read_text())["data"] == [list(SAMPLES[0].values())]
    assert not server.requests


def test_no_login_means_offline_with_one_line_whose_command_syncs(server, tmp_path, monkeypatch, caplog, capfd):
    with monkeypatch.context() as logged_out:
        logged_out.delenv("WANDB_API_KEY")
        losses = train(tmp_path / "my run")

    [line] = [message for message in caplog.messages if "W&B" in message]
    assert "offline (no login" in line
    assert "wandb:" not in capfd.readouterr().err
    assert not server.requests
    assert offline_history(tmp_path / "my run", "train/loss") == losses

    wandb.teardown()
    subprocess.run([*WANDB, *shlex.split(line.partition("run: wandb ")[2])], check=True)
    assert server.streamed("wandb-summary.json")[-1]["eval/bleu"] == 30
    assert not [name for name, body in server.requests if PRIVATE.encode() in body]


@pytest.mark.parametrize("failing", ["*", "UpsertBucket"])
def test_with_the_server_down_training_goes_on_offline(server, tmp_path, monkeypatch, caplog, failing):
    monkeypatch.setenv("WANDB_HTTP_TIMEOUT", "1")
    monkeypatch.setattr(wandb_runs, "START_SECONDS", 1)
    server.failing = {failing}
    losses = train(tmp_path / "run")

    assert offline_history(tmp_path / "run", "train/loss") == losses
    assert "W&B is offline (" in caplog.text


def test_a_server_that_goes_down_mid_run_does_not_hold_the_end(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wandb_runs, "FINISH_SECONDS", 1)
    assert len(train(tmp_path / "run", during=lambda: server.failing.add("*"))) == 3
    assert "W&B did not finish" in caplog.text
    assert "wandb sync --include-online" in caplog.text


def test_training_outlives_the_wandb_service(server, tmp_path, caplog):
    assert len(train(tmp_path / "run", "--wandb.mode=offline", during=wandb.teardown)) == 3
    assert caplog.text.count("training goes on without it") == 1


def test_a_resumed_run_is_the_same_run_and_keeps_its_earlier_best(server, tmp_path):
    state = TrainerState(global_step=20, log_history=[{"eval_bleu": 30.0, "step": 10}])
    with track(load_config(None), tmp_path, "abc123") as tracker:
        tracker.on_train_begin(None, state, None)
        tracker.on_log(None, state, None, logs={"eval_bleu": 25.0})

    assert server.variables("RunResumeStatus")[0]["name"] == "abc123"
    assert server.streamed("wandb-summary.json")[-1]["eval/bleu"] == 30


@pytest.mark.parametrize(("error", "exit_code"), [(UserError(PRIVATE), 1), (Interrupted(signal.SIGTERM, 5), 255)])
def test_a_run_that_fails_or_is_stopped_says_which(server, tmp_path, error, exit_code):
    with pytest.raises(UserError), track(load_config(None), tmp_path, "abc123"):
        raise error

    assert any(f'"exitcode":{exit_code}'.encode() in body for _, body in server.requests)
    assert not [name for name, body in server.requests if PRIVATE.encode() in body]


def test_a_trial_that_its_agent_stops_ends_by_the_signal_and_not_as_a_failure(tmp_path):
    script = (
        "from graftmt.cli.tuning.launcher import Interrupted, ending_by_signal_under_agent\n"
        "with ending_by_signal_under_agent(): raise Interrupted(15, 5)"
    )
    environment = {**os.environ, "WANDB_SWEEP_ID": "sweep", "WANDB_RUN_ID": "one"}
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment).returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("environment", "overrides"),
    [({"RANK": "1"}, []), ({"WANDB_MODE": "disabled"}, []), ({}, ["--wandb.mode=disabled"])],
)
def test_other_ranks_and_disabled_runs_log_nothing(server, tmp_path, monkeypatch, environment, overrides):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with track(load_config(None, overrides), tmp_path, "abc123") as tracker:
        tracker.on_log(None, TrainerState(), None, logs={"loss": 1.0})
        tracker.log_samples(1, SAMPLES)
        tracker.log_results(RESULTS)

    assert not server.requests
    assert not (tmp_path / "wandb").exists()


def test_an_evaluation_logs_scores_alone(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    systems = [{"system": "a", "bleu": 1.5, "translations": [PRIVATE]}, {"system": "b", "bleu": 2.5, "p": 0.01}]
    log_evaluation(load_config(None, ["--wandb.mode=offline"]).wandb, systems)

    [table] = (tmp_path / "wandb/latest-run/files").rglob("*.table.json")
    assert json.loads(table.read_text())["data"] == [["a", 1.5, None], ["b", 2.5, 0.01]]
    assert not files_holding(PRIVATE, tmp_path)


def test_each_trial_of_an_agent_has_its_own_folder_and_the_same_data(monkeypatch):
    config = load_config("ko2en.yaml", ["--data.test=test.csv"])
    monkeypatch.setenv("WANDB_RUN_ID", "one")
    assert not in_trial()
    assert as_trial(config) is config

    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    first = as_trial(config)
    monkeypatch.setenv("WANDB_RUN_ID", "two")
    second = as_trial(config)
    assert (first.train.output_dir, second.train.output_dir) == ("runs/ko2en/sweep/one", "runs/ko2en/sweep/two")
    assert first.data == second.data == config.data
    assert not first.train.score_test
    assert new_run_id() == "two"


@pytest.mark.parametrize("override", ["--wandb.project=team/name", "--wandb.mode=of", "--wandb.tags=a,,b"])
def test_settings_that_wandb_would_refuse_are_named_at_once(override):
    with pytest.raises(UserError, match=override[2:].partition("=")[0]):
        load_config(None, [override])


def test_offline_mode_prints_nothing_to_stdout():
    command = [sys.executable, "-c", "import graftmt.training.run"]
    assert subprocess.check_output(command, env=os.environ | {"WANDB_MODE": "offline"}) == b""
