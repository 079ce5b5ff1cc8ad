"""`graftmt export --compact`."""

import json
import shutil

import pytest

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.dataset.token_counts import TOKEN_COUNTS, read_token_counts
from graftmt.decoding.ctranslate import vocabularies
from graftmt.evaluation import export as exporting
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.tiny import tiny_decoder, tiny_seq2seq
from tests.support.toy import toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(30, seed=1), strict=True))


@pytest.fixture
def run(learnt_run):
    return learnt_run


@pytest.fixture
def compact(tmp_path, capsys):
    def export(checkpoint, *options):
        capsys.readouterr()
        output = tmp_path / "compact"
        assert main(["export", str(checkpoint), f"--output={output}", "--compact", "--json", *options]) == 0
        return output, json.loads(capsys.readouterr().out)

    return export


def test_it_is_smaller_translates_as_well_and_reports_before_and_after(run, compact):
    output, report = compact(run)
    assert report["megabytes"] < report["float32_megabytes"] / 2
    assert (report["float32_beams"], report["beams"], report["float32_bleu"], report["bleu"]) == pytest.approx(
        (4, 1, 100, 100)
    )
    assert report["sentences_per_second"] > 0 < report["float32_sentences_per_second"]
    full = checkpoint_tokenizers(run / "final")
    shutil.rmtree(run)

    translator = Translator.load(output)
    lines = translator.translate_in_detail(SOURCES)
    assert [line.text for line in lines] == TARGETS and all(0.5 < line.confidence <= 1 for line in lines)
    assert translator.tokenizers.target_side.size < full.target_side.size
    foreign = ["Ünï 고양이 🙂"]
    assert translator.tokenizers.decode(translator.tokenizers.encode_targets(foreign)) == foreign
    assert "trimmed" in (output / "README.md").read_text("utf-8")


def test_the_beam_stays_if_a_smaller_one_loses_too_much(run, compact, monkeypatch):
    monkeypatch.setattr(exporting, "_MOST_BLEU_LOST", -1)
    assert compact(run)[1]["beams"] == 4


@pytest.mark.parametrize(("options", "beams"), [([], 4), (["--generate.num_beams=3"], 3)])
def test_the_beam_stays_without_pairs_to_measure_on_or_if_it_is_given(run, toy_checkpoint, compact, options, beams):
    output, report = compact(run if options else toy_checkpoint, *options)
    assert report["beams"] == Translator.load(output).engine.settings["num_beams"] == beams


def test_another_precision_is_refused(run, tmp_path, capsys):
    assert main(["export", str(run), f"--output={tmp_path / 'out'}", "--compact", "--quantization=float16"]) == 2
    assert "is in int8" in capsys.readouterr().err


def test_a_run_counts_its_tokens_and_the_commonest_are_kept(unbroken, monkeypatch):
    monkeypatch.setattr(vocabularies, "TARGET_TOKENS", 12)
    tokenizers, counts = checkpoint_tokenizers(unbroken / "final"), read_token_counts(unbroken)
    assert counts["target"][tokenizers.eos_id] == 240
    words = sorted(counts["target"], key=counts["target"].get)[-4:]
    assert set(words) <= set(vocabularies.Vocabularies(tokenizers, counts).target_ids)
    assert not set(words) <= set(vocabularies.Vocabularies(tokenizers, read_token_counts(None)).target_ids)


def test_damaged_counts_are_named(run, tmp_path, capsys):
    (run / TOKEN_COUNTS).write_bytes(b"PK")
    assert main(["export", str(run), f"--output={tmp_path / 'out'}", "--compact"]) == 2
    assert f"{run / TOKEN_COUNTS} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["xlm-roberta", "qwen3", "t5", "marian", "nllb"])
def test_each_kind_of_model_keeps_its_ids(tiny_parts, tmp_path, random_checkpoint, compact, family):
    """Its loss on its own language can only fall a little, by the tokens that leave the softmax."""
    if family in ("xlm-roberta", "qwen3"):
        checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / "part", family))
    else:
        checkpoint = random_checkpoint(checkpoint=tiny_seq2seq(tmp_path / "part", family))
    output, _ = compact(checkpoint)
    before, after = (Translator.load(folder) for folder in (checkpoint, output))
    (full, tokens), (less, same_tokens) = (each.loss(SOURCES, TARGETS) for each in (before, after))
    assert tokens == same_tokens and -0.6 < (less - full) / tokens < 0.05
    for key in ("eos_token_id", "decoder_start_token_id", "forced_bos_token_id", "forced_eos_token_id"):
        named = [each.tokenizers.target_side.token(each.engine.settings.get(key, 0)) for each in (before, after)]
        assert named[0] == named[1]


@pytest.mark.parametrize("beams", [1, 3])
def test_a_translation_and_its_score_never_depend_on_the_batch(tiny_parts, random_checkpoint, beams):
    checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    config = load_config(None, {"generate.num_beams": beams, "generate.max_new_tokens": 60})
    config = config.with_settings("generate", {"max_length_ratio": 0.5})
    translator = Translator.load(checkpoint, config, quantization="int8", raw=True)
    lines = [" ".join(SOURCES[start : start + 1 + start % 12]) for start in range(30)]
    assert translator.translate_n_best(lines, 1) == [translator.translate_n_best([line], 1)[0] for line in lines]
