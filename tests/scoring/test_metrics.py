import json
import subprocess
import sys
import unicodedata

import mecab_ko
import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF, TER

from graftmt.errors import UserError
from graftmt.scoring import words
from graftmt.scoring.metrics import measure_corpus, score_corpus
from tests.support.outputs import KOREAN_OUTPUTS, KOREAN_REFERENCES, noisy_copies, sentences, write_lines


def test_scores_equal_sacrebleus_across_chunks_with_two_references():
    first = sentences(1100, longest=8)
    references, outputs = [first, noisy_copies(first, 0.2, seed=1)], noisy_copies(first, 0.3, seed=2)
    scores = score_corpus(outputs, references, "en", ["bleu", "chrf", "ter"])
    for name, metric in {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}.items():
        assert scores[name] == metric.corpus_score(outputs, references).score
        assert scores[f"{name}_signature"] == str(metric.get_signature())
    assert scores["length_ratio"] == BLEU().corpus_score(outputs, references).ratio


def test_korean_equals_the_sacrebleu_command_with_mecab_and_not_with_13a(tmp_path):
    reference, output = write_lines(tmp_path / "ref", KOREAN_REFERENCES), write_lines(tmp_path / "out", KOREAN_OUTPUTS)
    command = [sys.executable, "-m", "sacrebleu", reference, "-i", output, "-tok", "ko-mecab", "-w", "10"]
    expected = json.loads(subprocess.check_output([*command, "-m", "bleu", "chrf", "ter"]))
    scores = score_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko", ["bleu", "chrf", "ter"])
    for name, row in zip(("bleu", "chrf", "ter"), expected, strict=True):
        assert scores[name] == pytest.approx(row["score"], abs=1e-9)
        assert scores[f"{name}_signature"] == row["signature"]
    assert scores["bleu"] > BLEU(tokenize="13a").corpus_score(KOREAN_OUTPUTS, [KOREAN_REFERENCES]).score + 10


@pytest.mark.parametrize(
    ("language", "tokenizer"),
    [
        ("ko-KR", "ko-mecab"),
        ("kor_Hang", "ko-mecab"),
        ("KO", "ko-mecab"),
        ("zh_CN", "zh"),
        ("cn", "zh"),
        ("yue_Hant", "zh"),
        ("한국어", "ko-mecab"),
        ("Khmer", "char"),
        ("lao_Laoo", "char"),
        ("th", "char"),
        ("kok", "13a"),
    ],
)
def test_the_language_picks_the_tokenizer(language, tokenizer):
    assert f"|tok:{tokenizer}" in score_corpus(["a"], [["a"]], language)["bleu_signature"]


@pytest.mark.parametrize(
    ("language", "references", "tokenizer", "is_remarked"),
    [
        ("ok", KOREAN_REFERENCES, "ko-mecab", True),
        ("en", KOREAN_REFERENCES, "ko-mecab", True),
        ("ko", sentences(20), "13a", True),
        ("wuu", ["我今朝勿去学堂。"], "zh", True),
        ("ryu", ["はいさい、ちゃーがんじゅーねー"], "char", True),
        ("haw", ["Aloha kakahiaka, pehea ʻoe i kēia lā maikaʻi?"], "13a", False),
        ("tt", ["Исәнмесез, хәлләрегез ничек?"], "13a", False),
        ("en", ["Sesshu (雪舟) was a painter of the Muromachi period."] * 3, "13a", False),
        ("ko", ["asyncio.gather() 함수는 awaitable 객체를 실행합니다."], "ko-mecab", False),
    ],
)
def test_the_references_overrule_a_language_that_does_not_fit_them(
    monkeypatch, language, references, tokenizer, is_remarked
):
    remarks = []
    words._warn_once.cache_clear()
    monkeypatch.setattr(words.logger, "warning", lambda *parts: remarks.append(parts))
    for _ in range(2):
        scores = score_corpus(references, [references], language, ["bleu", "rouge"])
    assert f"|tok:{tokenizer}" in scores["bleu_signature"]
    assert scores["rouge1"] == 100
    assert len(remarks) == is_remarked


