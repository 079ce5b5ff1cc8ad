"""Every command that writes, but for training: under random flags, users' files and faults, nothing is lost."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from graftmt import Translator
from graftmt.cli.main import main
from tests.support.faults import run_with_fault
from tests.support.outputs import write_lines
from tests.support.toy import toy_pairs, write_csv

PAIRS = toy_pairs(40, seed=7)
TRIALS = int(os.environ.get("GRAFTMT_FAULT_TRIALS", "7"))
CORPUS = "--config=ko2en.yaml --model.checkpoint=model --model.encoder=None --model.decoder=None --data.train=pairs.csv"


class Command(NamedTuple):
    words: str
    """Ends in the flag that names the output."""
    output: str
    variants: tuple[str, str]
    """Flags that give different results."""
    slips: tuple[str, ...]
    """Outputs that are an input or a user's own."""


COMMANDS = {
    "translate": Command(
        "translate model --output",
        "out.en",
        ("--input=a.ko", "--n-best=2"),
        ("a.ko", "link.ko", "hard.ko", "model/config.json"),
    ),
    "score": Command(
        "score a.en --ref=a.en --target-lang=en --resamples=0 --report",
        "out.html",
        ("--metrics=bleu", "--source=a.ko"),
        ("a.en", "link.ko", "mine.html"),
    ),
    "analyze": Command(
        f"analyze {CORPUS} --report", "out.html", ("--json", "--data.validation_pairs=9"), ("mine.html", "link.html")
    ),
    "evaluate": Command(
        "evaluate --data=pairs.csv --no-loss --resamples=0 --metrics=bleu --output",
        "out",
        ("model", "./model/ model/../model"),
        ("mine", "model", "a.ko"),
    ),
    "export": Command(
        "export model --data=pairs.csv --output",
        "out",
        ("--generate.num_beams=1", "--generate.num_beams=2"),
        ("mine", "model", "other"),
    ),
    "average": Command("average --output", "out", ("model other", "other model model"), ("mine", "model", "other")),
    "tokenizer": Command(
        "tokenizer --tokenizer.text=a.en --tokenizer.model=char_bpe --tokenizer.output_dir",
        "out",
        ("--tokenizer.vocab_size=40", "--tokenizer.vocab_size=50"),
        ("mine", "model", "."),
    ),
}
NAMES_IN_THE_WAY = ["notes.txt", "translations/1-mine.txt", "source_tokenizer/notes.txt", "my_vocabulary.json"]


@pytest.fixture
def inputs(tmp_path, monkeypatch, toy_checkpoint):
    """The working folder's files by name, of which none may change."""
    monkeypatch.chdir(tmp_path)
    write_csv(Path("pairs.csv"), PAIRS)
    for name, lines in zip(("a.ko", "a.en"), zip(*PAIRS, strict=True), strict=True):
        write_lines(Path(name), lines)
    shutil.copytree(toy_checkpoint, "model")
    shutil.copytree(toy_checkpoint, "other")
    generation = Path("other/generation_config.json")
    generation.write_text(json.dumps(json.loads(generation.read_bytes()) | {"num_beams": 3}))
    Path("mine").mkdir()
    for name in ("mine.html", "mine/scores.json", "mine/report.html", "mine/config.json"):
        Path(name).write_text("mine")
    Path("link.ko").symlink_to("a.ko")
    Path("link.html").symlink_to("mine.html")
    Path("hard.ko").hardlink_to("a.ko")
    return contents(Path())


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {file: file.read_bytes() for file in files if file.is_file()}


def result_in(output, mine):
    """What a whole result must equal. Pages and scores hold timings, so only their ends count."""
    return {
        file: content[-8:] if file.suffix == ".html" else content[-4:] if file.name == "scores.json" else content
        for file, content in contents(output).items()
        if file not in mine and not any(part.startswith(".") for part in file.parts)
    }


