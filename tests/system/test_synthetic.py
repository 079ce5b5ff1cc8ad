"""`data.synthetic`, with a teacher that has learnt the toy task from Korean to English."""

import json
import shutil

import pytest

from graftmt import Translator
from graftmt.config import load_config
from graftmt.decoding import remembered
from graftmt.training.inputs import prepare_inputs
from tests.support.jobs import TERMINATED, assert_same_weights, stop_at, train_here
from tests.support.toy import toy_pairs

PAIRS = toy_pairs(60, seed=5)
BACKWARDS = {"data__source_lang": "en", "data__target_lang": "ko"}


@pytest.fixture
def command(toy_command, toy_checkpoint, tmp_path):
    def with_text(lines=None, model=toy_checkpoint, entry=None, **settings):
        text = tmp_path / "text.txt"
        text.write_text("\n".join([source for source, _ in PAIRS] if lines is None else lines), encoding="utf-8")
        synthetic = json.dumps([{"text": str(text), "model": str(model), **(entry or {})}])
        return toy_command(data__synthetic=synthetic, data__cache_dir=tmp_path / "cache", **settings)

    return with_text


def made(arguments):
    tokenizers, corpus = prepare_inputs(load_config(None, arguments))
    (source,) = corpus.synthetic
    sides = tokenizers.source_side.decode(source.input_ids.to_pylist()), tokenizers.decode(source.labels.to_pylist())
    return source, [(one.strip(), other.strip()) for one, other in zip(*sides, strict=True)], corpus


@pytest.mark.parametrize(("settings", "name"), [({}, "distilled pairs"), (BACKWARDS, "back-translated pairs")])
def test_the_texts_language_decides_its_side_and_held_out_sentences_are_left_out(command, settings, name):
    validation = made(command(**settings))[2].validation["validation"]
    held_out = validation.references if settings else validation.sources
    source, pairs, _ = made(command([*held_out, *dict(PAIRS)], entry={"keep": 1, "weight": 2}, **settings))
    wanted = [pair[::-1] if settings else pair for pair in PAIRS if pair[0] not in held_out]
    assert (source.name, pairs, source.per_epoch) == (name, wanted, 2 * len(wanted))


def test_flagged_lines_and_the_least_confident_are_left_out(command, toy_checkpoint):
    lines = [*dict(PAIRS), "고양이 1234 개", "cat and dog", "12"]
    found = dict(zip(lines, Translator.load(toy_checkpoint).translate_in_detail(lines), strict=True))
    kept = {source for source, _ in made(command(lines, entry={"keep": 0.5}, data__validation_pairs=0))[1]}
    assert len(kept) == 30 and kept < set(dict(PAIRS))
    assert min(found[line].confidence for line in kept) >= max(found[x].confidence for x in set(dict(PAIRS)) - kept)


def test_a_stopped_job_goes_on_and_a_moved_model_translates_nothing_again(
    command, toy_checkpoint, tmp_path, monkeypatch
):
    asked, translate = [], Translator.translate_in_detail

    def counted(self, lines, **options):
        asked.append(len(lines))
        if asked == [25, 25]:
            raise KeyboardInterrupt
        return translate(self, lines, **options)

    monkeypatch.setattr(remembered, "PART_LINES", 25)
    monkeypatch.setattr(Translator, "translate_in_detail", counted)
    with pytest.raises(KeyboardInterrupt):
        made(command())
    _, pairs, _ = made(command())
    assert asked == [25, 25, 25, 10]
    assert made(command(model=shutil.copytree(toy_checkpoint, tmp_path / "moved")))[1] == pairs and len(asked) == 4
    next((tmp_path / "cache/translations").glob("*/*.json")).write_text("{")
    assert made(command())[1] == pairs and len(asked) == 5


def test_a_run_trains_on_them_resumes_exactly_and_refuses_other_text(command, run_folder, tmp_path, capsys):
    assert train_here(command(output_dir=tmp_path / "unbroken")) == 0
    assert " distilled pairs" in capsys.readouterr().err.partition("Epoch ")[2]
    assert train_here(command(), stop_at(5)) == TERMINATED
    assert train_here(command(list(dict(PAIRS))[:30])) == 2
    assert "data.synthetic" in capsys.readouterr().err
    assert train_here(command()) == 0
    assert_same_weights(tmp_path / "unbroken", run_folder)


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (list(dict(PAIRS).values()), {}, "is in en, but"),
        ([], {}, "holds no sentence"),
        (["고양이 1234"], {}, "no translation by"),
        (None, {"model": "runs/missing"}, "data.synthetic: "),
        (None, {"entry": {"text": "missing.ko"}}, "missing.ko"),
        (None, {"entry": {"keep": 80}}, "keep"),
        (None, {"data__target_lang": "de", "data__columns": "1,2"}, "Give a model between the run's two languages"),
    ],
)
def test_a_mistake_is_named(command, capsys, lines, settings, message):
    assert train_here(command(lines, **settings)) == 2
    assert message in capsys.readouterr().err
