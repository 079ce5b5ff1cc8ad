"""Runs from `model.checkpoint`."""

import shutil

import pytest
import torch

import graftmt
from graftmt.cli.main import main
from graftmt.model.checkpoints import load_model
from tests.support.jobs import TERMINATED, Job, assert_same_weights, read, stop_at, train_here
from tests.support.toy import EXTRA_WORDS, WORDS, toy_pairs, write_csv


@pytest.fixture
def first(unbroken, toy_checkpoint, tmp_path):
    """A run whose model has learnt the toy task."""
    run = shutil.copytree(unbroken, tmp_path / "first")
    shutil.copytree(toy_checkpoint, run / "final", dirs_exist_ok=True)
    return run


@pytest.fixture
def adapt(toy_command, first, tmp_path):
    """The domain has new words, and another word for the cat."""
    words = WORDS | EXTRA_WORDS | {"고양이": "dog"}
    domain = write_csv(tmp_path / "domain.csv", toy_pairs(400, seed=3, words=words))
    settings = {"model__checkpoint": first, "data__train": domain, "data__validation_pairs": 40}
    return lambda **more: toy_command(**settings | {"bridge_learning_rate": None} | more)


def test_a_run_reports_its_gain_and_what_it_forgot(adapt, first, run_folder, capsys):
    assert train_here(adapt(max_steps=60, eval_steps=None, save_steps=None, anchor_strength=0)) == 0
    changes = read(run_folder)["adaptation"]
    own, earlier = changes["validation"], changes["first's validation"]
    assert own["after"]["bleu"] == read(run_folder)["scores"]["validation"]["bleu"] > own["before"]["bleu"]
    assert own["after"]["chrf_p_value"] < 0.05
    before, after = graftmt.evaluate([first, run_folder], overrides={"generate.max_new_tokens": 8})
    assert (earlier["before"]["chrf"], earlier["after"]["chrf"]) == (before["chrf"], after["chrf"])
    assert after["chrf"] < before["chrf"]
    assert "first's validation" in capsys.readouterr().out
    assert "Before and after adapting" in (run_folder / "report.html").read_text("utf-8")


def test_by_default_it_stays_nearer_its_start_and_still_resumes_exactly(adapt, first, run_folder, tmp_path):
    def distance(run):
        pairs = zip(
            load_model(run / "checkpoint-12").parameters(), load_model(first / "final").parameters(), strict=True
        )
        return torch.cat([(one - other).flatten() for one, other in pairs]).norm()

    Job(adapt(output_dir=tmp_path / "free", anchor_strength=0)).succeed()
    Job(adapt(output_dir=tmp_path / "unbroken")).succeed()
    assert distance(tmp_path / "unbroken") < 0.9 * distance(tmp_path / "free")
    assert Job(adapt(), stop_at(7)).wait() == [TERMINATED]
    Job(adapt()).succeed()
    assert_same_weights(tmp_path / "unbroken", run_folder)


def test_evaluate_scores_each_data_apart_with_what_was_kept(toy_checkpoint, tmp_path, capsys):
    plain = write_csv(tmp_path / "plain.csv", toy_pairs(8))
    marked = write_csv(tmp_path / "marked.csv", [("개 %s 새 25", "dog %s bird 25"), ("물 고양이", "water cat")])
    output = tmp_path / "out"
    assert main(["evaluate", str(toy_checkpoint), f"--data={plain}", f"--data={marked}", f"--output={output}"]) == 0
    printed, (first, second) = capsys.readouterr().out, read(output, "scores.json")
    assert "On plain.csv:" in printed and "On marked.csv:" in printed and "1 (number, span)" in printed
    assert (first["data"], first["bleu"], first["flagged"]) == ("plain.csv", pytest.approx(100), 0)
    assert (second["numbers_kept"], second["spans_kept"], second["doubtful"][0]["line"]) == (0, 0, 1)
    assert "Lines to distrust" in (output / "report-2.html").read_text("utf-8")

    sets = {"one": plain, "other": [("물 고양이", "water cat")]}
    scores = graftmt.evaluate(toy_checkpoint, sets, glossary={"물": "water"})
    assert [(row["data"], row["sentences"]) for row in scores] == [("one", 8), ("other", 1)]
    assert "terms_kept" in scores[1] and "numbers_kept" not in scores[1]
