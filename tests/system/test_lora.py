"""Runs with `model.lora`: what trains, what a checkpoint holds, and what `final/` is."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import graftmt
from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model
from tests.support.checks import PAIRS, SOURCES
from tests.support.fixtures import teacher_forced
from tests.support.jobs import TERMINATED, At, Job, assert_same_weights, logged, stop_at, train_here
from tests.support.tiny import tiny_decoder, tiny_seq2seq


@pytest.fixture(scope="module", params=["llama", "qwen3 in bf16", "gpt2", "t5", "marian"])
def settings(request, tmp_path_factory):
    folder, family = tmp_path_factory.mktemp("model"), request.param.split()[0]
    common = {"model__lora": 4, "bf16": "bf16" in request.param, "logging_steps": 1, "generate__num_beams": 1}
    if family in ("t5", "marian"):
        halves = {"model__encoder": None, "model__decoder": None}
        return common | halves | {"model__checkpoint": tiny_seq2seq(folder, family)}
    tiny_decoder(folder, family)
    if common["bf16"]:
        AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    return common | {"model__decoder": folder}


def test_it_learns_resumes_exactly_and_ends_merged(toy_command, run_folder, tmp_path, settings):
    seen = {}

    def look(model, optimizer, **_):
        seen["trained"] = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
        seen["moments"] = sum(state["exp_avg"].numel() for state in optimizer.state.values())

    unbroken = tmp_path / "unbroken"
    assert train_here(toy_command(**settings, output_dir=unbroken), At(12, look)) == 0
    assert logged(unbroken, "loss")[12] < logged(unbroken, "loss")[1]
    assert train_here(toy_command(**settings), stop_at(6)) == TERMINATED
    assert train_here(toy_command(**settings)) == 0
    assert_same_weights(unbroken, run_folder)

    (weights,) = (run_folder / "checkpoint-12").glob("*.safetensors")
    stored = {name: tensor for name, tensor in load_file(weights).items() if tensor.ndim}
    assert sum(tensor.numel() for tensor in stored.values()) == seen["trained"] == seen["moments"]
    assert all(tensor.any() for name, tensor in stored.items() if "lora_B" in name)
    assert not any("lora" in name for name in load_file(run_folder / "final/model.safetensors"))
    assert len(graftmt.Translator.load(run_folder, device="cpu").translate(SOURCES)) == len(SOURCES)


def test_the_merged_model_is_the_one_that_trained(toy_command, run_folder, settings):
    live = []

    def look(model, **_):
        tokenizers = graftmt.Translator.load(run_folder / "checkpoint-4", engine="transformers").tokenizers
        with torch.autocast("cpu", enabled=settings["bf16"]):
            live.extend([tokenizers, teacher_forced(model.eval(), tokenizers, PAIRS)[0].float()])

    command = toy_command(**settings | {"model__lora": "{rank: 4, alpha: 16}"}, restricted_softmax=False)
    assert train_here(command, At(12, look)) == 0
    merged = teacher_forced(load_model(run_folder / "checkpoint-12").eval(), live[0], PAIRS)[0]
    torch.testing.assert_close(merged, live[1], rtol=0, atol=0.05 if settings["bf16"] else 1e-4)


def test_two_processes_train_a_llama_with_adapters(toy_command, run_folder, tmp_path):
    command = toy_command(model__decoder=tiny_decoder(tmp_path / "llama", "llama"), model__lora=4, logging_steps=1)
    Job(command, processes=2).succeed()
    assert logged(run_folder, "loss")[12] < logged(run_folder, "loss")[1]


def test_a_checkpoint_that_has_left_its_run_says_what_it_needs(toy_command, run_folder, tmp_path):
    assert train_here(toy_command(model__lora=4, max_steps=4)) == 0
    (tmp_path / "elsewhere").mkdir()
    moved = (run_folder / "checkpoint-4").rename(tmp_path / "elsewhere/model")
    with pytest.raises(UserError, match=r"holds only what LoRA trained.*final/"):
        graftmt.Translator.load(moved)


def test_an_unknown_layer_is_refused_with_the_known_ones(toy_command):
    with pytest.raises(UserError, match=r"no layer is named q_proj\. There are .*c_attn"):
        graftmt.train(None, toy_command(model__lora="{rank: 4, target_modules: [q_proj]}"))
