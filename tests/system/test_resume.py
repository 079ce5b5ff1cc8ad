"""The same command again: after a kill, a signal, a change of settings, or the end."""

import json
import random
import shutil
import signal
import sys
import threading
import time
from functools import partial
from types import SimpleNamespace

import pytest

from graftmt.config.loading import read_yaml
from graftmt.store.runs import complete_checkpoints, find_checkpoint
from graftmt.training import validation
from graftmt.training.callbacks import checkpointing
from graftmt.training.planning import defaults
from tests.support.jobs import (
    EXACT,
    TERMINATED,
    At,
    Job,
    assert_same_weights,
    logged,
    read,
    saved_steps,
    send,
    snapshot,
    stop_at,
    train_here,
    weights_in,
)
from tests.support.tiny import tiny_seq2seq
from tests.support.toy import toy_pairs, write_csv
from tests.support.wandb_server import wandb_server


def kill_after(seconds, **_):
    threading.Timer(seconds, send, [signal.SIGKILL]).start()


def kill_in_save(file_operations, **_):
    """At the given one of the file operations of this step's save, or of the deletion that follows it."""
    left = iter(range(file_operations))

    def count(event, arguments):
        touches_checkpoint = event == "open" and "checkpoint-" in str(arguments[0])
        if (touches_checkpoint or event == "os.remove") and next(left, None) is None:
            send(signal.SIGKILL)

    sys.addaudithook(count)


@pytest.mark.parametrize("processes", [1, 2])
def test_ten_kills_at_random_moments_leave_the_weights_of_an_unbroken_run(toy_command, run_folder, tmp_path, processes):
    settings = {"max_steps": 48, "save_steps": 2, "eval_steps": 8, "gradient_accumulation_steps": 2}
    Job(toy_command(**settings, output_dir=tmp_path / "unbroken"), processes=processes).succeed()

    chance, torn = random.Random(processes), 0
    for kill in range(10):
        step = 4 * kill + 2 * chance.randint(1, 2)
        if kill % 2:
            killer, target = At(step, partial(kill_in_save, chance.randrange(30))), 0
        else:
            killer, target = At(step - 1, partial(kill_after, chance.uniform(0, 0.03))), chance.randrange(processes)
        # However fast the machine, some of the run is left for the next kill.
        at_the_latest = At(step + 1, partial(send, signal.SIGKILL))
        job = Job(toy_command(**settings), killer, at_the_latest, processes=processes, target=target)
        assert job.wait()[target] == -signal.SIGKILL, job.log(target)
        torn += len(saved_steps(run_folder)) > len(complete_checkpoints(run_folder))
    assert torn >= 3

    assert "Resuming from" in Job(toy_command(**settings), processes=processes).succeed().log()
    assert read(run_folder)["epochs"] > 2
    assert_same_weights(tmp_path / "unbroken", run_folder)
    assert read(run_folder)["scores"] == read(tmp_path / "unbroken")["scores"]
    assert saved_steps(run_folder) == saved_steps(tmp_path / "unbroken")
    assert (run_folder / "samples.jsonl").read_bytes() == (tmp_path / "unbroken/samples.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("number", "step", "event"),
    [(signal.SIGTERM, 5, "on_step_end"), (signal.SIGINT, 8, "on_evaluate"), (signal.SIGTERM, 12, "on_step_end")],
)
def test_a_signal_saves_and_is_never_reported_as_finished(
    toy_command, run_folder, unbroken, capsys, number, step, event
):
    handler = signal.getsignal(number)
    assert train_here(toy_command(save_steps=100), At(step, partial(send, number), event)) == 128 + number
    output = capsys.readouterr()
    assert f"saved at step {step}. The run is not finished" in output.err and not output.out
    assert complete_checkpoints(run_folder)[-1].name == f"checkpoint-{step}"
    assert not (run_folder / "results.json").exists() and not (run_folder / "final").exists()
    assert signal.getsignal(number) is handler

    assert train_here(toy_command(save_steps=100)) == 0
    assert_same_weights(unbroken, run_folder)
    seconds = list(logged(run_folder, "seconds").values())
    assert seconds == sorted(seconds) and read(run_folder)["train_seconds"] == seconds[-1]
    assert logged(run_folder, "pairs")[12] == logged(unbroken, "pairs")[12]