def test_korean_is_scored_again_and_again_by_one_mecab(monkeypatch):
    score_corpus(["가"], [["가"]], "ko")
    monkeypatch.setattr(mecab_ko, "Tagger", None)
    one = measure_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko", ["bleu", "rouge"])
    two = measure_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES] * 2, "ko", ["bleu"])
    assert [each.summary()["bleu_signature"][:7] for each in (one, two)] == ["nrefs:1", "nrefs:2"]


def test_decomposed_hangul_scores_the_same():
    def decomposed(lines):
        return [unicodedata.normalize("NFD", line) for line in lines]

    metrics = ["bleu", "chrf", "ter", "rouge"]
    expected = score_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko", metrics)
    assert score_corpus(decomposed(KOREAN_OUTPUTS), [KOREAN_REFERENCES], "ko", metrics) == expected
    assert score_corpus(KOREAN_OUTPUTS, [decomposed(KOREAN_REFERENCES)], "ko", metrics) == expected


def test_compatibility_characters_are_not_folded():
    assert score_corpus(["five 5 km ..."], [["ﬁve ５ ㎞ …"]], "en")["chrf"] < 30


def test_english_rouge_equals_the_stock_scorer_with_stemming():
    references = ["The cats were running home.", "Prices rose by 3% in May, officials said."]
    outputs = ["A cat runs home", "Officials say that the price rose in May."]
    stock = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    scores = score_corpus(outputs, [references], "en", ["rouge"])
    for name in stock.rouge_types:
        expected = np.mean([stock.score(*pair)[name].fmeasure for pair in zip(references, outputs, strict=True)])
        assert scores[name] == pytest.approx(100 * expected)
    assert "bleu" not in scores


@pytest.mark.parametrize(
    ("language", "output", "reference", "rouge1"),
    [
        ("ko", "학교에 간다.", "학교로 간다!", 200 / 3),
        ("zh", "我喜欢猫。", "我喜欢狗。", 75),
        ("ru", "Кошка спит", "кошка ест", 50),
        ("hi", "किताब अच्छी", "किताब नई", 50),
        ("de", "Die Größe", "die Grüße", 50),
    ],
)
def test_rouge_reads_every_script(language, output, reference, rouge1):
    assert score_corpus([output], [[reference]], language, ["rouge"])["rouge1"] == pytest.approx(rouge1)
    assert score_corpus([output], [[reference], [output]], language, ["rouge"])["rouge2"] == 100


def test_empty_outputs_score_zero():
    scores = score_corpus(["", ""], [["a b", "c"]], "en", ["bleu", "chrf", "ter", "rouge"])
    assert [scores[key] for key in ("bleu", "chrf", "ter", "rougeL", "length_ratio")] == [0, 0, 100, 0, 0]


def test_a_subset_scores_as_those_sentences_alone():
    references = sentences(40)
    outputs, mask = noisy_copies(references, 0.3), np.arange(40) % 2 == 0
    subset = measure_corpus(outputs, [references], "en", ["bleu", "chrf"]).summary(mask)
    assert subset == score_corpus(outputs[::2], [references[::2]], "en")


def test_uneven_lists_are_never_cut_to_fit():
    with pytest.raises(ValueError, match="2 hypotheses"):
        score_corpus(["a", "b"], [["a"]], "en")


def test_an_unknown_metric_names_the_nearest():
    with pytest.raises(UserError, match="Did you mean bleu"):
        score_corpus(["a"], [["a"]], "en", ["blue"])


def test_ter_refuses_a_line_that_would_take_minutes():
    with pytest.raises(UserError, match=r"Line 2 .* 501 words"):
        score_corpus(["a", "a " * 501], [["a", "a"]], "en", ["ter"])
