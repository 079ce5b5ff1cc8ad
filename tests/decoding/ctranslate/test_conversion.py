import pytest

from graftmt import Translator
from graftmt.config import Config, GenerateConfig
from graftmt.decoding.ctranslate import conversion
from graftmt.errors import UserError
from tests.support.tiny import DECODERS, WHOLE_MODELS, tiny_decoder, tiny_encoder, tiny_seq2seq
from tests.support.toy import toy_pairs

SOURCES = [source for source, _ in toy_pairs(12, lengths=(1, 9))]
GRAFTS = [
    *((encoder, "gpt2") for encoder in ("bert", "distilbert", "roberta", "xlm-roberta")),
    *(("bert", decoder) for decoder in DECODERS if decoder != "gpt2"),
    ("xlm-roberta", "bert"),
]


def assert_parity(checkpoint):
    for beams in (1, 4):
        config = Config(generate=GenerateConfig(num_beams=beams))
        fast, stock = (
            Translator.load(checkpoint, config, device="cpu", engine=engine).translate_n_best(SOURCES, 1)
            for engine in ("ctranslate2", "transformers")
        )
        assert [best.text for (best,) in fast] == [best.text for (best,) in stock]
        assert [best.score for (best,) in fast] == pytest.approx([best.score for (best,) in stock], abs=2e-4)


@pytest.mark.parametrize(("encoder", "decoder"), GRAFTS)
def test_a_graft_translates_as_on_transformers(tmp_path, random_checkpoint, encoder, decoder):
    halves = {"encoder": tiny_encoder(tmp_path / "e", encoder), "decoder": tiny_decoder(tmp_path / "d", decoder)}
    assert_parity(random_checkpoint(**halves))


def test_equal_widths_unequal_heads_and_scaling_by_layer(tmp_path, random_checkpoint):
    decoder = tiny_decoder(tmp_path / "d", width=32, n_head=2, scale_attn_by_inverse_layer_idx=True)
    assert_parity(random_checkpoint(encoder=tiny_encoder(tmp_path / "e"), decoder=decoder))


@pytest.mark.parametrize("family", WHOLE_MODELS)
def test_a_whole_model_translates_as_on_transformers(tmp_path, random_checkpoint, family):
    assert_parity(random_checkpoint(checkpoint=tiny_seq2seq(tmp_path / "whole", family)))


def test_an_architecture_that_cannot_be_converted_runs_on_transformers(tmp_path, random_checkpoint, tiny_parts):
    checkpoint = random_checkpoint(encoder=tiny_encoder(tmp_path / "e", "deberta-v2"), decoder=tiny_parts.decoder)
    translator = Translator.load(checkpoint)
    assert translator.engine.name == "transformers"
    assert len(translator.translate(SOURCES)) == len(SOURCES)
    with pytest.raises(UserError, match="deberta-v2 encoder"):
        Translator.load(checkpoint, device="cpu", engine="ctranslate2")


def test_a_wrong_conversion_is_never_used(random_checkpoint, tiny_parts, monkeypatch):
    def faulty(model, correct=conversion.mixed_spec):
        spec = correct(model)
        spec.encoder.position_encodings.encodings = spec.encoder.position_encodings.encodings[1:]
        return spec

    monkeypatch.setattr(conversion, "mixed_spec", faulty)
    with pytest.raises(UserError, match="differs from transformers"):
        Translator.load(random_checkpoint(**tiny_parts._asdict()), device="cpu", engine="ctranslate2")
