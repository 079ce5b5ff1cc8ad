import json
import unicodedata
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from graftmt.cli.main import main
from graftmt.config.loading import SHIPPED_CONFIGS
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.outputs import write_lines
from tests.support.toy import write_csv

NOUNS = ["학교", "친구", "도서관", "선생님", "사과", "바다", "기차", "회사", "나무", "의자"]
ENDINGS = ["에서", "까지", "처럼", "보다"]
LINES = [f"{a}{x} ({b}{y}), 좋습니다." for a in NOUNS for b in NOUNS for x in ENDINGS for y in ENDINGS[:2]]
MODELS = ["wordpiece", "byte_bpe", "char_bpe", "unigram"]


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "a.ko", LINES[:400])
    write_lines(tmp_path / "b.ko", LINES[400:], "cp949", "\r\n")

    def run(*flags, status=0, **settings):
        settings = {"text": "*.ko", "output_dir": "out"} | settings
        assert main(["tokenizer", *flags, *(f"--tokenizer.{key}={value}" for key, value in settings.items())]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in flags else printed.out

    return run


def pieces(tokenizer, text):
    ids = tokenizer(text, add_special_tokens=False).input_ids
    return [tokenizer.decode([id_]).strip().removeprefix("##") for id_ in ids]


@pytest.mark.parametrize("model", MODELS)
def test_a_morpheme_aware_tokenizer_reloads_in_stock_transformers_and_restores_the_spacing(train, model):
    report = train("--json", model=model, morphemes=True)["tokenizers"][0]
    assert (report["round_trip_rate"], report["unknown_rate"]) == (1, 0)
    train(model=model, output_dir="plain")
    aware, plain = AutoTokenizer.from_pretrained("out"), AutoTokenizer.from_pretrained("plain")
    assert pieces(aware, "도서관에서 친구처럼") == ["도서관", "에서", "친구", "처럼"]
    assert pieces(plain, "도서관에서") == ["도서관에서"]
    for text in ["학교에서 친구 에서 ( 사과 ),바다까지 .", LINES[0]]:
        ids = aware(text).input_ids
        assert (ids[0], ids[-1]) == (aware.bos_token_id, aware.eos_token_id)
        assert aware.decode(ids, skip_special_tokens=True) == text
        assert aware(unicodedata.normalize("NFD", text)).input_ids == ids


@pytest.mark.parametrize("model", MODELS)
def test_text_that_spells_a_control_token_stays_text(train, tmp_path, model):
    write_lines(tmp_path / "c.ko", [f"[SEP] </s> <ko> {noun}" for noun in NOUNS])
    train(model=model, **{"special_tokens.extra": "<ko>"})
    tokenizer = AutoTokenizer.from_pretrained("out")
    assert "<ko>" in tokenizer.all_special_tokens
    assert not set(tokenizer("[SEP] </s> <ko>", add_special_tokens=False).input_ids) & set(tokenizer.all_special_ids)


@pytest.mark.parametrize("model", MODELS)
def test_the_seed_decides_the_result_and_the_size_is_a_cap(train, model):
    size = 330 if model == "byte_bpe" else 95

    def trained(seed):
        report = train("--json", "--overwrite", model=model, sample_rate=0.25, seed=seed, vocab_size=size)
        assert report["lines_read"] == 800
        assert 150 < report["lines_used"] < 230
        assert size - 15 < report["tokenizers"][0]["vocab_size"] <= size
        return Path("out/tokenizer.json").read_bytes()

    assert trained(1) == trained(1) != trained(2)


@pytest.mark.parametrize("config", sorted(path.name for path in (SHIPPED_CONFIGS / "tokenizers").iterdir()))
def test_each_shipped_config_needs_only_text_and_can_be_repeated(train, config):
    assert train("--json", "--config", config)["tokenizers"][0]["round_trip_rate"] == 1
    train("--config", "out/training.yaml", output_dir="again")
    assert Path("again/tokenizer.json").read_bytes() == Path("out/tokenizer.json").read_bytes()


def test_one_side_of_a_corpus(train, tmp_path):
    write_csv(tmp_path / "pairs.csv", [(line, f"This is sentence {number}.") for number, line in enumerate(LINES)])
    train("--data.train=pairs.csv", "--data.source_lang=ko", "--data.target_lang=en", text=None, side="target")
    vocabulary = AutoTokenizer.from_pretrained("out").get_vocab()
    assert "▁sentence" in vocabulary
    assert "학" not in vocabulary


def test_the_report_is_on_unseen_lines_and_beside_another_tokenizer(train, tmp_path):
    # Each line has a character of its own, and comes twice.
    write_lines(tmp_path / "unique.txt", [f"학교 {chr(0xC800 + number)}" for number in range(100)] * 2)
    train(model="byte_bpe", output_dir="./[bytes]")
    settings = {"text": "unique.txt", "model": "wordpiece", "compare_with": "./[bytes]", "sample": "학교 뷁"}
    report = train("--json", **settings)
    assert (report["lines_held_out"], report["lines_used"]) == (5, 190)
    new, other = report["tokenizers"]
    assert (new["tokens_per_word"], new["unknown_rate"], new["round_trip_rate"]) == (1, 0.5, 0)
    assert (other["unknown_rate"], other["round_trip_rate"]) == (0, 1)
    assert new["sample_tokens"] == ["학교", "[UNK]"]
    assert other["sample_tokens"][0] == "▁학교"
    assert other["sample_tokens"][-1] == "�"
    table = train("--overwrite", **settings)
    assert "50.00%" in table
    assert "./[bytes]: ▁학교" in table


def test_named_steps_are_used(train, tmp_path):
    write_lines(tmp_path / "digits.txt", [f"Room {number} — Café" for number in range(100)])
    train(
        text="digits.txt",
        model="char_bpe",
        normalizers="[NFD, StripAccents, Lowercase, {type: Replace, pattern: {regex: '[—–]'}, content: '-'}]",
        pre_tokenizer="[Metaspace, {type: Digits, individual_digits: true}]",
        decoder="Metaspace",
    )
    assert AutoTokenizer.from_pretrained("out").tokenize("ROOM 42 – Café") == ["▁room", "▁", "4", "2", "▁-", "▁cafe"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": None}, "Give text to learn from"),
        ({"text": "*.de"}, "No file matches *.de"),
        ({"text": "pairs.csv"}, "Give it as data.train"),
        ({"text": "empty.txt"}, "0 lines"),
        ({"side": "source"}, "data.train, which is not set"),
        ({"vocab": 100}, "Did you mean tokenizer.vocab_size"),
        ({"vocab_size": 20}, "characters alone need"),
        ({"vocab_size": 20, "model": "wordpiece"}, "or set tokenizer.limit_alphabet"),
        ({"sample_rate": 1e-9, "model": "char_bpe"}, "raise tokenizer.sample_rate"),
        ({"min_frequency": 3}, "Unigram makes no merges"),
        ({"normalizers": "Lowercased"}, "Did you mean Lowercase"),
        ({"normalizers": "{type: BertNormalizer, lower: true}"}, "lower"),
        ({"model": "byte_bpe", "pre_tokenizer": "{type: ByteLevel, prefix: true}"}, "prefix"),
        ({"model": "byte_bpe", "pre_tokenizer": "Whitespace"}, "must include ByteLevel"),
        ({"compare_with": "./absent"}, "tokenizer.compare_with"),
        ({"output_dir": "."}, "--overwrite"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(train, tmp_path, settings, message):
    write_csv(tmp_path / "pairs.csv", [("학교", "school")])
    (tmp_path / "empty.txt").touch()
    before = set(tmp_path.iterdir())
    assert message in train(status=2, **settings)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(("source", "target"), [(MODELS[index - 1], MODELS[index]) for index in range(4)])
def test_a_run_uses_trained_tokenizers_on_both_sides(train, tiny_parts, toy_csv, source, target):
    data = (f"--data.train={toy_csv}", "--data.source_lang=ko", "--data.target_lang=en")
    train(*data, text=None, side="source", model=source, morphemes=True, output_dir="ko")
    train(*data, text=None, side="target", model=target, output_dir="en")
    settings = {
        "model.encoder": tiny_parts.encoder,
        "model.decoder": tiny_parts.decoder,
        "model.source_tokenizer": "ko",
        "model.target_tokenizer": "en",
        "data.validation_pairs": 4,
        "data.max_target_tokens": 12,
        "train.output_dir": "run",
        "train.max_steps": 2,
        "wandb.mode": "disabled",
    }
    assert main(["train", *data, *(f"--{key}={value}" for key, value in settings.items())]) == 0
    for saved, trained in {"run/final/source_tokenizer": "ko", "run/final": "en"}.items():
        assert AutoTokenizer.from_pretrained(saved).get_vocab() == AutoTokenizer.from_pretrained(trained).get_vocab()
    tokenizers = checkpoint_tokenizers("run/final")
    [labels] = tokenizers.encode_targets(["cat water moon"])
    assert len(labels) == 4
    assert tokenizers.decode([labels]) == ["cat water moon"]
    assert tokenizers.encode_sources(["고양이 물"]) == [AutoTokenizer.from_pretrained("ko")("고양이 물").input_ids]


def test_repeated_text_does_not_enlarge_the_held_out_share(train, tmp_path):
    write_lines(tmp_path / "repeats.txt", [f"line {number}" for number in range(3000)] * 4)
    report = train("--json", text="repeats.txt", model="char_bpe")
    assert report["lines_held_out"] == pytest.approx(150, abs=10)
    assert report["lines_used"] == 12000 - 4 * report["lines_held_out"]
