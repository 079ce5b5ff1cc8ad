import json
import pickle
import shutil
import subprocess
import sys

import pytest
from transformers import AutoTokenizer
from transformers.models.mbart.modeling_mbart import shift_tokens_right

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.tokenization.loading import checkpoint_tokenizers, load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.tiny import POSITIONS, tiny_decoder, tiny_seq2seq

SOURCES, TARGETS = ["고양이 개", "바다 달 책"], ["cat dog", "sea moon book"]


@pytest.fixture
def halves(tiny_parts):
    return lambda data=None, **model: load_tokenizers(toy_config(data, **tiny_parts._asdict() | model))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return lambda family: folder / family if (folder / family).exists() else tiny_seq2seq(folder / family, family)


def tokens(side, ids):
    return [side.backend.id_to_token(id_) for id_ in ids]


def test_gpt2_labels_have_a_leading_space_and_an_eos(halves):
    tokenizers = halves()
    [labels] = tokenizers.encode_targets(["cat dog"])
    assert tokens(tokenizers.target_side, labels) == ["Ġcat", "Ġdog", "<|endoftext|>"]
    assert tokenizers.start_id == tokenizers.eos_id == tokenizers.pad_id == labels[-1]
    assert tokenizers.decode([[tokenizers.start_id, *labels, -100], []]) == ["cat dog", ""]


@pytest.mark.parametrize(
    ("family", "special", "labels"),
    [
        ("bert", ["[CLS]", "[SEP]", "[PAD]"], ["cat", "[SEP]"]),
        ("roberta", ["<s>", "</s>", "<pad>"], ["Ġcat", "</s>"]),
        ("xlm-roberta", ["<s>", "</s>", "<pad>"], ["▁cat", "</s>"]),
    ],
)
def test_the_start_token_is_not_doubled_in_labels(halves, tmp_path, family, special, labels):
    tokenizers = halves(decoder=tiny_decoder(tmp_path, family))
    assert tokens(tokenizers.target_side, [tokenizers.start_id, tokenizers.eos_id, tokenizers.pad_id]) == special
    assert tokens(tokenizers.target_side, tokenizers.encode_targets(["cat"])[0]) == labels


def test_special_tokens_can_be_overridden_and_are_saved(halves, tiny_parts, tmp_path):
    tokenizers = halves(decoder=tiny_parts.encoder, start_token="[MASK]", eos_token=2, pad_token="[SEP]")
    tokenizers.save(tmp_path)
    for each in (tokenizers, checkpoint_tokenizers(tmp_path)):
        assert (each.start_id, each.eos_id, each.pad_id, each.encode_targets(["cat"])[0][-1]) == (4, 2, 3, 2)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"eos_token": "<|endoftxt|>"}, r"model\.eos_token.*Did you mean <\|endoftext\|>"),
        ({"start_token": 99_999}, r"model\.start_token is 99999"),
        ({"target_lang_token": "__en__"}, r"model\.target_lang_token is set"),
        ({"decoder": None}, r"Set model\.encoder and model\.decoder"),
    ],
)
def test_wrong_settings_are_named(halves, setting, message):
    with pytest.raises(UserError, match=message):
        halves(**setting)


def test_truncation_keeps_the_closing_tokens(halves):
    tokenizers = halves({"max_source_tokens": 4, "max_target_tokens": 3})
    source = tokenizers.truncate_source(tokenizers.encode_sources(["바다 달 책"])[0])
    assert tokens(tokenizers.source_side, source) == ["[CLS]", "바다", "달", "[SEP]"]
    assert (
        tokenizers.truncate_target(tokenizers.encode_targets(["sea moon book"])[0])
        == tokenizers.encode_targets(["sea moon"])[0]
    )


@pytest.mark.parametrize(("side", "half"), [("source", "encoder"), ("target", "decoder")])
def test_a_limit_past_the_positions_is_refused(halves, side, half):
    with pytest.raises(UserError, match=rf"data\.max_{side}_tokens is 513, but the {half} has {POSITIONS} positions"):
        halves({f"max_{side}_tokens": POSITIONS + 1})


def test_the_default_limit_is_lowered_to_the_usable_positions(halves, tmp_path):
    assert halves(decoder=tiny_decoder(tmp_path, "roberta", max_position_embeddings=66)).max_target_tokens == 64


