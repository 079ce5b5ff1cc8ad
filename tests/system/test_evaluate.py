import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from graftmt.cli.main import main
from graftmt.config.loading import read_yaml, to_yaml
from graftmt.corpus.digests import DIGESTS
from graftmt.scoring.metrics import score_corpus
from tests.support.browser import MARKUP, open_page
from tests.support.outputs import write_lines
from tests.support.tiny import tiny_seq2seq
from tests.support.toy import toy_pairs, write_csv

PAIRS = toy_pairs(12, seed=5, lengths=(4, 5))


@pytest.fixture(scope="module")
def run(tmp_path_factory, toy_checkpoint):
    """A real run, on references that it cannot get all right. It has two validation sets and a test set."""
    folder = tmp_path_factory.mktemp("evaluate")

    def corpus(name, count, seed):
        return write_csv(
            folder / f"{name}.csv", [(ko, f"{en} too") for ko, en in toy_pairs(count, seed, lengths=(3, 6))]
        )

    settings = {
        "model.checkpoint": toy_checkpoint,
        "data.source_lang": "ko",
        "data.target_lang": "en",
        "data.train": corpus("train", 100, 1),
        "data.validation": {"talk": str(corpus("talk", 20, 2)), "news": str(corpus("news", 10, 3))},
        "data.test": corpus("test", 15, 4),
        "data.max_target_tokens": 20,
        "generate.num_beams": 2,
        "wandb.mode": "disabled",
        "train.output_dir": folder / "run",
        "train.save_total_limit": 2,
        "train.metrics": ["bleu", "chrf", "rouge"],
        "train.per_device_train_batch_size": 8,
        "train.max_steps": 4,
        "train.eval_steps": 2,
        "train.save_steps": 2,
    }
    assert main(["train", *(f"--{key}={value}" for key, value in settings.items())]) == 0
    return folder / "run"


