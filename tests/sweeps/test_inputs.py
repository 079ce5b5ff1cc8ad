"""Trials are ranked together only if they had the same data, model and settings."""

from pathlib import Path

import pytest

from graftmt.config.loading import to_yaml
from graftmt.sweeps import processes
from tests.support.reading import PAIRS, save, save_pairs
from tests.support.sweeps import WITH_CONFIG, write_sweep


def write_config(**train):
    data = {"source_lang": "ko", "target_lang": "en", "train": "data/*.tsv", "validation": "dev.tsv"}
    save(Path("base.yaml"), to_yaml({"model": {"encoder": "encoder"}, "data": data, "train": train}))


def write_inputs():
    save_pairs(Path("data/a.tsv"))
    save_pairs(Path("dev.tsv"))
    save(Path("encoder/model.safetensors"), "weights")
    write_config()
    Path("data/b.tsv").unlink(missing_ok=True)


def test_a_sweep_goes_on_only_with_the_inputs_that_it_began_with(sweep, refusal):
    write_inputs()
    write_sweep(command=WITH_CONFIG)
    sweep("--count=1")
    for change, named in [
        (lambda: save_pairs(Path("data/a.tsv"), PAIRS[::-1]), "the content of data.train"),
        (lambda: save_pairs(Path("data/b.tsv")), "the content of data.train"),
        (lambda: save_pairs(Path("dev.tsv"), PAIRS[:1]), "the content of data.validation"),
        (lambda: save(Path("encoder/model.safetensors"), "WEIGHTS"), "the content of model.encoder"),
        (lambda: write_config(num_train_epochs=9), "train.num_train_epochs"),
    ]:
        write_inputs()
        change()
        assert f"graftmt: {named} changed after trial-1" in refusal("--count=2")

    write_sweep(command=WITH_CONFIG, name="another")
    assert len(sweep("--count=1")) == 1
    write_sweep(command=WITH_CONFIG)
    write_inputs()
    write_config(gradient_accumulation_steps=4)
    assert len(sweep("--count=2")) == 2


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_change_while_the_sweep_runs_stops_it(refusal, monkeypatch, is_wrapped):
    def start(command, folder, *rest, plain=processes.start):
        if folder.name == "trial-2":
            save_pairs(Path("data/a.tsv"), PAIRS[:1])
        return plain(command, folder, *rest)

    write_inputs()
    write_sweep(**{} if is_wrapped else {"command": WITH_CONFIG})
    monkeypatch.setenv("WRAPPED_CONFIG", "base.yaml")
    monkeypatch.setattr(processes, "start", start)
    assert "the content of data.train changed after" in refusal()
    assert "trial-3" not in Path("starts.jsonl").read_text()


def test_the_file_that_failed_every_trial_may_be_mended(sweep, refusal):
    write_inputs()
    write_sweep([0.01], command=WITH_CONFIG)
    Path("trial-1.fail").touch()
    assert "then add --retry-failed" in refusal()
    Path("trial-1.fail").unlink()
    save_pairs(Path("data/a.tsv"), PAIRS[:1])
    assert sweep("--retry-failed")["trial-1"]["state"] == "finished"
