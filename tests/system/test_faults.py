"""Each fault leaves the last good checkpoint whole, and names the fix."""

import errno
import json
import os
import re
import resource
import shutil
import signal
from functools import partial

import pytest
import torch
from huggingface_hub import constants

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.config.loading import read_yaml
from graftmt.decoding.results import Line
from graftmt.model.checkpoints import load_model
from graftmt.store.runs import complete_checkpoints, find_checkpoint
from graftmt.tracking import wandb_runs
from graftmt.training import inputs
from tests.support.jobs import (
    TERMINATED,
    TRAINED_SHARD,
    At,
    Job,
    assert_same_weights,
    logged,
    read,
    saved_steps,
    snapshot,
    stop_at,
    suggested_flag,
    toy_arguments,
    train_here,
)
from tests.support.toy import toy_pairs, write_csv
from tests.support.wandb_server import offline_history, wandb_server


def limit_files_to(size, **_):
    """Every write past this size fails in the kernel, as on a full disk, whichever library makes it."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("share", [0.5, 1.2], ids=["in the weights", "in the optimiser state"])
def test_a_disk_that_fills_during_a_save(toy_command, run_folder, unbroken, share):
    size = int(share * (unbroken / "final" / TRAINED_SHARD).stat().st_size)
    job = Job(toy_command(save_total_limit=1), At(5, partial(limit_files_to, size)))
    assert job.wait() == [2]
    assert f"The disk is full, or a quota is used up, for {run_folder}. Free some space." in job.log()
    assert f"{run_folder}/checkpoint-4 is complete" in job.log() and "Traceback" not in job.log()
    assert saved_steps(run_folder) == [4]
    assert train_here(toy_command(save_total_limit=1)) == 0
    assert_same_weights(unbroken, run_folder)


def test_a_disk_that_fills_after_the_last_step_spares_the_earlier_result(toy_command, finished, unbroken):
    job = Job(toy_command(max_steps=14), At(14, partial(limit_files_to, 5000), "on_train_end"))
    assert job.wait() == [2]
    assert "The disk is full" in job.log() and not list(finished.glob(".*partial"))
    assert (read(finished), snapshot(finished / "final")) == (read(unbroken), snapshot(unbroken / "final"))
    assert train_here(toy_command(max_steps=14)) == 0
    assert read(finished)["steps"] == 14


def test_a_lower_limit_frees_the_disk_before_the_next_save(toy_command, run_folder, capsys):
    def fill_the_disk(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    assert train_here(toy_command(save_steps=1, save_total_limit=9), At(4, fill_the_disk)) == 2
    assert "or lower train.save_total_limit" in capsys.readouterr().err and saved_steps(run_folder) == [1, 2, 3]
    assert train_here(toy_command(save_steps=1, save_total_limit=1), At(4, fill_the_disk)) == 2
    assert saved_steps(run_folder) == [3]


def cut_short(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.fixture(scope="module")
def interrupted(tiny_parts, toy_csv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interrupted")
    assert train_here(toy_arguments(tiny_parts, toy_csv, folder), stop_at(9)) == TERMINATED
    assert saved_steps(folder) == [8, 9]
    return folder


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("checkpoint-9/optimizer.pt", cut_short),
        ("checkpoint-9/trainer_state.json", cut_short),
        (f"checkpoint-9/{TRAINED_SHARD}", cut_short),
        ("checkpoint-9/rng_state.pth", cut_short),
        ("checkpoint-9/scheduler.pt", os.remove),
        ("checkpoint-8/source_tokenizer/tokenizer.json", cut_short),
    ],
)
def test_a_damaged_checkpoint_is_named_kept_and_passed_over(
    toy_command, interrupted, run_folder, unbroken, capsys, name, harm
):
    shutil.copytree(interrupted, run_folder)
    harm(run_folder / name)
    cut_short(run_folder / "samples.jsonl")
    damaged = snapshot(run_folder / name.partition("/")[0])
    assert find_checkpoint(run_folder) == run_folder / "checkpoint-8"
    assert train_here(toy_command()) == 0
    assert f"{run_folder / name} is " in capsys.readouterr().err
    assert snapshot(run_folder / "damaged-1") == damaged
    assert_same_weights(unbroken, run_folder)


@pytest.mark.parametrize("name", ["results.json", "trainer_state.json", f"final/{TRAINED_SHARD}"])
def test_a_damaged_result_is_made_again(toy_command, finished, unbroken, capsys, name):
    cut_short(finished / name)
    assert train_here(toy_command()) == 0
    assert f"{finished / name} is damaged, and will be made again" in capsys.readouterr().err
    assert read(finished)["scores"] == read(unbroken)["scores"]
    assert_same_weights(unbroken, finished)


def test_a_damaged_record_is_named_and_leaves_the_models_usable(toy_command, interrupted, run_folder, capsys):
    cut_short(shutil.copytree(interrupted, run_folder) / "run.json")
    before = snapshot(run_folder)
    assert train_here(toy_command()) == 2
    assert f"{run_folder}/run.json is damaged" in capsys.readouterr().err and snapshot(run_folder) == before
    assert find_checkpoint(run_folder) == run_folder / "checkpoint-8"


def test_a_damaged_held_out_set_is_named(finished, capsys):
    os.truncate(finished / "data/validation.jsonl", 20)
    assert main(["evaluate", str(finished)]) == 2
    assert "validation.jsonl is damaged" in capsys.readouterr().err


@pytest.fixture
def long_test_line(tmp_path):
    pairs = [*toy_pairs(2, seed=9, lengths=(7, 8)), ("고양이", "cat " * 501)]
    return {"data__test": write_csv(tmp_path / "test.csv", pairs), "max_steps": 2}


def test_a_line_that_the_final_scores_would_refuse_is_refused_at_the_start(
    toy_command, run_folder, long_test_line, capsys
):
    command = toy_command(**long_test_line, metrics="[bleu,ter]")
    assert (train_here(command), main(["prepare", *command])) == (2, 2)
    assert capsys.readouterr().err.count("Line 3 of the test set's references has 501 words") == 2
    assert not run_folder.exists()
    assert train_here([*command, "--train.score_test=false"], stop_at(1)) == TERMINATED


def test_a_run_that_began_unchecked_finishes_without_that_metric(toy_command, long_test_line, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "refuse_long_lines", lambda *_: None)
        assert train_here(toy_command(**long_test_line, metrics="[bleu,ter,chrf]")) == 2
    assert "leave ter out of the metrics" in capsys.readouterr().err
    assert train_here(toy_command(**long_test_line, metrics="[chrf]")) == 2
    assert train_here(toy_command(**long_test_line, metrics="[bleu,chrf]")) == 0
    assert "Resuming from" in capsys.readouterr().err


def test_a_translation_that_is_too_long_for_a_metric_costs_only_that_score(toy_command, run_folder, monkeypatch):
    monkeypatch.setattr(Translator, "translate_in_detail", lambda _, lines, **__: [Line("cat " * 501)] * len(lines))
    assert train_here(toy_command(metrics="[bleu,ter]", max_steps=1, eval_strategy="no")) == 0
    assert read(run_folder)["scores"]["validation"].keys() & {"bleu", "ter"} == {"bleu"}


@pytest.mark.parametrize("logging_steps", [1, 100])
def test_a_run_that_diverges_to_a_finite_loss_fails(toy_command, run_folder, capsys, logging_steps):
    assert train_here(toy_command(learning_rate=1e3, logging_steps=logging_steps)) == 2
    output = capsys.readouterr()
    assert "Training diverged" in output.err and "Lower train.learning_rate" in output.err and not output.out
    assert not complete_checkpoints(run_folder)
    assert train_here(toy_command(max_steps=2)) == 0


def test_a_run_that_wrecks_a_good_model_fails(toy_command, toy_checkpoint, run_folder, capsys):
    command = toy_command(model__checkpoint=toy_checkpoint, model__dropout=0, anchor_strength=0)
    assert train_here([*command, "--train.learning_rate=0.3"]) == 2
    output = capsys.readouterr()
    assert "Training diverged" in output.err and "and add --overwrite" in output.err and not output.out
    assert not (run_folder / "final").exists()
    assert train_here([*command, "--train.learning_rate=1e-4", "--overwrite"]) == 0


def test_a_diverged_run_names_the_checkpoint_to_go_on_from(toy_command, interrupted, run_folder, tmp_path, capsys):
    shutil.copytree(interrupted, run_folder)
    assert train_here(toy_command(), At(10, spoil_weights)) == 2
    flag = suggested_flag(capsys.readouterr().err)
    assert train_here([*toy_command(max_steps=1, output_dir=tmp_path / "next"), flag]) == 0


def spoil_weights(model, **_):
    model.enc_to_dec_proj.weight.data[0, 0] = torch.nan


@pytest.mark.parametrize(
    ("step", "settings", "found"),
    [
        (5, {"logging_steps": 1}, "The loss is nan at step 6."),
        (5, {"logging_steps": 1000}, "The loss is nan at step 8."),
        (8, {}, "The size of the weights is nan at step 8."),
    ],
)
def test_a_non_finite_loss_is_reported_and_never_saved(toy_command, run_folder, capsys, step, settings, found):
    assert train_here(toy_command(**settings), At(step, spoil_weights)) == 2
    message = capsys.readouterr().err
    assert f"{found} Lower train.learning_rate" in message and f"{run_folder}/checkpoint-4 is sound" in message
    assert saved_steps(run_folder) == [4]
    assert all(weights.isfinite().all() for weights in load_model(run_folder / "checkpoint-4").parameters())


def test_a_run_that_overflows_in_fp16_resumes_without_it(toy_command, capsys):
    command = toy_command(fp16=True, bf16=False)
    assert train_here(command, At(5, spoil_weights)) == 2
    assert "first try again with --train.fp16=false" in capsys.readouterr().err
    assert train_here([*command, "--train.fp16=false"]) == 0
    assert "Resuming from" in capsys.readouterr().err


def test_a_rate_that_is_far_too_high_stops_every_process(toy_command, run_folder):
    job = Job(toy_command(learning_rate=1e30), processes=2)
    assert job.wait() == [2, 2]
    assert "Lower train.learning_rate" in job.log() and "Traceback" not in job.log() + job.log(1)
    assert not complete_checkpoints(run_folder)


def exhaust_the_cpu(**_):
    torch.empty(2**60, dtype=torch.uint8)


def exhaust_a_gpu(**_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize(
    ("exhaust", "settings"),
    [
        (exhaust_the_cpu, {"max_batch_tokens": 512, "gradient_accumulation_steps": 1, "tokens_per_update": None}),
        (exhaust_a_gpu, {"per_device_train_batch_size": 15, "tokens_per_update": None}),
    ],
)
def test_running_out_of_memory_names_flags_that_resume_the_run(toy_command, run_folder, capsys, exhaust, settings):
    assert train_here(toy_command(**settings), At(6, exhaust)) == 2
    message = capsys.readouterr().err
    assert "Out of memory" in message and f"{run_folder}/checkpoint-4 is complete" in message
    flags = re.findall(r"--train\.\w+=\w+", message.partition(", or add")[0])
    assert train_here([*toy_command(**settings), *flags]) == 0
    assert "Resuming from" in capsys.readouterr().err
    assert read_yaml(run_folder / "config.yaml")["train"]["gradient_accumulation_steps"] > 1


@pytest.mark.parametrize(
    ("suggested", "value", "event"),
    [("train.activation_checkpointing", "true", "on_step_end"), ("train.per_device_eval_batch_size", 2, "on_evaluate")],
)
def test_the_other_ways_to_save_memory_resume_the_run(toy_command, capsys, suggested, value, event):
    assert train_here(toy_command(), At(8, exhaust_a_gpu, event)) == 2
    assert suggested in capsys.readouterr().err
    assert train_here([*toy_command(), f"--{suggested}={value}"]) == 0
    assert "Resuming from" in capsys.readouterr().err


def test_with_the_hub_down_cached_models_train_and_their_revisions_are_recorded(
    toy_command, run_folder, tiny_parts, tmp_path, monkeypatch, capsys
):
    for name, source in tiny_parts._asdict().items():
        repository = tmp_path / f"hub/models--team--{name}"
        shutil.copytree(source, repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("a" * 40)
    with wandb_server() as failing_server:
        failing_server.failing = {"*"}
        monkeypatch.setattr(constants, "ENDPOINT", failing_server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert train_here(toy_command(model__encoder="team/encoder", model__decoder="team/decoder")) == 0
        assert not failing_server.requests
        assert main(["prepare", *toy_command(model__encoder="team/other")]) == 2
    assert "team/other is not a folder or in the cache, and the hub cannot be reached" in capsys.readouterr().err
    revisions = {"team/encoder": "a" * 40, "team/decoder": "a" * 40}
    assert read(run_folder, "run.json")["revisions"] == read(run_folder)["revisions"] == revisions
    assert "a" * 40 in (run_folder / "report.html").read_text(encoding="utf-8")


def be_impatient():
    wandb_runs.START_SECONDS = 1


def test_with_wandb_down_training_goes_on(toy_command, run_folder, tmp_path, monkeypatch):
    with wandb_server() as server:
        server.failing = {"*"}
        for name, value in {**server.environment(tmp_path / "home"), "WANDB_HTTP_TIMEOUT": "1"}.items():
            monkeypatch.setenv(name, value)
        assert "W&B is offline" in Job(toy_command(wandb__mode="online"), before=be_impatient).succeed().log()
    assert offline_history(run_folder, "eval/bleu") == list(logged(run_folder, "eval_bleu").values())


def test_a_checkpoints_code_is_never_run_unasked(toy_command, finished, tmp_path):
    marker = tmp_path / "ran"
    for checkpoint in [*complete_checkpoints(finished), finished / "final"]:
        (checkpoint / "own.py").write_text(f"open({str(marker)!r}, 'w')\nclass Own: ...")
        for name, auto_map in {
            "config.json": {"AutoConfig": "own.Own", "AutoModelForSeq2SeqLM": "own.Own"},
            "tokenizer_config.json": {"AutoTokenizer": ["own.Own", None]},
        }.items():
            (checkpoint / name).write_text(json.dumps(read(checkpoint, name) | {"auto_map": auto_map}))
    before = snapshot(finished)
    assert train_here(toy_command(model__checkpoint=finished, output_dir=tmp_path / "next", max_steps=1)) == 0
    assert snapshot(finished) == before
    assert train_here(toy_command(max_steps=13)) == 0
    assert not marker.exists()
