import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.model.checkpoints import mark_complete
from graftmt.store.outputs import LISTING


@pytest.fixture
def run(toy_checkpoint, tmp_path):
    """Three checkpoints that differ by small steps, except in their embeddings."""
    generator = torch.Generator().manual_seed(0)
    for step in (2, 10, 30):
        folder = shutil.copytree(toy_checkpoint, tmp_path / "run" / f"checkpoint-{step}")
        weights = weights_of(folder)
        for name in sorted(weights):
            if "wte" not in name:
                weights[name] = weights[name] + 1e-3 * torch.randn(weights[name].shape, generator=generator)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        (folder / "optimizer.pt").touch()
        mark_complete(folder)
    return tmp_path / "run"


def weights_of(folder):
    return {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}


def average(*arguments):
    return main(["average", *map(str, arguments)])


@pytest.mark.parametrize(("flag", "steps"), [("--all-checkpoints", (2, 10, 30)), ("--last=2", (10, 30))])
def test_the_result_is_the_mean_and_an_ordinary_checkpoint(run, tmp_path, flag, steps):
    output = tmp_path / "mean"
    assert average(run, flag, "--output", output) == 0
    inputs, mean = [weights_of(run / f"checkpoint-{step}") for step in steps], weights_of(output)
    assert mean.keys() == inputs[0].keys()
    for name, tensor in mean.items():
        torch.testing.assert_close(tensor, torch.stack([weights[name] for weights in inputs]).mean(0))
        assert torch.equal(tensor, inputs[0][name]) == ("wte" in name)
    assert not (output / "optimizer.pt").exists()
    assert AutoModelForSeq2SeqLM.from_pretrained(output).generation_config.num_beams == 4
    assert Translator.load(output, engine="transformers").translate(["고양이 물"]) == ["cat water"]


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def swap_two_tokens(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("tokenizer.json", swap_two_tokens, "the target vocabulary"),
        ("source_tokenizer/tokenizer.json", swap_two_tokens, "the source vocabulary"),
        ("graftmt.json", lambda record: record.update(target_lang="de"), "the target language ('en' and 'de')"),
        ("config.json", lambda config: config["decoder"].update(n_head=1), "decoder.n_head"),
        ("config.json", lambda config: config["decoder"].update(n_layer=1), "decoder.n_layer"),
    ],
)
def test_checkpoints_that_do_not_match_are_refused(run, tmp_path, capsys, file, change, message):
    edit_json(run / "checkpoint-30" / file, change)
    assert average(run, "--all-checkpoints", "--output", tmp_path / "mean") == 2
    error = capsys.readouterr().err
    assert message in error
    assert "checkpoint-30" in error
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_another_dropout_is_no_mismatch(run, tmp_path):
    edit_json(run / "checkpoint-30" / "config.json", lambda config: config["decoder"].update(resid_pdrop=0.3))
    assert average(run, "--last=2", "--output", tmp_path / "mean") == 0


def test_a_diverged_checkpoint_is_refused(run, tmp_path, capsys):
    weights = weights_of(run / "checkpoint-10")
    next(iter(weights.values())).fill_(torch.nan)
    save_file(weights, run / "checkpoint-10" / "model.safetensors", {"format": "pt"})
    assert average(run, "--all-checkpoints", "--output", tmp_path / "mean") == 2
    assert "checkpoint-10 has weights that are not numbers" in capsys.readouterr().err


def test_nothing_is_overwritten_unasked(run, tmp_path, capsys):
    (output := tmp_path / "mean").mkdir()
    (output / "notes.txt").write_text("mine")
    for arguments, message in [
        ((run, "--last=2", "--output", output, "--overwrite"), "is not empty"),
        ((run, "--last=2", "--output", run / "checkpoint-30", "--overwrite"), "also an input"),
        ((run, "--last=4", "--output", output), "from 1 to 3"),
        ((run / "checkpoint-2", "--output", output), "two or more"),
    ]:
        assert average(*arguments) == 2
        assert message in capsys.readouterr().err
    output = tmp_path / "new"
    assert average(run, "--last=2", "--output", output) == 0
    (output / "notes.txt").write_text("mine")
    assert average(run, "--last=2", "--output", output) == 2
    assert average(run, "--last=2", "--output", output, "--overwrite") == 0
    assert (output / "notes.txt").read_text() == "mine"
    assert list(output.glob(".*")) == [output / LISTING]
