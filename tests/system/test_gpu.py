"""Training, resuming and translating on real GPUs."""

import signal
from functools import partial

import pytest
import torch

from graftmt import Translator
from tests.support.jobs import EVERY_WEIGHT, At, Job, assert_same_weights, logged, read, send, train_here
from tests.support.toy import toy_pairs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")

LEARNT = EVERY_WEIGHT | {"data__max_train_pairs": None, "max_steps": 600, "eval_steps": 200, "save_steps": 200}
EXACT = {"model__dropout": 0, "bf16": False, "fp16": False, "tf32": False}


def assert_fast_path(args, model, optimizer, **_):
    assert model.device.type == "cuda" and args.n_gpu == 1
    assert (args.bf16 and args.tf32) or torch.cuda.get_device_capability()[0] < 8
    assert optimizer.param_groups[0]["fused"]
    assert model.decoder.config._attn_implementation == "sdpa"
    assert {weights.dtype for weights in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("settings", [{}, {"fp16": True}, {"activation_checkpointing": True}, {"torch_compile": True}])
def test_a_model_learns_and_translates_as_on_a_cpu(toy_command, run_folder, settings):
    checks = [] if settings else [At(1, assert_fast_path)]
    Job(toy_command(**LEARNT, **settings), *checks).succeed()
    assert read(run_folder)["scores"]["validation"]["bleu"] > 80
    sources = [source for source, _ in toy_pairs(20, seed=1)]
    expected = Translator.load(run_folder, device="cpu").translate(sources)
    for engine in ("ctranslate2", "transformers"):
        assert Translator.load(run_folder, device="cuda", engine=engine).translate(sources) == expected


def test_a_step_never_waits_for_the_gpu(toy_command):
    start = At(2, lambda **_: torch.cuda.set_sync_debug_mode("error"))
    stop = At(3, lambda **_: torch.cuda.set_sync_debug_mode("default"))
    try:
        assert train_here(toy_command(logging_steps=4), start, stop) == 0
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_resumed_run_has_the_weights_of_an_unbroken_one(toy_command, run_folder, tmp_path):
    command = partial(toy_command, full_determinism=True)
    Job(command(output_dir=tmp_path / "unbroken")).succeed()
    assert Job(command(), At(7, partial(send, signal.SIGTERM))).wait() == [143]
    Job(command()).succeed()
    assert_same_weights(tmp_path / "unbroken", run_folder)


def exhaust_memory(**_):
    torch.empty(2**45, device="cuda")


def test_running_out_of_memory_names_the_fix(toy_command):
    job = Job(toy_command(), At(5, exhaust_memory))
    assert job.wait() == [2]
    assert "--train.max_batch_tokens=256" in job.log()


@two_gpus
@pytest.mark.parametrize("settings", [{}, {"fsdp": True}])
def test_two_gpus_match_one_and_resume(toy_command, run_folder, tmp_path, settings):
    Job(toy_command(**EXACT, output_dir=tmp_path / "alone")).succeed()
    assert Job(toy_command(**EXACT, **settings), At(7, partial(send, signal.SIGTERM)), processes=2).wait() == [143, 143]
    Job(toy_command(**EXACT, **settings), processes=2).succeed()
    assert logged(run_folder, "eval_loss") == pytest.approx(logged(tmp_path / "alone", "eval_loss"), rel=1e-3)