def test_only_a_second_ctrl_c_gives_up_the_save(toy_command, run_folder):
    def press(*numbers, pause=0, **_):
        for number in numbers:
            send(number)
            time.sleep(pause)

    assert train_here(toy_command(), At(2, partial(press, signal.SIGINT, signal.SIGINT, signal.SIGTERM))) == 130
    assert saved_steps(run_folder) == [2]
    assert train_here(toy_command(), At(3, partial(press, signal.SIGINT, signal.SIGINT, pause=1.1))) == 130
    assert saved_steps(run_folder) == [2]


def test_a_signal_to_one_process_stops_all_and_one_process_can_go_on(toy_command, run_folder, tmp_path):
    assert train_here(toy_command(**EXACT, output_dir=tmp_path / "unbroken")) == 0
    assert Job(toy_command(**EXACT), stop_at(7), processes=2, target=1).wait() == [TERMINATED] * 2
    assert complete_checkpoints(run_folder)[-1].name == "checkpoint-7"
    assert train_here(toy_command(**EXACT)) == 0
    assert_same_weights(tmp_path / "unbroken", run_folder, tolerance=1e-3)


def test_checkpoints_are_also_saved_by_time(toy_command, run_folder, unbroken):
    assert train_here(toy_command(save_minutes=1e-9, save_total_limit=100)) == 0
    assert saved_steps(run_folder) == list(range(1, 13))
    assert_same_weights(unbroken, run_folder)
    assert [path.parent.name for path in run_folder.glob("*/optimizer.pt")] == ["checkpoint-12"]


def test_a_kill_that_leaves_no_time_to_save_loses_minutes_at_most(toy_command, run_folder, monkeypatch):
    """With the default save_minutes, where each step takes a minute and a save takes next to nothing."""
    now = [0]
    monkeypatch.setattr(checkpointing, "time", SimpleNamespace(monotonic=lambda: now[0]))
    minutes = [At(step, lambda step=step, **_: now.insert(0, 60 * step)) for step in range(1, 9)]
    assert train_here(toy_command(max_steps=8, save_steps=100, eval_steps=100, save_total_limit=9), *minutes) == 0
    assert saved_steps(run_folder) == [3, 6, 8]


def test_with_bleu_at_chance_an_unfinished_runs_best_is_the_finished_runs(toy_command, run_folder, monkeypatch):
    """The Trainer takes the highest BLEU, however low, and we the lowest loss."""
    scores = iter([0.1, 0.2, 0.3])
    monkeypatch.setattr(validation, "compute_scores", lambda *_: {"bleu": next(scores)})
    losses = iter([(2.0, 1), (1.0, 1), (3.0, 1)])
    monkeypatch.setattr(validation.Scorer, "loss", lambda *_: next(losses, (1.0, 1)))
    assert train_here(toy_command(max_steps=13), stop_at(12)) == TERMINATED
    assert find_checkpoint(run_folder) == run_folder / "checkpoint-8"
    assert train_here(toy_command(max_steps=12)) == 0
    assert read(run_folder)["best_step"] == read(run_folder, "trainer_state.json")["best_global_step"] == 8


@pytest.mark.parametrize("settings", [{"save_total_limit": 1}, {"save_strategy": "no"}, {"save_strategy": "best"}])
def test_the_newest_and_the_best_are_always_kept(toy_command, run_folder, settings):
    worst_is_best = {"metric_for_best_model": "loss", "greater_is_better": True}
    assert train_here(toy_command(**settings, **worst_is_best)) == 0
    assert saved_steps(run_folder) == [4, 12]
    assert read(run_folder)["best_step"] == 4
    assert weights_in(run_folder / "final") == weights_in(run_folder / "checkpoint-4")


def test_an_interruption_neither_adds_nor_loses_an_evaluation_by_epoch(toy_command, run_folder, tmp_path):
    by_epoch = {"eval_strategy": "epoch", "max_steps": None, "num_train_epochs": 2.5, "save_steps": None}
    assert train_here(toy_command(**by_epoch, output_dir=tmp_path / "unbroken")) == 0
    scores = logged(tmp_path / "unbroken", "eval_loss")
    assert len(scores) == 3
    for step in (2, min(scores)):
        assert train_here(toy_command(**by_epoch), stop_at(step)) == TERMINATED
    assert train_here(toy_command(**by_epoch)) == 0
    assert logged(run_folder, "eval_loss") == scores


