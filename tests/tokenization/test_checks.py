import pytest

from graftmt.cli.main import main
from graftmt.errors import UserError
from graftmt.tokenization.checks import check_tokenizers
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.outputs import write_lines
from tests.support.toy import toy_pairs

KOREAN, ENGLISH = ["고양이 바다", "학교 친구"], ["The cat, the sea.", "A school friend."]


def uncased_english(folder, jamo=False):
    """Like bert-base-uncased, which strips accents and so takes Hangul apart."""
    letters = [*map(chr, range(33, 127)), *(map(chr, range(0x1100, 0x1200)) if jamo else ())]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    return folder


def check(parts, sources=KOREAN, targets=ENGLISH, **model):
    check_tokenizers(load_tokenizers(toy_config(**parts._asdict() | model)), sources, targets)


def test_fitting_tokenizers_pass_in_silence(tiny_parts, caplog):
    check(tiny_parts)
    check(tiny_parts, decoder=tiny_parts.encoder)
    check(tiny_parts, [], [])
    assert not caplog.records


@pytest.mark.parametrize(("jamo", "found"), [(False, "100% of the source text"), (True, "100% into loose Korean")])
def test_an_english_tokenizer_on_korean_stops_the_run(tiny_parts, tmp_path, jamo, found):
    with pytest.raises(UserError, match=rf"source tokenizer {tmp_path}.*{found}.*model\.source_tokenizer"):
        check(tiny_parts, encoder=uncased_english(tmp_path, jamo))


def test_a_tokenizer_trained_as_the_message_says_passes(tiny_parts, tmp_path):
    english = uncased_english(tmp_path)
    with pytest.raises(UserError, match=r"`graftmt tokenizer` and set model\.source_tokenizer"):
        check(tiny_parts, encoder=english)
    text = write_lines(tmp_path / "a.ko", [source for source, _ in toy_pairs(200)])
    assert main(["tokenizer", f"--tokenizer.text={text}", f"--tokenizer.output_dir={tmp_path / 'own'}"]) == 0
    check(tiny_parts, encoder=english, source_tokenizer=tmp_path / "own")


def test_unknown_targets_name_the_target_side(tiny_parts, tmp_path):
    with pytest.raises(UserError, match=r"target tokenizer.*model\.decoder"):
        check(tiny_parts, targets=KOREAN, decoder=uncased_english(tmp_path))


def test_a_target_tokenizer_that_loses_case_stops_the_run(tiny_parts, tmp_path):
    with pytest.raises(UserError, match=r"cannot restore 100%.*'the cat, the sea\.'"):
        check(tiny_parts, decoder=uncased_english(tmp_path))
    check(tiny_parts, targets=[text.lower() for text in ENGLISH], decoder=tmp_path)
