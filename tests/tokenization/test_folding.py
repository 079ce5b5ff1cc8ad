import pyarrow as pa
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from graftmt.cli.main import main
from graftmt.tokenization import folding
from graftmt.tokenization.folding import restore_folded
from graftmt.tokenization.reading import read_side
from graftmt.tokenization.side import Side
from tests.support.outputs import write_lines

CHINESE = [
    "你好，你是谁？",
    "他有1,000元（现金），10:30到！",
    "她说：用Python，好吗？",
    "等等…",
    "叫Hello, world。",
]


@pytest.fixture
def warnings(monkeypatch):
    found = []
    monkeypatch.setattr(folding.logger, "warning", lambda text, *parts: found.append(text % parts))
    return found


def folding_side(texts):
    """As XLM-R's and NLLB's tokenizers do, it reads text in NFKC."""
    characters = sorted({"▁", *normalizers.NFKC().normalize_str("".join(texts))})
    backend = Tokenizer(models.Unigram([("<unk>", 0.0), *((each, -5.0) for each in characters)], unk_id=0))
    backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    return Side("folding", backend, {"unk_token": "<unk>"})


@pytest.mark.parametrize("texts", [CHINESE, ["น้ำดื่ม", "ทำงาน"], ["Well… it is 20℃.", "Yes, no."], ["你好,你是谁?"]])
def test_targets_come_back_as_the_corpus_writes_them_with_the_same_ids(tmp_path, warnings, texts):
    side = folding_side(texts)
    ids = side.encode(texts)
    restore_folded(side, pa.chunked_array([texts]))
    side.save(tmp_path, 100)
    assert side.encode(texts) == ids
    assert side.decode(ids) == AutoTokenizer.from_pretrained(tmp_path).batch_decode(ids) == texts
    assert not warnings


def test_a_second_stage_follows_its_own_corpus(warnings):
    side, narrow = folding_side(CHINESE), ["你好,你是谁?"]
    for texts in (CHINESE, narrow, CHINESE):
        restore_folded(side, pa.chunked_array([texts]))
        assert side.decode(side.encode(texts)) == texts
    assert not warnings


def test_what_cannot_be_given_back_is_named_and_a_trained_tokenizer_keeps_it(tmp_path, warnings):
    texts = ["It is 5 m², or 2 mats.", "One, two，three, four."]
    restore_folded(folding_side(texts), pa.chunked_array([texts]))
    assert "cannot write ² (it writes 2), ， (it writes ,), which 100% of the targets hold" in warnings.pop()

    file = write_lines(tmp_path / "a.en", [f"{text} {number}" for text in texts for number in range(100)])
    assert main(["tokenizer", f"--tokenizer.text={file}", f"--tokenizer.output_dir={tmp_path / 'own'}"]) == 0
    own = read_side(tmp_path / "own", "model.target_tokenizer", target=True)
    restore_folded(own, pa.chunked_array([texts]))
    assert (own.decode(own.encode(texts)), warnings) == (texts, [])