def test_early_stopping_holds_across_a_resume(toy_command, run_folder, capsys):
    settings = {"metric_for_best_model": "loss", "greater_is_better": True, "eval_steps": 2}
    assert train_here(toy_command(**settings, early_stopping_patience=2), stop_at(5)) == TERMINATED
    assert train_here(toy_command(**settings, early_stopping_patience=2), stop_at(6)) == TERMINATED
    assert train_here(toy_command(**settings, early_stopping_patience=2)) == 0
    assert (read(run_folder)["steps"], read(run_folder)["best_step"]) == (6, 2)

    assert train_here(toy_command(**settings, early_stopping_patience=2, max_steps=100)) == 0
    assert "is finished. To train it further, raise train.early_stopping_patience" in capsys.readouterr().err
    assert train_here(toy_command(**settings, early_stopping_patience=3)) == 0
    assert read(run_folder)["steps"] == 8


def test_a_torn_checkpoint_is_never_resumed_and_displaces_nothing(toy_command, run_folder, unbroken):
    assert train_here(toy_command(save_total_limit=1), stop_at(4)) == TERMINATED
    assert Job(toy_command(save_total_limit=1), At(8, partial(kill_in_save, 8))).wait() == [-signal.SIGKILL]
    assert saved_steps(run_folder) == [4, 8]
    assert complete_checkpoints(run_folder) == [run_folder / "checkpoint-4"]
    with (run_folder / "samples.jsonl").open("ab") as file:
        file.write('{"step": 8, "source": "고'.encode()[:-1])
    assert train_here(toy_command(save_total_limit=1)) == 0
    assert_same_weights(unbroken, run_folder)


def test_a_finished_run_says_so_and_is_left_alone(toy_command, finished, capsys):
    before = snapshot(finished)
    for arguments in (toy_command(), ["--config", str(finished / "config.yaml"), f"--train.output_dir={finished}"]):
        assert train_here(arguments) == 0
        output = capsys.readouterr()
        assert "is finished" in output.err and "Trained for 12 steps" in output.out
    assert snapshot(finished) == before


def test_more_epochs_extend_a_finished_run(toy_command, finished, unbroken, capfd):
    assert train_here(toy_command(max_steps=None, num_train_epochs=5)) == 0
    assert read(finished)["epochs"] == 5
    assert logged(finished, "loss").items() > logged(unbroken, "loss").items()
    assert read(finished)["scores"]["validation"]["loss"] < read(unbroken)["scores"]["validation"]["loss"]
    assert "[transformers]" not in capfd.readouterr().err


def test_final_is_not_given_up_when_it_is_the_last_copy(toy_command, finished, capsys):
    for checkpoint in complete_checkpoints(finished):
        shutil.rmtree(checkpoint)
    before = snapshot(finished)
    assert train_here(toy_command()) == 0
    assert train_here(toy_command(max_steps=20)) == 2
    assert f"--model.checkpoint={finished}" in capsys.readouterr().err
    assert snapshot(finished) == before


def test_changed_settings_are_named_and_refused(toy_command, finished, capsys):
    before = snapshot(finished)
    changes = {"seed": 1, "weight_decay": 0.5, "learning_rate": None, "generate__num_beams": 2, "model__dropout": 0.2}
    assert train_here(toy_command(**changes, tokens_per_update=256)) == 2
    message = capsys.readouterr().err
    assert "train.seed was 42, and is now 1." in message
    assert "A step was 512 tokens, and is now 256 tokens." in message
    assert all(f"{key.replace('__', '.')} was" in message for key in changes)
    assert snapshot(finished) == before


def test_changed_data_is_refused_and_moved_data_is_not(toy_command, finished, tmp_path, capsys):
    assert train_here(toy_command(data__train=write_csv(tmp_path / "moved.csv", toy_pairs(2000)))) == 0
    assert train_here(toy_command(data__train=write_csv(tmp_path / "moved.csv", toy_pairs(2000, seed=1)))) == 2
    assert "The data differs: the text or order of data.train" in capsys.readouterr().err
    assert train_here(toy_command(data__train=write_csv(tmp_path / "moved.csv", toy_pairs(113)))) == 2
    assert "train had 240 pairs, and now has 100" in capsys.readouterr().err


