"""Training deletes or replaces only what it wrote, only when asked, never an input, and only for a whole successor."""

import json
import os
import random
import shutil
import signal
import sys
from functools import partial

import pytest

from graftmt.cli.main import main
from graftmt.model.checkpoints import load_model
from graftmt.store.runs import complete_checkpoints, find_checkpoint, replaced_runs
from tests.support.jobs import (
    TERMINATED,
    At,
    Job,
    assert_same_weights,
    read,
    saved_steps,
    send,
    snapshot,
    stop_at,
    suggested_flag,
    train_here,
    weights_in,
)
from tests.support.tiny import tiny_seq2seq
from tests.support.toy import toy_pairs, write_csv

USERS_FILES = [
    "notes.txt",
    "final/README.md",
    "final/model-int8.safetensors",
    "final/source_tokenizer/notes.txt",
    "final/trial-1/final/model.safetensors",
    "checkpoint-2/scores.txt",
    "checkpoint-4/optimizer-notes.txt",
    "checkpoint-6/plots/loss.png",
    "checkpoint-8-kept/model.safetensors",
    "data/mine.jsonl",
    "translations/test.txt",
    "replaced-1/results.json",
]


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def as_format_1(run):
    """Leaves the record as the first release wrote it."""
    kept = ("run_id", "settings", "chosen", "data", "sets", "step_size", "sharded")
    (run / "run.json").write_text(json.dumps({key: read(run, "run.json")[key] for key in kept}))


def test_the_same_command_resumes_a_run_that_it_began_with_overwrite(toy_command, finished, unbroken, capsys):
    command, old = [*toy_command(), "--overwrite"], snapshot(finished)
    assert train_here(command, At(5, partial(send, signal.SIGINT))) == 130
    message = capsys.readouterr().err
    assert "the same command resumes it" in message and f"kept in {finished}/replaced-1" in message
    assert snapshot(finished / "replaced-1") | {"run.json": None} == old | {"run.json": None}

    assert train_here(command) == 0
    assert f"Resuming from {finished}/checkpoint-5" in capsys.readouterr().err
    assert_same_weights(unbroken, finished)
    assert snapshot(finished).keys() == old.keys()

    for again in (command, [*toy_command(max_steps=10), "--overwrite"], [*toy_command(seed=1), "--overwrite"]):
        assert train_here(again, stop_at(1)) == TERMINATED
    assert "Resuming" not in capsys.readouterr().err and len(replaced_runs(finished)) == 3


def test_the_replaced_model_serves_until_its_successor_has_one(toy_command, finished, unbroken, monkeypatch, capsys):
    def fail(*_, **__):
        raise MemoryError

    def refuse_link(*_):
        raise PermissionError

    monkeypatch.setattr(type(finished), "hardlink_to", refuse_link)
    assert train_here([*toy_command(seed=1), "--overwrite"], At(1, fail)) == 2
    assert weights_in(find_checkpoint(finished)) == weights_in(unbroken / "final")
    assert "the one that it will replace" in capsys.readouterr().err


@pytest.mark.parametrize(("is_finished", "is_format_1"), [(True, False), (False, False), (False, True)])
def test_a_run_whose_models_were_moved_away_is_not_replaced_unasked(
    toy_command, finished, tmp_path, capsys, is_finished, is_format_1
):
    run = finished if is_finished else tmp_path / "unfinished"
    command = toy_command(output_dir=run)
    assert train_here(command, stop_at(4)) == (0 if is_finished else TERMINATED)
    if is_format_1:
        as_format_1(run)
    for model in [*run.glob("final"), *run.glob("checkpoint-*")]:
        shutil.move(model, tmp_path)
    before = snapshot(run)
    for arguments in (command, [*command, "--train.seed=1"]):
        assert train_here(arguments) == 2
        assert "pass --overwrite" in capsys.readouterr().err and snapshot(run) == before
    assert train_here([*command, "--overwrite"], stop_at(1)) == TERMINATED


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_copy_without_its_empty_files_is_the_same_run(toy_command, run_folder, unbroken, capsys, is_format_1):
    assert train_here(toy_command(), stop_at(9)) == TERMINATED
    checkpoints, best = complete_checkpoints(run_folder), find_checkpoint(run_folder)
    for mark in run_folder.glob("*/complete"):
        mark.unlink()
    if is_format_1:
        as_format_1(run_folder)
    assert (complete_checkpoints(run_folder), find_checkpoint(run_folder)) == (checkpoints, best)
    assert train_here(toy_command()) == 0
    assert f"Resuming from {run_folder}/checkpoint-9" in capsys.readouterr().err
    assert_same_weights(unbroken, run_folder)


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_finished_result_stays_until_the_longer_run_has_its_own(toy_command, finished, capsys, is_format_1):
    if is_format_1:
        as_format_1(finished)
    put(finished, *USERS_FILES)
    result = {name: content for name, content in snapshot(finished).items() if name.startswith(("final", "re", "tr"))}
    assert train_here(toy_command()) == 0
    assert "To train it further, raise train.max_steps" in capsys.readouterr().err
    assert train_here(toy_command(max_steps=24), stop_at(17)) == TERMINATED
    assert snapshot(finished).items() > result.items()

    assert train_here(toy_command(max_steps=24)) == 0
    assert read(finished)["steps"] == 24 and read(finished)["best_step"] > 12
    assert weights_in(finished / "final") == weights_in(finished / f"checkpoint-{read(finished)['best_step']}")
    assert snapshot(finished)["report.html"] != result["report.html"]
    assert all((finished / name).read_text() == "mine" for name in USERS_FILES)