@pytest.fixture
def evaluate(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "pairs.csv", PAIRS)

    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(["evaluate", *map(str, arguments), "--json", "--resamples=100"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return call


@pytest.mark.parametrize(("flags", "name"), [((), "talk"), (("--split=news",), "news"), (("--split=test",), "test")])
def test_a_run_gives_the_figures_in_its_results(evaluate, run, flags, name):
    expected = json.loads((run / "results.json").read_bytes())["scores"][name]
    assert {"bleu", "chrf", "rougeL", "loss", "length_ratio", "bleu_signature"} <= expected.keys()
    assert 0 < expected["bleu"] < 100
    [system] = evaluate(run, *flags)
    assert {key: system[key] for key in expected} == expected
    [saved] = Path("runs/evaluations").glob("*/translations/*.txt")
    assert saved.read_bytes() == (run / "translations" / f"{name}.txt").read_bytes()


def test_a_real_runs_report(run):
    bleu = json.loads((run / "results.json").read_bytes())["scores"]["test"]["bleu"]
    with open_page(run / "report.html") as page:
        assert page.inner_text("#scores tbody tr:last-child td") == f"{bleu:.2f}"
        assert page.locator('[aria-label="BLEU by Step"] figcaption span').all_inner_texts() == ["talk", "news"]
        assert page.locator("#samples .output").count() > 0


def test_all_checkpoints_are_compared_with_the_first(evaluate, run):
    first, second = evaluate(run, "--all-checkpoints", "--no-loss", "--engine=transformers", "--output=out")
    assert [first["system"], second["system"]] == [str(run / "checkpoint-2"), str(run / "checkpoint-4")]
    assert ("bleu_p_value" in first, "bleu_p_value" in second, "loss" in first) == (False, True, False)
    assert json.loads(Path("out/scores.json").read_bytes()) == [first, second]
    assert sorted(path.name for path in Path("out/translations").iterdir()) == [
        "1-run_checkpoint-2.txt",
        "2-run_checkpoint-4.txt",
    ]


def test_references_are_scored_as_written_and_not_as_the_model_could_write_them(evaluate, toy_checkpoint, tmp_path):
    # Past the length limit, outside the vocabulary, and with spacing that a tokenizer would change.
    references = [f"{english}  ﬁn , naïve {'river ' * 30}" for _, english in PAIRS]
    files = write_lines(tmp_path / "a.ko", [korean for korean, _ in PAIRS]), write_lines(tmp_path / "a.en", references)
    [system] = evaluate(
        toy_checkpoint, "--data", *files, "--data.max_target_tokens=16", "--output=out", "--metrics=ter"
    )
    command = [sys.executable, "-m", "sacrebleu", files[1], "-i", *Path("out/translations").iterdir(), "-b", "-w", "10"]
    expected = json.loads(subprocess.check_output([*command, "-m", "bleu", "chrf", "ter"]))
    assert [system["bleu"], system["chrf"], system["ter"]] == pytest.approx(expected, abs=1e-9)
    assert system["length_ratio"] < 0.2
    assert system["sentences_per_second"] > 0


def test_further_references_stay_on_their_lines(evaluate, toy_checkpoint, tmp_path):
    sources, right = map(list, zip(*PAIRS, strict=True))
    wrong = [MARKUP] * len(PAIRS)
    files = [
        write_lines(tmp_path / name, [*lines[:3], "", *lines[3:]])
        for name, lines in {"a.ko": sources, "a.en": wrong, "b.en": right}.items()
    ]
    [system] = evaluate(toy_checkpoint, "--data", *files[:2], "--ref", files[2], "--output=out")
    translations = next(Path("out/translations").iterdir()).read_text().splitlines()
    assert system.items() >= score_corpus(translations, [wrong, right], "en").items()
    assert system["bleu"] > 80


def test_an_export_is_scored_beside_its_checkpoint_with_no_loss(evaluate, toy_checkpoint):
    assert main(["export", str(toy_checkpoint), "--output=export"]) == 0
    exported, original = evaluate("export", toy_checkpoint, "--data=pairs.csv")
    assert exported["bleu"] == original["bleu"]
    assert ("loss" in exported, "loss" in original) == (False, True)


def test_scores_go_to_wandb_only_when_asked(evaluate, toy_checkpoint, tmp_path):
    evaluate(toy_checkpoint, "--data=pairs.csv", "--no-loss")
    assert not (tmp_path / "wandb").exists()
    [system] = evaluate(toy_checkpoint, "--data=pairs.csv", "--no-loss", "--wandb.project=toy")
    [table] = tmp_path.glob("wandb/offline-run-*/files/media/table/*.json")
    logged = json.loads(table.read_bytes())
    assert dict(zip(logged["columns"], logged["data"][0], strict=True))["bleu"] == system["bleu"]


def test_mistakes_are_named(evaluate, run, toy_checkpoint, tmp_path):
    write_lines(tmp_path / "short.en", ["cat"])
    record = shutil.copytree(toy_checkpoint, tmp_path / "german") / "graftmt.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"target_lang": "de"}))
    for arguments, message in [
        ((toy_checkpoint,), "Give --data FILE"),
        ((toy_checkpoint, "--all-checkpoints"), "no checkpoint-N folders"),
        ((run, "--split=tets"), "news, talk, test"),
        ((run, "--ref=short.en"), "short.en has 1 lines"),
        ((run, "--metrics=meteor"), "Unknown metric"),
        ((run, "--output=."), "--overwrite"),
        ((run, "--data=absent.csv"), "absent.csv"),
        ((run, "--data.columns=a,b"), "applies to --data"),
        ((run, "--data=pairs.csv", "--split=test"), "Leave it out"),
        ((run, "german"), "german translates ko to de"),
    ]:
        assert message in evaluate(*arguments, status=2)
    assert not list(tmp_path.glob("runs/evaluations/*"))


def test_overwrite_replaces_only_the_commands_own_kind_of_folder(evaluate, run, toy_checkpoint, tmp_path, capsys):
    shutil.copytree(run, "run")
    write_lines(tmp_path / "text.en", [target for _, target in PAIRS])
    commands = {
        "evaluation": f"evaluate {toy_checkpoint} --data=pairs.csv --no-loss --resamples=0 --output",
        "checkpoint": "average run --all-checkpoints --output",
        "export": f"export {toy_checkpoint} --output",
        "tokenizer": "tokenizer --tokenizer.text=text.en --tokenizer.output_dir",
    }

    def write(kind, folder):
        return main([*f"{commands[kind]}={folder}".split(), "--overwrite"])

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    for kind in [*commands, *commands]:
        assert write(kind, kind) == 0
    before = contents()
    parts_of_the_run = ["run", "run/final", "run/final/source_tokenizer", "run/translations", "run/checkpoint-99"]
    for kind in commands:
        for folder in [*(commands.keys() - {kind}), *parts_of_the_run, "."]:
            capsys.readouterr()
            assert write(kind, folder) == 2
            assert "Choose another folder." in capsys.readouterr().err
    assert contents() == before


def test_a_split_that_is_asked_for_must_be_there(evaluate, toy_checkpoint, tmp_path):
    (tmp_path / "corpus").mkdir()
    write_csv(tmp_path / "corpus/train.csv", PAIRS)
    assert "corpus has no test split" in evaluate(toy_checkpoint, "--data=corpus", "--split=test", status=2)
    write_csv(tmp_path / "corpus/test.csv", PAIRS[:3])
    evaluate(toy_checkpoint, "--data=corpus", "--split=test", "--no-loss", "--output=out")
    assert len(next(Path("out/translations").iterdir()).read_text().splitlines()) == 3


def test_overwrite_spares_users_files_among_the_translations(evaluate, toy_checkpoint, tmp_path):
    flags = ("--no-loss", "--output=out", "--overwrite")
    evaluate(toy_checkpoint, toy_checkpoint, "--data=pairs.csv", *flags)
    mine = write_csv(tmp_path / "out/translations/mine.csv", PAIRS)
    evaluate(toy_checkpoint, "--data", mine, *flags)
    [ours] = set(Path("out/translations").resolve().iterdir()) - {mine}
    assert mine.read_bytes() == Path("pairs.csv").read_bytes()
    assert "also an input" in evaluate(toy_checkpoint, "--data=pairs.csv", "--ref", ours, *flags, status=2)


def test_a_model_that_records_no_languages_takes_the_flags_that_are_suggested(evaluate):
    model = tiny_seq2seq("plain", "bart")
    command = (model, "--data=pairs.csv", "--no-loss", "--engine=transformers", "--generate.max_new_tokens=3")
    assert "Give --data.source_lang and --data.target_lang" in evaluate(*command, status=2)
    assert evaluate(*command, "--data.source_lang=ko", "--data.target_lang=en")[0]["sentences"] == len(PAIRS)


@pytest.fixture
def mixed(run, evaluate, tmp_path, monkeypatch):
    """A moved run with no cache, and `mixed.csv`: five pairs that it trained on, then `held_out.csv`'s."""
    shutil.copytree(run, "moved")
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path / "empty-cache"))
    trained = [(f"{ko}!", f"{en} too") for ko, en in toy_pairs(5, 1, lengths=(3, 6))]
    held_out = [(ko, f"moon {en}") for ko, en in toy_pairs(15, 4, lengths=(3, 6))]
    write_csv(tmp_path / "trained.csv", trained)
    write_csv(tmp_path / "held_out.csv", held_out)
    write_csv(tmp_path / "mixed.csv", trained + held_out)


