from dataclasses import replace

import pytest
import torch

from graftmt.config import TrainConfig
from graftmt.config.loading import read_yaml
from graftmt.training import job
from graftmt.training.fast.chunked_loss import ChunkedLoss
from graftmt.training.hardware.devices import detect_hardware
from graftmt.training.passes import USABLE_SHARE, pass_memory
from scripts.benchmarks.tracing import trace_step, with_fused_attention
from tests.support.jobs import EVERY_WEIGHT, EXACT, assert_same_weights, snapshot, train_here
from tests.support.tiny import tiny_decoder


@pytest.mark.parametrize("rows", [500, 5000])
@pytest.mark.parametrize("trained", [{}, EVERY_WEIGHT], ids=["defaults", "every weight"])
def test_the_rule_is_within_15_percent_of_the_traced_peak(make_trainer, tmp_path, rows, trained):
    decoder = tiny_decoder(tmp_path / "decoder", vocab_size=rows, n_layer=3)
    trainer = make_trainer(**trained, model__decoder=decoder, restricted_softmax=False, bf16=True, use_cpu=True)
    examples = trainer.batches.heaviest_step()
    batch = trainer.data_collator([examples[0]] * 400)
    with with_fused_attention():
        memory = pass_memory(trainer, detect_hardware(TrainConfig(bf16=True, use_cpu=True)))
    tokens = batch["input_ids"].numel() + batch["labels"].numel()
    assert memory.peak(tokens) == pytest.approx(trace_step(trainer, [batch] * 2).peak_bytes, rel=0.15)


def with_memory(monkeypatch, gigabytes):
    monkeypatch.setattr(job, "detect_hardware", lambda train: replace(detect_hardware(train), memory_gb=gigabytes))


def test_a_smaller_card_takes_the_same_steps_in_more_passes(
    make_trainer, toy_command, run_folder, tmp_path, monkeypatch
):
    settings = EXACT | {"use_cpu": True}
    memory = pass_memory(make_trainer(**settings), detect_hardware(TrainConfig(bf16=False, use_cpu=True)))
    for folder, tokens, passes in [(tmp_path / "large", 10**6, 1), (run_folder, 200, None)]:
        with_memory(monkeypatch, memory.peak(tokens) / USABLE_SHARE / 2**30)
        assert train_here(toy_command(**settings, output_dir=folder)) == 0
        train = read_yaml(folder / "config.yaml")["train"]
        assert train["tokens_per_update"] == 512 and (train["gradient_accumulation_steps"] == 1) == (passes == 1)
    assert_same_weights(tmp_path / "large", run_folder, tolerance=1e-3)


def test_a_model_too_large_for_the_card_is_refused(toy_command, run_folder, monkeypatch, capsys):
    with_memory(monkeypatch, 1e-5)
    assert train_here(toy_command(use_cpu=True)) == 2
    assert "before its first sentence" in capsys.readouterr().err and not run_folder.exists()


def test_a_batch_that_cannot_fit_fails_before_the_first_step(toy_command, finished, monkeypatch, capsys):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(ChunkedLoss, "apply", exhaust)
    before = snapshot(finished)
    assert train_here([*toy_command(use_cpu=True), "--overwrite"]) == 2
    assert "--train.max_batch_tokens=256" in capsys.readouterr().err
    assert snapshot(finished) == before