def random_fault(generator, changes):
    if generator.random() < 0.25:
        return {"file_bytes": generator.choice([0, 100, 400])}
    return {"signal": generator.choice([signal.SIGKILL, signal.SIGINT]), "at": generator.randint(1, changes)}


def assert_ended_plainly(outcome, fault):
    assert outcome.status in (0, 2, 130, -signal.SIGKILL), (fault, outcome)
    assert "Traceback" not in outcome.log


@pytest.mark.parametrize("name", COMMANDS)
def test_no_input_or_users_file_changes_and_the_last_whole_result_survives(inputs, name):
    command, generator, mine = COMMANDS[name], random.Random(name), dict(inputs)
    output = Path(command.output)
    if name in ("translate", "evaluate"):
        Translator.load("model", device="cpu")

    def run(variant, target, overwrite, **fault):
        words = f"{command.words}={target} {variant}{' --overwrite' * overwrite}".split()
        outcome = run_with_fault(words, stdin="a.ko", **fault)
        assert_ended_plainly(outcome, fault)
        assert {file: file.read_bytes() for file in mine} == mine, (words, fault)
        return outcome

    whole = {}
    for variant in command.variants:
        unbroken = run(variant, output, overwrite=True)
        assert unbroken.status == 0, unbroken.log
        whole[variant] = result_in(output, mine)
    assert run(generator.choice(command.variants), generator.choice(command.slips), overwrite=False).status == 2
    for slip in command.slips:
        assert run(generator.choice(command.variants), slip, overwrite=True).status == 2

    for _ in range(TRIALS):
        if output.is_dir():
            (file := output / generator.choice(NAMES_IN_THE_WAY)).parent.mkdir(exist_ok=True)
            mine[file] = generator.randbytes(8)
            file.write_bytes(mine[file])
        before, exactly_before = result_in(output, mine), contents(output)
        variant, overwrite = generator.choice(command.variants), generator.random() < 0.85
        fault = random_fault(generator, unbroken.changes)
        outcome = run(variant, output, overwrite, **fault)
        if outcome.status == -signal.SIGKILL and output.is_dir():
            # Any later command finishes a move that was cut short.
            assert "add --overwrite" in run(variant, output, overwrite=False).log
        after = result_in(output, mine)
        assert after in (before, whole[variant]), (variant, fault)
        assert after == whole[variant] or outcome.status != 0
        if not overwrite:
            assert outcome.status != 0
            assert exactly_before.items() <= contents(output).items()
        elif "file_bytes" in fault:
            assert re.search(rf"The disk is full.* for \S*({command.output}|corpora)\.", outcome.log), outcome.log


def test_prepare_leaves_a_whole_cache_after_any_fault(inputs):
    generator, mine = random.Random(0), dict(inputs)
    Path("cache/corpora").mkdir(parents=True)
    Path("cache/corpora/notes.txt").write_text("mine")
    mine |= contents(Path("cache"))
    words = f"prepare {CORPUS} --data.cache_dir=cache".split()
    unbroken = run_with_fault(words)
    assert unbroken.status == 0, unbroken.log
    [entry] = Path("cache/corpora").glob("*/corpus")
    whole = contents(entry)
    for _ in range(TRIALS):
        file = generator.choice(sorted(whole))
        os.truncate(file, generator.randrange(len(whole[file]) - 1))
        fault = random_fault(generator, unbroken.changes)
        outcome = run_with_fault(words, **fault)
        assert_ended_plainly(outcome, fault)
        if "file_bytes" in fault:
            assert f"The disk is full, or a quota is used up, for {entry}." in outcome.log
        assert main(words) == 0
        assert contents(entry) == whole
        assert not list(entry.parent.glob(".*"))
        assert {file: file.read_bytes() for file in mine} == mine


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_behind_standard_output_is_named(tmp_path):
    text = write_lines(tmp_path / "a.en", ["a cat"])
    command = [sys.executable, "-m", "graftmt", "score", text, "--ref", text, "--target-lang=en", "--json"]
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("graftmt: The disk is full") and process.stderr.count("\n") == 1


