"""One sweep file, run by the real `wandb agent` and by `graftmt sweep`, on the toy task."""

import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from graftmt.config import load_config
from graftmt.config.loading import to_yaml
from graftmt.store.runs import complete_checkpoints
from graftmt.sweeps.processes import search_path
from tests.support.jobs import read, train_here
from tests.support.toy import toy_pairs, write_csv
from tests.support.waiting import wait_until
from tests.support.wandb_server import WANDB, offline_history, wandb_server

RATES = [1e-05, 0.003]
STEPS = 200


@pytest.fixture
def sweep_file(tmp_path, tiny_parts, toy_csv):
    test_set = write_csv(tmp_path / "test.csv", toy_pairs(2000)[:20])
    config = {
        "model": {"encoder": str(tiny_parts.encoder), "decoder": str(tiny_parts.decoder)},
        "data": {"source_lang": "ko", "target_lang": "en", "train": str(toy_csv), "test": str(test_set)},
        "train": {"output_dir": "runs", "max_steps": STEPS, "eval_steps": STEPS // 4},
        "generate": {"num_beams": 1, "max_new_tokens": 16},
    }
    config["data"]["validation_pairs"] = 20
    (tmp_path / "toy.yaml").write_text(to_yaml(config))
    sweep = {
        "program": "graftmt",
        "command": ["${env}", "${interpreter}", "-m", "${program}", "train", "--config", "toy.yaml", "${args}"],
        "method": "grid",
        "metric": {"name": "eval/bleu", "goal": "maximize"},
        "parameters": {
            "train.learning_rate": {"values": RATES},
            "model": {"parameters": {"freeze_embeddings": {"value": False}, "dropout": {"value": 0.0}}},
        },
    }
    (tmp_path / "search.yaml").write_text(to_yaml(sweep))
    return tmp_path / "search.yaml"


def run_agent(folder, sweep_text, trials):
    with wandb_server() as server:
        server.sweep_text, server.trials = sweep_text, list(trials.items())
        environment = {**os.environ, **server.environment(folder / "home"), "PATH": search_path()}
        environment["GRAFTMT_CACHE"] = str(folder / "cache")
        environment.pop("WANDB_SERVICE", None)
        command = [*WANDB, "agent", "--count", str(len(trials)), "team/project/search"]
        subprocess.run(command, cwd=folder, env=environment, check=True)
    return server


def logged(run, key):
    history = json.loads((run / "trainer_state.json").read_text())["log_history"]
    return [logs[key] for logs in history if key in logs]


def check_trials(runs):
    """Each has its own values and the same split. None scored the test set, or trained on it."""
    for run, rate in zip(runs, RATES, strict=True):
        config = load_config(str(run / "config.yaml"))
        assert (config.train.learning_rate, config.model.freeze_embeddings, config.model.dropout) == (rate, False, 0)
        results = json.loads((run / "results.json").read_text())
        assert list(results["scores"]) == ["validation"]
        assert results["data"]["dropped"]["overlap"] >= 20
        assert results["steps"] == STEPS
    assert len({(run / "data/validation.jsonl").read_bytes() for run in runs}) == 1
    assert max(logged(runs[1], "eval_bleu")) > max(logged(runs[0], "eval_bleu"))


def test_the_wandb_agent_runs_two_trials(sweep_file, tmp_path):
    model = {"freeze_embeddings": False, "dropout": 0.0}
    trials = {f"run{number}": {"train.learning_rate": rate, "model": model} for number, rate in enumerate(RATES)}
    server = run_agent(tmp_path, sweep_file.read_text(), trials)

    runs = [tmp_path / "runs/search" / name for name in trials]
    check_trials(runs)
    assert len(list((tmp_path / "cache").glob("corpora/*/"))) == 1
    for run, rate in zip(runs, RATES, strict=True):
        sent = next(variables for variables in server.variables("UpsertBucket") if variables["name"] == run.name)
        assert (sent["project"], sent["sweep"]) == ("project", "search")
        config = json.loads(sent["config"])
        assert config["train"]["value"]["learning_rate"] == rate
        assert config["model"]["value"]["bridge"] == "fitted"
        assert server.streamed("wandb-summary.json", run.name)[-1]["eval/bleu"] == max(logged(run, "eval_bleu"))
        for key in ("loss", "learning_rate", "pairs_per_second"):
            assert offline_history(run, f"train/{key}") == logged(run, key)
    sentences = json.loads((runs[1] / "results.json").read_text())["samples"]
    assert not any(sample["reference"].encode() in body for sample in sentences for _, body in server.requests)


def test_graftmt_sweep_runs_the_same_file_is_killed_and_resumes(sweep_file, tmp_path, graftmt, monkeypatch):
    # As under a script that has used W&B itself: its service is not the trials'.
    monkeypatch.setenv("WANDB_SERVICE", f"3-1-unix-{tmp_path}/absent.sock")
    runs = [tmp_path / "runs/search/trial-1", tmp_path / "runs/search/trial-2"]
    killed = subprocess.Popen([sys.executable, "-m", "graftmt", "sweep", sweep_file], cwd=tmp_path)
    wait_until(lambda: runs[1].exists() and complete_checkpoints(runs[1]), killed)
    for process in [killed, *psutil.Process(killed.pid).children(recursive=True)]:
        process.kill()
    killed.wait()
    assert not (runs[1] / "results.json").exists()

    resumed = graftmt("sweep", sweep_file, "--json", cwd=tmp_path)

    assert "trial-2 resumes" in resumed.stderr
    assert "trial-1" not in resumed.stderr
    check_trials(runs)
    assert [(trial["name"], trial["score"], trial["reports"]) for trial in json.loads(resumed.stdout)] == [
        (run.name, max(logged(run, "eval_bleu")), 4) for run in reversed(runs)
    ]
    assert offline_history(runs[1], "train/global_step")[0] > 20
    assert len({path.name.split("-", 3)[3] for path in (runs[1] / "wandb").glob("offline-run-*")}) == 1
    monkeypatch.delenv("WANDB_SERVICE")
    *_, command = resumed.stderr.partition("To train with its settings: graftmt train ")
    assert train_here([*shlex.split(command), "--train.max_steps=2", "--wandb.mode=disabled"]) == 0
    assert load_config(str(tmp_path / "runs/search/best/config.yaml")).train.learning_rate == RATES[1]
    assert list(read(tmp_path / "runs/search/best")["scores"]) == ["validation", "test"]


@pytest.mark.parametrize(
    ("metric", "is_refused"),
    [({"name": "eval/bleu"}, True), ({"name": "eval/bleu", "goal": "maximize"}, False), (None, False)],
    ids=["no goal", "goal added", "server down"],
)
def test_an_agents_trial_refuses_to_look_for_the_worst_bleu(tmp_path, metric, is_refused):
    script = "from graftmt.config import Config; from graftmt.tracking import trials\n"
    script += "trials._SERVER_SECONDS = 1\n" * (metric is None) + "trials.as_trial(Config())"
    with wandb_server() as server:
        fields = {"__typename": "Sweep", "id": "1", "name": "search", "displayName": "search", "method": "grid"}
        fields |= {"state": "RUNNING", "createdAt": "2020-01-01T00:00:00", "runCount": 0}
        fields |= dict.fromkeys(["description", "bestLoss", "updatedAt", "runCountExpected"])
        found, usual = {"project": {"sweep": fields | {"config": to_yaml({"metric": metric})}}}, server.answer
        server.answer = lambda name, variables: found if name.startswith("GetSweep") else usual(name, variables)
        server.failing = set() if metric else {"*"}
        agent = {"WANDB_ENTITY": "team", "WANDB_PROJECT": "project", "WANDB_SWEEP_ID": "search", "WANDB_RUN_ID": "one"}
        environment = {**os.environ, **server.environment(tmp_path), **agent}
        environment.pop("WANDB_SERVICE", None)
        trial = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert (trial.returncode, b"Add `goal: maximize`" in trial.stderr) == (is_refused, is_refused), trial.stderr
    assert (b"Could not read" in trial.stderr) == (metric is None), trial.stderr


def test_the_agents_values_reach_every_rank_with_their_types(tmp_path):
    (tmp_path / "rank.py").write_text(
        "import os, pathlib, sys\n"
        "from graftmt.config import load_config\n"
        "from graftmt.tracking.trials import as_trial\n"
        "config = as_trial(load_config(None, sys.argv[1:]))\n"
        "pathlib.Path(os.environ['RANK'] + '.json').write_text(config.model_dump_json())\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    command = ["${env}", "${interpreter}", "-m", *launcher, "rank.py", "${args}"]
    # Trainer keys, which nothing converts on the way in.
    dotted = {"adam_epsilon": 1e-05, "tf32": False, "neftune_noise_alpha": None, "lr_scheduler_kwargs": {"f": 1}}
    nested = {"weight_decay": 2e-05, "torch_compile": True, "data_seed": None}
    values = {f"train.{key}": value for key, value in dotted.items()} | {"train": nested}
    run_agent(tmp_path, to_yaml({"command": command}), {"one": values})

    for rank in (0, 1):
        train = json.loads(Path(tmp_path, f"{rank}.json").read_text())["train"]
        assert repr({key: train[key] for key in dotted | nested}) == repr(dotted | nested)
        assert train["output_dir"] == "runs/graftmt/search/one"
