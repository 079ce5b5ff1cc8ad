import pytest

from graftmt import Translator
from graftmt.decoding.ctranslate import conversion
from graftmt.errors import UserError
from tests.support.checks import SOURCES, assert_engines_agree
from tests.support.tiny import tiny_decoder, tiny_encoder


def test_equal_widths_unequal_heads_and_scaling_by_layer(tmp_path, random_checkpoint):
    decoder = tiny_decoder(tmp_path / "d", width=32, n_head=2, scale_attn_by_inverse_layer_idx=True)
    assert_engines_agree(random_checkpoint(encoder=tiny_encoder(tmp_path / "e"), decoder=decoder))


def test_an_architecture_that_cannot_be_converted_runs_on_transformers(tmp_path, random_checkpoint, tiny_parts):
    checkpoint = random_checkpoint(encoder=tiny_encoder(tmp_path / "e", "deberta-v2"), decoder=tiny_parts.decoder)
    translator = Translator.load(checkpoint)
    assert translator.engine.name == "transformers"
    assert len(translator.translate(SOURCES)) == len(SOURCES)
    with pytest.raises(UserError, match="deberta-v2 model"):
        Translator.load(checkpoint, device="cpu", engine="ctranslate2")


def test_a_wrong_conversion_is_never_used(random_checkpoint, tiny_parts, monkeypatch):
    def faulty(model, correct=conversion.graft_spec):
        spec = correct(model)
        spec.encoder.position_encodings.encodings = spec.encoder.position_encodings.encodings[1:]
        return spec

    monkeypatch.setattr(conversion, "graft_spec", faulty)
    with pytest.raises(UserError, match="differs from transformers"):
        Translator.load(random_checkpoint(**tiny_parts._asdict()), device="cpu", engine="ctranslate2")
