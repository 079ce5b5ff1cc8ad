"""Each fault leaves the last good checkpoint whole, and names the fix."""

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

from graftmt.cli.main import main
from graftmt.config.loading import read_yaml
from graftmt.model.checkpoints import load_model
from graftmt.tokenization.runs import whole_checkpoints
from graftmt.training import tracking
from tests.support.jobs import At, Job, assert_same_weights, logged, read, saved_steps, snapshot, train_here
from tests.support.wandb_server import offline_history, wandb_server


def limit_files_to(size, **_):
    """Every write past this size fails in the kernel, as on a full disk, whichever library makes it."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("share", [0.5, 1.2], ids=["in the weights", "in the optimiser state"])
def test_a_disk_that_fills_during_a_save(toy_command, run_folder, unbroken, share):
    size = int(share * (unbroken / "final/model.safetensors").stat().st_size)
    job = Job(toy_command(save_total_limit=1), At(5, partial(limit_files_to, size)))
    assert job.wait() == [2]
    assert f"The disk is full, or a quota is used up, for {run_folder}. Free some space." in job.log()
    assert f"{run_folder}/checkpoint-4 is whole" in job.log() and "Traceback" not in job.log()
    assert saved_steps(run_folder) == [4]
    assert train_here(toy_command(save_total_limit=1)) == 0
    assert_same_weights(unbroken, run_folder)


def test_a_disk_that_fills_after_the_last_step(toy_command, run_folder, unbroken, capsys):
    partial_results = run_folder / f".results.json.{os.getpid()}.partial"
    assert train_here(toy_command(), At(12, lambda **_: partial_results.symlink_to("/dev/full"))) == 2
    assert "The disk is full" in capsys.readouterr().err
    assert not (run_folder / "results.json").exists()
    assert not partial_results.is_symlink()
    assert train_here(toy_command()) == 0
    assert read(run_folder)["scores"] == read(unbroken)["scores"]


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
    assert f"{found} Lower train.learning_rate" in message and f"{run_folder}/checkpoint-4 is whole" in message
    assert saved_steps(run_folder) == [4]
    assert all(weights.isfinite().all() for weights in load_model(run_folder / "checkpoint-4").parameters())


def test_a_rate_that_is_far_too_high_stops_every_process(toy_command, run_folder):
    job = Job(toy_command(learning_rate=1e30), processes=2)
    assert job.wait() == [2, 2]
    assert "Lower train.learning_rate" in job.log() and "Traceback" not in job.log() + job.log(1)
    assert not whole_checkpoints(run_folder)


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
    assert "Out of memory" in message and f"{run_folder}/checkpoint-4 is whole" in message
    flags = re.findall(r"--train\.\w+=\w+", message.partition(", or add")[0])
    assert train_here([*toy_command(**settings), *flags]) == 0
    assert "Resuming from" in capsys.readouterr().err
    assert read_yaml(run_folder / "config.yaml")["train"]["gradient_accumulation_steps"] > 1


def test_with_the_hub_down_cached_models_train(toy_command, tiny_parts, tmp_path, monkeypatch, capsys):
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


def be_impatient():
    tracking.START_SECONDS = 1


def test_with_wandb_down_training_goes_on(toy_command, run_folder, tmp_path, monkeypatch):
    with wandb_server() as server:
        server.failing = {"*"}
        for name, value in {**server.environment(tmp_path / "home"), "WANDB_HTTP_TIMEOUT": "1"}.items():
            monkeypatch.setenv(name, value)
        assert "W&B is offline" in Job(toy_command(wandb__mode="online"), before=be_impatient).succeed().log()
    assert offline_history(run_folder, "eval/bleu") == list(logged(run_folder, "eval_bleu").values())


def test_a_checkpoints_code_is_never_run_unasked(toy_command, finished, tmp_path):
    marker = tmp_path / "ran"
    for checkpoint in [*whole_checkpoints(finished), finished / "final"]:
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
