"""`graftmt.train` and `graftmt.evaluate`, from a script and from a notebook."""

import json
import subprocess
import sys

import nbclient
import nbformat
import pytest
import wandb
from datasets import Dataset, DatasetDict

import graftmt
from graftmt.cli.main import main
from graftmt.config.loading import dotted, parse_overrides
from tests.support.jobs import assert_same_weights, read
from tests.support.toy import toy_pairs

TWICE = """
import csv, json, logging, os, random, signal, sys, threading, warnings
import datasets, numpy, pandas, torch, transformers, wandb
import graftmt, graftmt.training.run

def state():
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    libraries = (torch, torch.nn, torch.nn.Linear, transformers, transformers.Trainer, transformers.GPT2LMHeadModel)
    return {
        "environment": dict(os.environ),
        "threads": (torch.get_num_threads(), [thread.name for thread in threading.enumerate() if not thread.daemon]),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "loggers": {
            name: found for name, log in loggers.items()
            if name.split(".")[0] in ("", "graftmt", "transformers", "datasets") and isinstance(log, logging.Logger)
            and (found := (log.level, log.handlers[:], log.filters[:], log.propagate)) != (0, [], [], True)
        },
        "bars": (transformers.utils.logging.is_progress_bar_enabled(), datasets.is_progress_bar_enabled()),
        "settings": (torch.backends.cuda.cudnn_sdp_enabled(), torch.is_grad_enabled(), csv.field_size_limit()),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "hooks": (sys.exit, sys.excepthook, sys.stdout, sys.stderr, wandb.run),
        "functions": [{key: value for key, value in vars(each).items() if key in known} for each in libraries],
    }

known = {"forward", "train", "save", "load", "Dropout", "from_pretrained", "training_step"}
settings = json.loads(sys.argv[1])
pairs = pandas.read_csv(settings["data.train"])
before = state()
for name, bf16 in (("first", False), ("second", True)):
    results = graftmt.train(settings, {"data.train": pairs, "train.output_dir": name, "train.bf16": bf16})
    assert results.steps == 12
(scores,) = graftmt.evaluate("second", data=pairs[:20])
assert scores["sentences"] == 20
after = state()
assert after == before, [(before[key], after[key]) for key in before if before[key] != after[key]]
"""


@pytest.fixture
def settings(toy_command):
    return dotted(parse_overrides(toy_command()))


def test_one_process_trains_twice_and_evaluates_and_is_left_as_it_was(settings, unbroken, tmp_path):
    command = [sys.executable, "-c", TWICE, json.dumps(settings | {"wandb.mode": "offline"})]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert read(tmp_path / "first")["data"] == read(unbroken)["data"]


@pytest.mark.parametrize("kind", [list, Dataset, DatasetDict])
def test_pairs_in_memory_train_as_their_file_does(settings, unbroken, run_folder, kind):
    pairs = toy_pairs(2000)
    table = Dataset.from_list([{"translation": {"ko": ko, "en": en}} for ko, en in pairs])
    results = graftmt.train(settings, {"data.train": {list: pairs, Dataset: table}.get(kind, DatasetDict(train=table))})
    assert (results.folder, results.scores) == (run_folder, read(unbroken)["scores"])
    assert_same_weights(run_folder, unbroken)


def test_evaluate_returns_what_the_command_prints_and_writes_nothing(unbroken, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (scores,) = graftmt.evaluate(unbroken, metrics="ter")
    assert not any(tmp_path.iterdir())
    assert main(["evaluate", str(unbroken), "--json", "--metrics", "ter"]) == 0
    (printed,) = json.loads(capsys.readouterr().out)
    assert scores | {"sentences_per_second": 0} == printed | {"sentences_per_second": 0}


def test_both_raise_the_errors_that_the_commands_print(settings, unbroken, capsys):
    for call, command in [
        (lambda: graftmt.train("ko2en", {"data.train": "absent.csv"}), "train --config ko2en --data.train=absent.csv"),
        (lambda: graftmt.evaluate(unbroken, split="other"), f"evaluate {unbroken} --split other"),
    ]:
        with pytest.raises(graftmt.UserError) as raised:
            call()
        assert main(command.split()) == 2
        assert capsys.readouterr().err.endswith(f"graftmt: {raised.value}\n")


def test_a_wandb_run_that_the_user_opened_gets_the_logs_and_stays_open(settings, tmp_path):
    with wandb.init(mode="offline", dir=tmp_path, settings={"console": "off", "silent": True}) as own:
        results = graftmt.train(settings, {"wandb.mode": "auto"})
        assert wandb.run is own and own.summary["results/steps"] == results.steps
    wandb.teardown()


def test_a_notebook_shows_one_bar_and_nothing_in_red(settings, tmp_path):
    cells = ["import graftmt", f"graftmt.train({settings!r}).steps"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            updates.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *rest)

    Client(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = notebook.cells[1].outputs
    assert outputs[-1].data["text/plain"] == "12"
    assert sum(output.output_type == "display_data" for output in outputs) == 1
    assert any("<progress" in update for update in updates)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