def test_saved_pickled_and_stock_tokenizers_agree(halves, tmp_path):
    tokenizers = halves({"max_source_tokens": 99, "overlong": "truncate"}, prefix="cat: ")
    tokenizers.save(tmp_path)
    for other in (checkpoint_tokenizers(tmp_path), pickle.loads(pickle.dumps(tokenizers))):
        assert other.fingerprint == tokenizers.fingerprint
        assert (other.source_lang, other.prefix, other.max_source_tokens, other.overlong) == (
            "ko",
            "cat: ",
            99,
            "truncate",
        )
        assert other.encode_sources(SOURCES) == tokenizers.encode_sources(SOURCES)
    source = AutoTokenizer.from_pretrained(tmp_path / "source_tokenizer")(["cat: " + text for text in SOURCES])
    assert dict(source).keys() == {"input_ids", "attention_mask"}
    assert source.input_ids == tokenizers.encode_sources(SOURCES)
    assert AutoTokenizer.from_pretrained(tmp_path)(TARGETS).input_ids == tokenizers.encode_targets(TARGETS)


def test_the_fingerprint_follows_content_and_not_place_or_padding_side(halves, tiny_parts, tmp_path):
    moved = shutil.copytree(tiny_parts.encoder, tmp_path / "moved")
    settings = json.loads((moved / "tokenizer_config.json").read_text())
    (moved / "tokenizer_config.json").write_text(json.dumps(settings | {"padding_side": "left"}))
    assert halves(encoder=moved).fingerprint == halves().fingerprint != halves(prefix="a").fingerprint
    assert halves(encoder=moved).source.padding_side == "right"
    assert halves(decoder=moved).fingerprint != halves().fingerprint