def change_config(run, section, **settings):
    config = read_yaml(Path(run, "config.yaml"))
    Path(run, "config.yaml").write_text(to_yaml(config | {section: config[section] | settings}), "utf-8")


def test_the_overlap_with_training_is_given_with_the_scores_without_it(evaluate, mixed, toy_checkpoint, capsys):
    change_config("moved", "data", train="gone.csv")
    systems = evaluate("moved", toy_checkpoint, "--data=mixed.csv", "--no-loss", "--output=out")
    assert [system["overlap"] for system in systems] == [5, None]
    clean = evaluate("moved", toy_checkpoint, "--data=held_out.csv", "--no-loss")
    assert (clean[0]["overlap"], "without_overlap" in clean[0]) == (0, False)
    for system, expected in zip(systems, clean, strict=True):
        assert {"sentences", "bleu", "bleu_ci", "chrf", "rougeL"} <= system["without_overlap"].keys()
        assert system["without_overlap"] == pytest.approx({key: expected[key] for key in system["without_overlap"]})
    assert "bleu_p_value" in systems[1]["without_overlap"]
    assert systems[0]["bleu"] != clean[0]["bleu"]

    notice, bleu = "5 of the 20 sources were trained on", f"{clean[0]['bleu']:.2f}"
    assert main(["evaluate", "moved", "--data=mixed.csv", "--no-loss", "--resamples=0"]) == 0
    assert bleu in capsys.readouterr().out.split(notice)[1].split("Without overlap")[1]
    with open_page(Path("out/report.html").resolve()) as page:
        assert notice in page.inner_text(".notice")
        assert page.inner_text("#without-overlap tbody td b") == bleu

    [system] = evaluate("moved", "--data=trained.csv", "--no-loss")
    assert (system["overlap"], system["without_overlap"]) == (5, {"sentences": 0})
    assert list(Path("moved").rglob(DIGESTS.name)) == [Path("moved", DIGESTS)]


def test_a_later_stage_has_the_overlap_of_the_run_that_it_began_from(evaluate, mixed):
    shutil.copytree("moved", "second")
    np.savez("second" / DIGESTS, seed=0, keys=np.array([1], np.uint64))
    assert evaluate("second", "--data=mixed.csv", "--no-loss")[0]["overlap"] == 0
    change_config("second", "model", checkpoint="moved/final")
    assert evaluate("second", "--data=mixed.csv", "--no-loss")[0]["overlap"] == 5


def test_a_run_with_no_digests_has_its_corpus_read_again_if_it_can_be(mixed, capsys):
    def overlap_and_log():
        assert main(["evaluate", "moved", "--data=mixed.csv", "--no-loss", "--json", "--resamples=0"]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out)[0]["overlap"], re.findall("an estimate|not checked|is damaged", printed.err)

    os.truncate("moved" / DIGESTS, 100)
    assert overlap_and_log() == (None, ["not checked", "is damaged"])
    ("moved" / DIGESTS).unlink()
    assert overlap_and_log() == (5, [])
    change_config("moved", "data", train="trained.csv")
    assert overlap_and_log() == (5, ["an estimate"])
    change_config("moved", "data", train="gone.csv")
    assert overlap_and_log() == (None, ["not checked"])