def test_memory_logging_and_saving_may_change(toy_command, run_folder, tmp_path):
    assert train_here(toy_command(**EXACT, output_dir=tmp_path / "unbroken")) == 0
    assert train_here(toy_command(**EXACT), stop_at(3)) == TERMINATED
    changes = {"max_batch_tokens": 200, "activation_checkpointing": True, "logging_steps": 100, "save_steps": 5}
    assert train_here(toy_command(**EXACT, **changes, save_total_limit=9)) == 0
    assert read_yaml(run_folder / "config.yaml")["train"]["gradient_accumulation_steps"] == 3
    assert {5, 10} < set(saved_steps(run_folder)) and 7 not in logged(run_folder, "loss")
    assert_same_weights(tmp_path / "unbroken", run_folder, tolerance=1e-3)


def test_a_step_of_sentences_may_be_divided_anew_but_not_resized(toy_command, capsys):
    def by_sentences(size, passes):
        return toy_command(tokens_per_update=None, per_device_train_batch_size=size, gradient_accumulation_steps=passes)

    assert train_here(by_sentences(16, 1), stop_at(2)) == TERMINATED
    assert train_here(by_sentences(8, 1)) == 2
    assert "A step was 16 sentences, and is now 8 sentences." in capsys.readouterr().err
    assert train_here(by_sentences(8, 2), stop_at(3)) == TERMINATED


def test_auto_values_are_fixed_at_the_first_start(toy_command, run_folder, tmp_path, monkeypatch):
    auto = dict.fromkeys(["learning_rate", "tokens_per_update", "model__freeze_embeddings", "model__dropout"])
    assert train_here(toy_command(**auto), stop_at(2)) == TERMINATED
    first = read_yaml(run_folder / "config.yaml")
    monkeypatch.setattr(defaults, "SHORT_RUN_TOKENS", 1)
    monkeypatch.setattr(defaults, "LONG_RUN_TOKENS", 10)
    assert train_here(toy_command(**auto), stop_at(3)) == TERMINATED
    assert read_yaml(run_folder / "config.yaml") == first

    assert train_here(toy_command(**auto, output_dir=tmp_path / "new"), stop_at(1)) == TERMINATED
    assert read_yaml(tmp_path / "new/config.yaml")["model"] != first["model"]


def test_overwrite_deletes_the_run_and_nothing_else(toy_command, finished):
    kept = ["notes.txt", "data/mine.jsonl", "translations/mine.txt", "checkpoint-8-kept/a", "sweep/trial/config.yaml"]
    for name in kept:
        (finished / name).parent.mkdir(parents=True, exist_ok=True)
        (finished / name).write_text("mine")
    old_id = read(finished, "run.json")["run_id"]
    assert train_here([*toy_command(seed=1, max_steps=2), "--overwrite"]) == 0
    assert saved_steps(finished) == [2] and read(finished)["steps"] == 2
    assert read(finished, "run.json")["run_id"] != old_id
    assert all((finished / name).read_text() == "mine" for name in kept)


def test_overwrite_spares_a_run_that_is_needed_or_has_no_successor(toy_command, finished, capsys, monkeypatch):
    before = snapshot(finished)
    for settings, named in [
        ({"model__checkpoint": finished}, "model.checkpoint names"),
        ({"model__checkpoint": finished / "final"}, "model.checkpoint names"),
        ({"data__test": finished / "data/validation.jsonl"}, "data.test names"),
        ({"model__frozen_encoder_layers": 99}, "model.frozen_encoder_layers is 99"),
    ]:
        assert train_here([*toy_command(**settings), "--overwrite"]) == 2
        assert named in capsys.readouterr().err
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert train_here([*toy_command(), "--overwrite"]) == 0
    assert snapshot(finished) == before


@pytest.mark.parametrize("name", ["config.yaml", "checkpoint-500/model.safetensors", "data/validation.jsonl"])
def test_files_that_no_run_wrote_are_never_replaced(toy_command, run_folder, capsys, name):
    (run_folder / name).parent.mkdir(parents=True)
    (run_folder / name).write_text("mine")
    assert train_here([*toy_command(), "--overwrite"]) == 2
    assert "which no run of graftmt wrote" in capsys.readouterr().err
    assert snapshot(run_folder) == {name: b"mine"}


def test_a_run_that_saved_nothing_does_not_stand_in_the_way(toy_command, run_folder):
    assert train_here(toy_command(model__frozen_encoder_layers=99)) == 2
    assert not run_folder.exists()
    assert Job(toy_command(), At(1, partial(send, signal.SIGKILL))).wait() == [-signal.SIGKILL]
    assert train_here(toy_command(seed=1), stop_at(1)) == TERMINATED