def test_opening_a_checkpoint_imports_neither_torch_nor_transformers(halves, tmp_path):
    halves().save(tmp_path)
    code = (
        "import sys; import graftmt.model.checkpoints; from graftmt.tokenization.loading import *\n"
        "t = checkpoint_tokenizers(sys.argv[1]); t.fingerprint\n"
        "print(t.decode(t.encode_targets(['cat'])), {'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "['cat'] set()\n"


def test_a_checkpoint_is_not_opened_for_other_languages(halves, tmp_path):
    halves().save(tmp_path)
    assert checkpoint_tokenizers(tmp_path, toy_config({"source_lang": "kor"})).source_lang == "ko"
    with pytest.raises(UserError, match=r"data\.target_lang is de, but .* translates ko to en"):
        checkpoint_tokenizers(tmp_path, toy_config({"target_lang": "de"}))


def test_a_newer_format_and_a_lost_record_are_refused(halves, tmp_path):
    halves().save(tmp_path)
    (tmp_path / "graftmt.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match=r"checkpoint format 2.*Upgrade"):
        checkpoint_tokenizers(tmp_path)
    (tmp_path / "graftmt.json").unlink()
    with pytest.raises(UserError, match=r"graftmt\.json is missing"):
        checkpoint_tokenizers(tmp_path)


@pytest.mark.parametrize("family", ["t5", "marian", "bart", "m2m_100"])
def test_a_whole_models_ids_are_those_of_its_own_tokenizer(whole, family):
    tokenizers = load_tokenizers(toy_config(checkpoint=whole(family)))
    languages = {"src_lang": "ko", "tgt_lang": "en"} if family == "m2m_100" else {}
    own = AutoTokenizer.from_pretrained(whole(family), **languages)
    batch = own([tokenizers.prefix + source for source in SOURCES], text_target=TARGETS)
    assert (tokenizers.encode_sources(SOURCES), tokenizers.encode_targets(TARGETS)) == (batch.input_ids, batch.labels)
    assert tokenizers.decode(batch.labels) == TARGETS
    assert tokenizers.start_id == json.loads((whole(family) / "config.json").read_text())["decoder_start_token_id"]


@pytest.mark.parametrize(
    ("languages", "setting", "prefix"),
    [
        (("en", "de"), "auto", "translate English to German: "),
        (("de", "en"), "auto", "translate German to English: "),
        (("en", "en"), "auto", "summarize: "),
        (("en", "de"), "", ""),
    ],
)
def test_t5s_prefix_follows_the_languages(whole, languages, setting, prefix):
    data = dict(zip(("source_lang", "target_lang"), languages, strict=True))
    assert load_tokenizers(toy_config(data, checkpoint=whole("t5"), prefix=setting)).prefix == prefix


@pytest.mark.parametrize(
    ("language", "setting", "token"),
    [("en", None, "eng_Latn"), ("ar", None, "arb_Arab"), ("zh-Hant", None, "zho_Hant"), ("zh", "zho_Hans", "zho_Hans")],
)
def test_nllb_language_tokens(whole, language, setting, token):
    tokenizers = load_tokenizers(
        toy_config({"target_lang": language}, checkpoint=whole("nllb"), target_lang_token=setting)
    )
    assert tokens(tokenizers.source_side, tokenizers.encode_sources(["개"])[0]) == ["kor_Hang", "▁개", "</s>"]
    assert tokens(tokenizers.target_side, tokenizers.encode_targets(["dog"])[0]) == [token, "▁dog", "</s>"]
    assert tokens(tokenizers.target_side, [tokenizers.start_id, tokenizers.forced_bos_id]) == ["</s>", token]


@pytest.mark.parametrize(("language", "message"), [("zh", "zho_Hans or zho_Hant"), ("fi", "0 tokens for the language")])
def test_an_unsettled_language_token_is_asked_for(whole, language, message):
    with pytest.raises(UserError, match=message):
        load_tokenizers(toy_config({"target_lang": language}, checkpoint=whole("nllb")))


@pytest.mark.parametrize("family", ["mbart", "mbart50"])
def test_mbart_gets_the_inputs_that_transformers_trains_it_on(whole, family, tmp_path):
    own = AutoTokenizer.from_pretrained(whole(family), src_lang="ko_KR", tgt_lang="de_DE")
    batch = own(SOURCES[:1], text_target=TARGETS[:1], return_tensors="pt")
    opened = checkpoint_tokenizers(whole(family), toy_config({"target_lang": "de"}))
    opened.save(tmp_path)
    for tokenizers in (opened, checkpoint_tokenizers(tmp_path)):
        [labels] = tokenizers.encode_targets(TARGETS[:1])
        assert tokenizers.encode_sources(SOURCES[:1]) == batch.input_ids.tolist()
        assert [tokenizers.start_id, *labels[:-1]] == shift_tokens_right(batch.labels, 1)[0, : len(labels)].tolist()
        assert tokenizers.decode(batch.labels.tolist()) == TARGETS[:1]

    shutil.copy(whole(family) / "config.json", tmp_path)
    second = load_tokenizers(toy_config({"source_lang": "fr"}, checkpoint=tmp_path))
    direct = load_tokenizers(toy_config({"source_lang": "fr"}, checkpoint=whole(family)))
    assert (second.start_id, second.source_side.frame) == (direct.start_id, direct.source_side.frame)
    with pytest.raises(UserError, match=r"translates many languages\. Set data\.source_lang"):
        checkpoint_tokenizers(whole(family))


def test_an_unknown_family_never_runs_without_its_language_tokens(whole, tmp_path):
    folder = shutil.copytree(whole("nllb"), tmp_path / "model")
    (folder / "config.json").write_text('{"model_type": "seamless_m4t"}')
    with pytest.raises(UserError, match="seamless_m4t model with language tokens"):
        checkpoint_tokenizers(folder, toy_config())


def test_a_multilingual_marian_model_gets_the_target_language_in_its_source(whole, tmp_path):
    folder = shutil.copytree(whole("marian"), tmp_path / "marian")
    vocabulary = json.loads((folder / "vocab.json").read_text(encoding="utf-8"))
    vocabulary |= {">>deu<<": len(vocabulary), ">>eng<<": len(vocabulary) + 1}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    wanted = AutoTokenizer.from_pretrained(folder)([">>eng<< " + source for source in SOURCES]).input_ids
    assert load_tokenizers(toy_config(checkpoint=folder)).encode_sources(SOURCES) == wanted


def test_a_second_stage_keeps_the_tokenizers_unless_the_language_changes(whole, tmp_path):
    first = load_tokenizers(toy_config({"max_source_tokens": 40}, checkpoint=whole("nllb"), prefix="cat "))
    first.save(tmp_path)
    shutil.copy(whole("nllb") / "config.json", tmp_path)
    assert load_tokenizers(Config(model={"checkpoint": str(tmp_path)})).fingerprint == first.fingerprint
    german = load_tokenizers(toy_config({"target_lang": "de"}, checkpoint=tmp_path))
    assert tokens(german.target_side, german.encode_targets(["dog"])[0]) == ["deu_Latn", "▁dog", "</s>"]