SCORE = "score a.en --ref=a.en --resamples=0"
EVALUATE = "evaluate model --no-loss --resamples=0"
TOKENIZER = "tokenizer --tokenizer.text=a.en --tokenizer.model=char_bpe --tokenizer.output_dir=out"
UNTAUGHT = TOKENIZER.replace(" --tokenizer.text=a.en", "")
TRANSLATE = "translate model --input=a.ko"
PREPARE = "prepare --model.checkpoint=model"
LANGUAGES = "--data.source_lang=ko --data.target_lang=en"
PAIRED = f"--data.train=pairs.csv {LANGUAGES}"


@pytest.mark.parametrize(
    ("command", "advice", "followed"),
    [
        (SCORE, "as in --target-lang en", "{} --target-lang en"),
        (f"{SCORE} --target-lang=en --source=a.ko", "Add --report PAGE.html", "{} --report PAGE.html"),
        (EVALUATE, "Give --data FILE", "{} --data pairs.csv"),
        (f"{EVALUATE} --data.encoding=utf-8", "applies to --data and --ref. Give one", "{} --data pairs.csv"),
        (f"{EVALUATE} --data.columns=[1,2]", "applies to --data FILE. Give that too", "{} --data pairs.csv"),
        (f"{EVALUATE} --data=pairs.csv --split=test", "Leave it out", f"{EVALUATE} --data=pairs.csv"),
        ("export model --output=out --data.encoding=utf-8", "--data FILE. Give that too", "{} --data pairs.csv"),
        (
            "export model --output=out --generate.repetition_penalty=2",
            "`graftmt translate` runs it on transformers",
            "translate model --input=a.ko --generate.repetition_penalty=2",
        ),
        ("average model --output=out", "Give two or more different checkpoints", "average model other --output=out"),
        (UNTAUGHT, "--tokenizer.text=FILE", "{} --tokenizer.text=a.en"),
        (f"{UNTAUGHT} {PAIRED}", "--tokenizer.side=source, target or both", "{} --tokenizer.side=both"),
        (f"{PREPARE} {LANGUAGES}", "as in --data.train=pairs.csv", "{} --data.train=pairs.csv"),
        (
            f"{PREPARE} --data.train=pairs.csv --data.target_lang=en",
            "as in --data.source_lang=ko",
            "{} --data.source_lang=ko",
        ),
        (f"{TRANSLATE} --batch-tokens=0", "Set --batch-tokens to 1 or more", "{} --batch-tokens=1"),
        (f"{TRANSLATE} --device=cuda:99", "Use --device auto", "{} --device auto"),
        (f"{TRANSLATE} --generate.num_beams", "given as --section.key=value", "{}=2"),
    ],
)
def test_a_refusals_advice_works(inputs, capsys, command, advice, followed):
    assert main(command.split()) == 2
    assert advice in capsys.readouterr().err
    assert main(followed.format(command).split()) == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_overwrite_works_where_it_is_suggested(inputs, capsys, name):
    command = COMMANDS[name]
    words = f"{command.words}={command.output} {command.variants[0]}".split()
    assert [main(words), main(words)] == [0, 2]
    assert "add --overwrite" in capsys.readouterr().err
    assert main([*words, "--overwrite"]) == 0


@pytest.mark.parametrize("setting", ["--config=out/training.yaml", "--tokenizer.compare_with=out"])
def test_a_tokenizer_that_is_read_is_not_replaced(inputs, capsys, setting):
    assert main(TOKENIZER.split()) == 0
    before = contents(Path("out"))
    assert main([*TOKENIZER.split(), setting, "--overwrite"]) == 2
    assert "also an input" in capsys.readouterr().err
    assert contents(Path("out")) == before
