"""A run stores no weights twice."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from graftmt import Translator
from graftmt.model.checkpoints import load_model
from tests.support.jobs import EVERY_WEIGHT, assert_same_weights, read, saved_steps, train_here


def stored_bytes(folder):
    return sum({(stat := file.stat()).st_ino: stat.st_size for file in folder.rglob("*.safetensors")}.values())


def test_checkpoints_share_their_frozen_weights_and_final_shares_all(toy_command, run_folder, tmp_path):
    assert train_here(toy_command(save_total_limit=3)) == 0
    frozen, trained = (file.stat().st_size for file in sorted(run_folder.glob("final/*.safetensors")))
    assert saved_steps(run_folder) == [4, 8, 12] and stored_bytes(run_folder) == frozen + 3 * trained

    best = load_model(run_folder / f"checkpoint-{read(run_folder)['best_step']}").state_dict()
    alone = (run_folder / "final").rename(tmp_path / "alone")
    shutil.rmtree(run_folder)
    stock, report = AutoModelForSeq2SeqLM.from_pretrained(alone, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    torch.testing.assert_close(stock.state_dict(), best, rtol=0, atol=0)


def test_by_default_a_finished_run_keeps_the_newest_and_the_best_and_trains_on(toy_command, run_folder):
    for steps in (12, 20):
        assert train_here(toy_command(max_steps=steps)) == 0
        assert saved_steps(run_folder) == sorted({read(run_folder)["best_step"], steps})


@pytest.mark.parametrize("settings", [{}, EVERY_WEIGHT], ids=["shards", "one file"])
def test_saving_a_model_over_final_leaves_the_checkpoint(toy_command, run_folder, settings):
    assert train_here(toy_command(max_steps=4, **settings)) == 0
    assert (run_folder / "final/model.safetensors").exists() == bool(settings)
    before = {name: weight.clone() for name, weight in load_model(run_folder / "final").state_dict().items()}
    model = load_model(run_folder / "final")
    zeros = {name: torch.zeros_like(weight) for name, weight in before.items()}
    model.save_pretrained(run_folder / "final", state_dict=zeros)
    (run_folder / "final/generation_config.json").write_text("{}")
    torch.testing.assert_close(load_model(run_folder / "checkpoint-4").state_dict(), before, rtol=0, atol=0)
    assert read(run_folder / "checkpoint-4", "generation_config.json")


def test_a_final_in_one_file_gives_way_to_shards(toy_command, finished):
    load_model(finished / "final").save_pretrained(finished / "final")
    assert train_here(toy_command(max_steps=20)) == 0
    assert not (finished / "final/model.safetensors").exists()
    best = load_model(finished / f"checkpoint-{read(finished)['best_step']}").state_dict()
    torch.testing.assert_close(load_model(finished / "final").state_dict(), best, rtol=0, atol=0)


def test_a_disk_without_hard_links_gets_copies(toy_command, run_folder, unbroken, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert train_here(toy_command()) == 0
    assert {file.stat().st_nlink for file in run_folder.rglob("*.safetensors")} == {1}
    assert_same_weights(unbroken, run_folder)


def test_the_conversion_for_the_final_scores_serves_the_first_translation(toy_command, run_folder):
    assert train_here(toy_command()) == 0
    converted = set(Path(os.environ["GRAFTMT_CACHE"]).glob("ctranslate2/*"))
    assert Translator.load(run_folder, device="cpu").engine.name == "ctranslate2"
    assert set(Path(os.environ["GRAFTMT_CACHE"]).glob("ctranslate2/*")) == converted
