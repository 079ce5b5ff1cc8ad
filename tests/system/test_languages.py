"""Languages and their settings, through whole commands."""

import json
import shutil

import pytest
from tokenizers import Tokenizer, normalizers

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.dataset.synthetic import monolingual
from tests.support.jobs import EVERY_WEIGHT, read, train_here
from tests.support.reading import save
from tests.support.tiny import tiny_decoder
from tests.support.toy import toy_pairs, write_csv


def test_a_model_writes_the_punctuation_that_its_tokenizer_folds(toy_command, run_folder, tmp_path):
    decoder = tiny_decoder(tmp_path / "decoder", "xlm-roberta")
    tokenizer = Tokenizer.from_file(str(decoder / "tokenizer.json"))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.save(str(decoder / "tokenizer.json"))
    corpus = write_csv(tmp_path / "pairs.csv", [(source, f"{target}？") for source, target in toy_pairs(300)])
    settings = {"data__train": corpus, "model__decoder": decoder, "max_steps": 60, "eval_steps": 60, "save_steps": 60}
    assert train_here(toy_command(**EVERY_WEIGHT, **settings, joined_share=0)) == 0
    assert Translator.load(run_folder).translate(["개 달"])[0].endswith("？")


def test_a_run_that_began_with_lines_in_another_script_resumes(toy_command, run_folder, tmp_path, monkeypatch):
    text = save(tmp_path / "text.en", "cat dog sea\n달 바다\nbird book tree\n")
    with monkeypatch.context() as as_released:
        as_released.setattr(monolingual, "_in_other_script", lambda texts, _: monolingual.np.zeros(len(texts), bool))
        assert train_here(toy_command(data__monolingual=text, max_steps=2)) == 0
    assert train_here(toy_command(data__monolingual=text, max_steps=3)) == 0
    assert read(run_folder)["steps"] == 3


def test_ours_is_compared_with_a_plain_checkpoint_that_needs_settings(toy_checkpoint, tiny_parts, tmp_path, capsys):
    (plain := tmp_path / "plain").mkdir()
    for name in ("config.json", "model.safetensors"):
        shutil.copy(toy_checkpoint / name, plain)
    settings = {"source_tokenizer": tiny_parts.encoder, "target_tokenizer": tiny_parts.decoder, "pad_token": "!"}
    flags = [f"--model.{key}={value}" for key, value in settings.items()]
    flags += ["--data.source_lang=ko", "--data.target_lang=en", "--no-loss", "--json", f"--output={tmp_path / 'out'}"]
    data = write_csv(tmp_path / "pairs.csv", toy_pairs(10, seed=1))
    assert main(["evaluate", str(toy_checkpoint), str(plain), f"--data={data}", *flags]) == 0
    assert [system["chrf"] for system in json.loads(capsys.readouterr().out)] == pytest.approx([100, 100])


def test_an_unused_setting_is_refused_inside_a_mapping_too(toy_checkpoint, capsys):
    assert main(["translate", str(toy_checkpoint), "--model={'prefix': '', 'dropout': 0.5}"]) == 2
    assert "has no setting model.dropout" in capsys.readouterr().err
