import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graftmt.cli.main import main
from graftmt.scoring.metrics import score_corpus
from tests.support.browser import MARKUP, open_page
from tests.support.outputs import write_lines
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
    [system] = evaluate(toy_checkpoint, "--data", *files, "--data.max_target_tokens=16", "--output=out")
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