@pytest.mark.parametrize("name", ["results.json", "final/config.json", "final", "translations"])
def test_what_would_be_in_the_way_at_the_end_is_refused_at_the_start(toy_command, run_folder, capsys, name):
    assert train_here(toy_command(max_steps=2), stop_at(1)) == TERMINATED
    put(run_folder, name)
    before = snapshot(run_folder)
    for flags in ([], ["--overwrite"]):
        assert train_here([*toy_command(max_steps=2), *flags]) == 2
        assert f"holds {name}, which no run" in capsys.readouterr().err and snapshot(run_folder) == before


def test_a_run_never_trains_into_a_models_folder(toy_command, finished, tmp_path, capsys):
    model = tiny_seq2seq(tmp_path / "t5", "t5")
    before = snapshot(tmp_path)
    whole = {"model__checkpoint": model, "model__prefix": "x", "max_steps": 1}
    for folder in (model, finished / "final", finished / "checkpoint-99"):
        assert train_here(toy_command(**whole, output_dir=folder)) == 2
        assert "choose another train.output_dir" in capsys.readouterr().err and snapshot(tmp_path) == before
    assert train_here(toy_command(**whole, output_dir=model / "tuned")) == 0


def test_each_way_out_of_changed_settings_works(toy_command, finished, tmp_path, capsys):
    changed = toy_command(seed=1, max_steps=1)
    assert train_here(changed) == 2
    assert "choose another train.output_dir, or pass --overwrite" in capsys.readouterr().err
    assert train_here([*changed, f"--train.output_dir={tmp_path / 'other'}"]) == 0
    assert train_here([*changed, "--overwrite"]) == 0
    (source := tmp_path / "source.txt").write_text("고양이 물\n", encoding="utf-8")
    suggested = capsys.readouterr().out.rpartition("Next:   graftmt ")[2].split()
    assert main([*suggested, f"--input={source}"]) == 0 and capsys.readouterr().out.count("\n") == 1


def test_a_run_that_cannot_go_on_names_a_model_to_start_from(toy_command, finished, tmp_path, capsys):
    optimizer = finished / "checkpoint-12/optimizer.pt"
    os.truncate(optimizer, 1000)
    before = snapshot(finished)
    assert train_here(toy_command(max_steps=20)) == 2
    assert f"{optimizer} is damaged" in (message := capsys.readouterr().err) and snapshot(finished) == before
    assert train_here([*toy_command(max_steps=1, output_dir=tmp_path / "next"), suggested_flag(message)]) == 0


def test_a_checkpoint_that_was_moved_and_linked_back_is_only_read(toy_command, finished, tmp_path):
    moved = shutil.move(finished / "checkpoint-12", tmp_path / "moved")
    (finished / "checkpoint-12").symlink_to(moved)
    before = snapshot(moved)
    assert train_here(toy_command(max_steps=20)) == 0
    assert saved_steps(finished)[-1] == 20 and snapshot(moved) == before


def kill_at_change(folder, number):
    """Just before this many files of the folder have been written, renamed, linked or deleted."""
    left = iter(range(number))

    def count(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = writes or event in ("os.rename", "os.remove", "os.link")
        if changes and str(arguments[0]).startswith(str(folder)) and next(left, None) is None:
            send(signal.SIGKILL)

    sys.addaudithook(count)


def whole_results(run):
    """The weights of each finished model in the folder, by its run's id and length."""
    places = [place for place in (run, *replaced_runs(run)) if (place / "results.json").exists()]
    return {(read(place, "run.json")["run_id"], read(place)["steps"]): weights_in(place / "final") for place in places}


@pytest.mark.parametrize("seed", range(2))
def test_random_flags_users_files_and_kills_lose_nothing(toy_command, run_folder, seed):
    chance = random.Random(seed)
    (run_folder / "final").mkdir(parents=True)
    corpus = write_csv(run_folder / "final/pairs.csv", toy_pairs(200))
    mine = {"final/pairs.csv": corpus.read_bytes()}
    settings = {"data__train": corpus, "model__bridge": "random", "max_steps": 2, "save_steps": 2, "eval_steps": 2}
    Job(toy_command(**settings)).succeed()
    (last, weights), statuses = whole_results(run_folder).popitem(), []

    for _ in range(10):
        put(run_folder, *(names := chance.sample(USERS_FILES, 2)))
        mine |= dict.fromkeys(names, b"mine")
        is_asked = chance.random() < 0.5
        wanted = settings | {
            "max_steps": settings["max_steps"] + chance.choice([0, 2]),
            "save_total_limit": chance.choice([1, 2]),
            "seed": chance.choice([1, 2]) if is_asked else read(run_folder, "run.json")["settings"]["train.seed"],
        }
        slip = chance.choice([{}] * 8 + [{"model__checkpoint": run_folder}, {"weight_decay": 0.5}])
        # A little more than a whole job changes, so that some jobs finish.
        killer = partial(kill_at_change, run_folder, chance.randrange(220 if is_asked else 110))
        statuses += Job([*toy_command(**wanted | slip), *["--overwrite"] * is_asked], before=killer).wait()
        settings = wanted

        assert statuses[-1] in (0, 2, -signal.SIGKILL)
        assert snapshot(run_folder).items() >= mine.items()
        load_model(find_checkpoint(run_folder))
        results = whole_results(run_folder)
        if results.get(last) != weights:
            # Only a whole successor takes its place: a model that this run has finished, and still holds.
            last = (read(run_folder, "run.json")["run_id"], read(run_folder)["steps"])
            weights = results[last]
            assert weights in map(weights_in, complete_checkpoints(run_folder))

    assert statuses.count(-signal.SIGKILL) >= 4
    Job([*toy_command(**settings), "--overwrite"]).succeed()
    assert snapshot(run_folder).items() >= mine.items() and not replaced_runs(run_folder)
