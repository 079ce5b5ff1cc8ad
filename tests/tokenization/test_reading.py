import json
import pickle
import shutil
import unicodedata

import pytest
import sentencepiece
from tokenizers import AddedToken, Tokenizer
from transformers import AutoTokenizer

from graftmt.errors import UserError
from graftmt.tokenization.loading import load_tokenizers
from graftmt.tokenization.reading import read_side
from tests.support.fixtures import toy_config
from tests.support.tiny import ENGLISH, KOREAN, tiny_tokenizer, train_sentencepiece

KINDS = ["bert", "gpt2", "roberta", "xlm-roberta", "t5", "marian", "m2m_100", "nllb"]


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, tiny_tokenizer(folder, request.param)


@pytest.fixture
def expected(shared):
    return json.loads((shared / "tokenizers/expected_ids.json").read_text(encoding="utf-8"))["sentences"]


def saved_and_stock(side, folder):
    side.save(folder, 256)
    return AutoTokenizer.from_pretrained(folder)


def test_ids_equal_those_of_the_models_own_tokenizer(kind):
    folder, own = kind
    # Marian's source model reads one language.
    texts = [*KOREAN[-20:], "고양이 ☃☃", *([] if (folder / "source.spm").exists() else ENGLISH[-20:])]
    assert read_side(folder, "key").encode(texts, framed=False) == own(texts, add_special_tokens=False).input_ids


def test_marian_splits_targets_with_its_second_model(tmp_path):
    own = tiny_tokenizer(tmp_path, "marian")
    assert read_side(tmp_path, "key", target=True).encode(ENGLISH) == own(text_target=ENGLISH).input_ids


def test_decomposed_hangul_gives_the_same_ids_also_in_stock_transformers(kind, tmp_path):
    side = read_side(kind[0], "key")
    text = "고양이 학교 바다"
    decomposed = unicodedata.normalize("NFD", text)
    assert side.encode([decomposed]) == side.encode([text]) == saved_and_stock(side, tmp_path)([decomposed]).input_ids


def test_text_that_spells_a_control_token_stays_text(kind, tmp_path):
    side = read_side(kind[0], "key", target=True)
    controls = {token: id_ for token, id_ in side.controls.items() if id_ != side.role_id("unk_token")}
    texts = [text for token in controls for text in (token, f"cat {token} dog", f"cat{token}{token}")]
    ids = side.encode(texts, framed=False)
    assert not {id_ for row in ids for id_ in row} & set(controls.values())
    assert [text.replace(" ", "") for text in side.decode(ids)] == [text.replace(" ", "") for text in texts]
    assert saved_and_stock(side, tmp_path)(texts, add_special_tokens=False).input_ids == ids
    assert pickle.loads(pickle.dumps(side)).encode(texts, framed=False) == ids


def test_saved_truncation_and_padding_are_dropped(tmp_path):
    tiny_tokenizer(tmp_path, "bert")
    backend = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    backend.enable_truncation(4)
    backend.enable_padding(direction="left")
    backend.save(str(tmp_path / "tokenizer.json"))
    assert [len(ids) for ids in read_side(tmp_path, "key").encode(["cat", "cat " * 9])] == [3, 11]


def test_emoticons_that_are_marked_special_survive_decoding(tmp_path):
    own = tiny_tokenizer(tmp_path, "xlm-roberta")
    own.backend_tokenizer.add_special_tokens(
        [AddedToken(token, normalized=False) for token in ("BI", "^^", "😀", "<usr>")]
    )
    own.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    side = read_side(tmp_path, "key")
    ids = side.encode(["cat BIG ^^ 😀dog"])[0] + [side.backend.token_to_id("<usr>")]
    assert side.decode([ids]) == ["cat BIG ^^ 😀dog"]
    assert saved_and_stock(side, tmp_path / "saved").decode(ids, skip_special_tokens=True) == "cat BIG ^^ 😀dog"


def test_wordpiece_restores_english_contractions(tmp_path):
    tiny_tokenizer(tmp_path, "bert")
    side = read_side(tmp_path, "key")
    assert side.decode(side.encode(["I don't know, it's late."])) == ["I don't know, it's late."]


