"""In every command that opens one of our checkpoints, a setting takes effect or is refused."""

import shutil

import pytest

from graftmt.cli.checkpoint_options import PLAIN_CHECKPOINT_SETTINGS
from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.tokenization.fixed import config_for
from graftmt.tokenization.loading import checkpoint_tokenizers, load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.reading import save
from tests.support.tiny import tiny_seq2seq
from tests.support.toy import toy_pairs, write_csv


def opened(folder, **settings):
    return checkpoint_tokenizers(folder, load_config(None, [f"--{key}={value}" for key, value in settings.items()]))


@pytest.mark.parametrize("key", PLAIN_CHECKPOINT_SETTINGS)
def test_no_setting_is_ignored(toy_checkpoint, tiny_parts, key):
    name = key.partition(".")[2]
    effective = {"prefix": "cat ", "max_source_tokens": 9, "max_target_tokens": 9, "overlong": "truncate"}
    if name in effective:
        assert getattr(opened(toy_checkpoint, **{key: effective[name]}), name) == effective[name]
        return
    other = {"source_tokenizer": tiny_parts.decoder, "target_tokenizer": tiny_parts.encoder}.get(name, "nosuch")
    with pytest.raises(UserError, match=rf"{key} is .* Remove it"):
        opened(toy_checkpoint, **{key: other})


@pytest.mark.parametrize("command", ["translate", "evaluate", "export", "average"])
def test_each_command_refuses_and_works_once_the_setting_is_removed(toy_checkpoint, tmp_path, capsys, command):
    rest = {
        "translate": ["--input", save(tmp_path / "a.ko", "개 달\n")],
        "evaluate": ["--data", write_csv(tmp_path / "a.csv", toy_pairs(3)), "--no-loss"],
        "export": ["--data", tmp_path / "a.csv"],
        "average": [shutil.copytree(toy_checkpoint, tmp_path / "copy")],
    }[command]
    arguments = list(map(str, [command, toy_checkpoint, *rest, "--output", tmp_path / "output"]))
    assert main([*arguments, "--model.eos_token=NOSUCH"]) == 2
    assert "model.eos_token is NOSUCH" in capsys.readouterr().err
    assert not (tmp_path / "output").exists()
    assert main(arguments) == 0


def test_a_setting_may_repeat_what_was_saved(toy_checkpoint, tiny_parts, tmp_path):
    saved, moved = opened(toy_checkpoint), shutil.copytree(tiny_parts.encoder, tmp_path / "moved")
    same = {"model.eos_token": "<|endoftext|>", "model.start_token": saved.start_id, "model.source_tokenizer": moved}
    assert opened(toy_checkpoint, **same, **{"data.source_lang": "ko-KR"}).fingerprint == saved.fingerprint


@pytest.mark.parametrize(("family", "own", "other"), [("nllb", "zho_Hans", "zho_Hant"), ("mbart", "zh_CN", "en_XX")])
def test_a_saved_language_token_and_script_are_fixed(tmp_path, family, own, other):
    model = tiny_seq2seq(tmp_path / "model", family)
    load_tokenizers(toy_config({"target_lang": "zh-Hans"}, checkpoint=model)).save(tmp_path)
    assert opened(tmp_path, **{"model.target_lang_token": own, "data.target_lang": "zh"}).target_lang == "zh-Hans"
    for setting in ({"model.target_lang_token": other}, {"data.target_lang": "zh-Hant"}):
        with pytest.raises(UserError, match="Remove it"):
            opened(tmp_path, **setting)


def test_languages_that_a_checkpoint_does_not_record_can_be_given(tiny_parts, tmp_path):
    load_tokenizers(toy_config({"source_lang": None, "target_lang": None}, **tiny_parts._asdict())).save(tmp_path)
    assert opened(tmp_path, **{"data.target_lang": "en"}).target_lang == "en"


def test_beside_a_plain_checkpoint_the_settings_describe_that_one(toy_checkpoint, tmp_path):
    config = toy_config(eos_token="[SEP]")
    assert config_for(toy_checkpoint, [toy_checkpoint, tmp_path], config).model.eos_token is None
    assert config_for(tmp_path, [toy_checkpoint, tmp_path], config) == config
    assert config_for(toy_checkpoint, [toy_checkpoint] * 2, config) == config