def test_two_jobs_cannot_share_a_folder(toy_command, run_folder, unbroken):
    def intrude(**_):
        for extra in ([], ["--overwrite"]):
            second = Job([*toy_command(), *extra])
            assert second.wait() == [2]
            assert f"Another job is training in {run_folder}" in second.log()

    assert train_here(toy_command(), At(5, intrude)) == 0
    assert_same_weights(unbroken, run_folder)


def test_a_resumed_run_is_the_same_wandb_run(toy_command, tmp_path, monkeypatch):
    with wandb_server() as server:
        for name, value in server.environment(tmp_path / "home").items():
            monkeypatch.setenv(name, value)
        assert Job(toy_command(wandb__mode="online"), stop_at(5)).wait() == [TERMINATED]
        Job(toy_command(wandb__mode="online")).succeed()
    assert len({variables["name"] for variables in server.variables("RunResumeStatus")}) == 1
    assert len(server.variables("RunResumeStatus")) == 2
    steps = [row["train/global_step"] for row in server.streamed("wandb-history.jsonl") if "eval/bleu" in row]
    assert steps == [4, 8, 12]


def test_bf16_over_frozen_weights_resumes_exactly(toy_command, run_folder, tmp_path):
    settings = {"bf16": True, "model__freeze_embeddings": True, "model__frozen_encoder_layers": 1}
    assert train_here(toy_command(**settings, output_dir=tmp_path / "unbroken")) == 0
    assert train_here(toy_command(**settings), stop_at(7)) == TERMINATED
    assert train_here(toy_command(**settings)) == 0
    assert_same_weights(tmp_path / "unbroken", run_folder)


def test_a_whole_model_resumes_too(toy_command, run_folder, tmp_path):
    model = tiny_seq2seq(tmp_path / "t5", "t5")
    whole = {"model__checkpoint": model, "model__prefix": "x", "model__encoder": None, "model__decoder": None}
    assert train_here(toy_command(**whole, output_dir=tmp_path / "unbroken")) == 0
    assert train_here(toy_command(**whole), stop_at(7)) == TERMINATED
    assert train_here(toy_command(**whole)) == 0
    assert_same_weights(tmp_path / "unbroken", run_folder)


def test_a_run_stored_before_pairs_were_renumbered_goes_on_without_them(toy_command, run_folder):
    assert train_here(toy_command(max_steps=4)) == 0
    record = read(run_folder, "run.json")
    del record["settings"]["train.renumbered_per_pair"], record["chosen"]["train.renumbered_per_pair"]
    (run_folder / "run.json").write_text(json.dumps(record))
    assert train_here(toy_command(max_steps=8, num_train_epochs=50)) == 0
    assert read(run_folder)["steps"] == 8
    assert read(run_folder, "run.json")["settings"]["train.renumbered_per_pair"] == 0


def test_a_run_stored_with_other_defaults_keeps_them(toy_command, run_folder, monkeypatch):
    """As one in format 1 on a large corpus: every weight, no ban on loops, no cap by the source, no clock."""
    with monkeypatch.context() as patch:
        patch.setattr(defaults, "SHORT_RUN_TOKENS", 1)
        patch.setattr(defaults, "LONG_RUN_TOKENS", 10)
        assert train_here(toy_command(), stop_at(4)) == TERMINATED
    record, state = read(run_folder, "run.json"), read(run_folder / "checkpoint-4", "trainer_state.json")
    del record["speed"], record["schedule"], record["settings"]["train.minutes"]
    del record["settings"]["generate.max_length_ratio"], record["chosen"]["generate.max_length_ratio"]
    del state["stateful_callbacks"]["graftmt_seconds"]
    (run_folder / "run.json").write_text(json.dumps(record))
    (run_folder / "checkpoint-4/trainer_state.json").write_text(json.dumps(state))
    assert train_here(toy_command()) == 0
    config = read_yaml(run_folder / "config.yaml")
    assert not config["model"]["freeze_embeddings"] and "no_repeat_ngram_size" not in config["generate"]
    assert read(run_folder)["train_seconds"] > state["log_history"][-1]["seconds"]


def test_a_run_that_stopped_early_stays_finished_under_the_same_command(toy_command, finished, capsys):
    state = read(finished, "trainer_state.json")
    (finished / "trainer_state.json").write_text(json.dumps(state | {"global_step": 8}))
    before = snapshot(finished)
    assert train_here(toy_command()) == 0
    assert "is finished" in capsys.readouterr().err and snapshot(finished) == before