def test_a_plain_wordpiece_vocabulary_is_converted(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\n##s\n")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    assert read_side(tmp_path, "key").encode(["Cats"]) == [[2, 5, 6, 3]]


def test_pieces_are_numbered_by_vocab_txt(tmp_path):
    pieces = sorted(train_sentencepiece(tmp_path / "tokenizer_1.model", KOREAN))
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer_1.model"))
    wanted = [[2, *map(tokens.index, model.encode(text, out_type=str)), 3] for text in KOREAN]
    assert read_side(tmp_path, "key").encode(KOREAN) == wanted

    (tmp_path / "tokenizer_1.model").unlink()
    with pytest.raises(UserError, match=r"\.model file is missing"):
        read_side(tmp_path, "key")


@pytest.mark.parametrize("declared", ["KoBertTokenizer", "BertTokenizer", None])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_kobert_ids_in_every_form(shared, expected, tmp_path, declared, line_end):
    folder = shutil.copytree(shared / "tokenizers/kobert", tmp_path / "kobert", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (folder / "vocab.txt").write_bytes((folder / "vocab.txt").read_bytes().replace(b"\n", line_end))
    if declared != "KoBertTokenizer":
        (folder / "tokenizer_config.json").unlink()
    if declared == "BertTokenizer":
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer", "do_lower_case": false}')
    side = read_side(folder, "key")
    texts, ids = [row["text"] for row in expected], [row["kobert"] for row in expected]
    assert side.size == 8002
    assert side.encode(texts) == saved_and_stock(side, tmp_path / "saved")(texts).input_ids == ids


def test_kobert_equals_sentencepiece_on_real_text(shared):
    folder = shared / "tokenizers/kobert"
    texts = (shared / "data/jhe/dev.ko").read_text(encoding="utf-8").split("\n")
    model = sentencepiece.SentencePieceProcessor(str(next(folder.glob("*.model"))))
    ids = {token: id_ for id_, token in enumerate((folder / "vocab.txt").read_text(encoding="utf-8").split("\n"))}
    wanted = [[ids.get(piece, 0) for piece in pieces] for pieces in model.encode(texts, out_type=str)]
    assert read_side(folder, "key").encode(texts, framed=False) == wanted


def test_kogpt2_ids_controls_and_emoticons(shared, expected, tmp_path):
    folder = shared / "tokenizers/kogpt2-base-v2"
    texts, ids = [row["text"] for row in expected], [row["kogpt2"] for row in expected]
    tokenizers = load_tokenizers(toy_config(encoder=shared / "tokenizers/kobert", decoder=folder))
    assert (tokenizers.start_id, tokenizers.eos_id, tokenizers.pad_id) == (1, 1, 3)
    assert tokenizers.encode_targets(texts) == [[*row, 1] for row in ids]
    text = "BIG 세일 ^^ 좋아ㅠㅠ 😀"
    labels = tokenizers.encode_targets([text])
    tokenizers.save(tmp_path)
    shutil.copyfile(folder / "config.json", tmp_path / "config.json")
    stock = AutoTokenizer.from_pretrained(tmp_path)
    assert (stock(texts, add_special_tokens=False).input_ids, len(stock)) == (ids, 51_200)
    assert tokenizers.decode(labels) == stock.batch_decode(labels, skip_special_tokens=True) == [text]


def test_a_tokenizers_code_runs_only_when_asked(tmp_path, monkeypatch):
    folder, witness = tmp_path / "tokenizer", tmp_path / "ran"
    folder.mkdir()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\n")
    (folder / "tokenizer_config.json").write_text('{"auto_map": {"AutoTokenizer": ["own.Own", null]}}')
    (folder / "own.py").write_text(
        f"from transformers import BertTokenizer\nopen({str(witness)!r}, 'w').close()\n"
        "class Own(BertTokenizer):\n    def __init__(self, **settings):\n        super().__init__(**settings)\n"
    )
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    with pytest.raises(UserError, match=r"model\.trust_remote_code"):
        read_side(folder, "key")
    assert not witness.exists()
    assert read_side(folder, "key", trust_remote_code=True).encode(["cat"]) == [[2, 5, 3]]
    assert witness.exists()


def test_a_damaged_tokenizer_is_named(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"version": "1.')
    with pytest.raises(UserError, match=r"Cannot read .*tokenizer\.json"):
        read_side(tmp_path, "key")
