from dataclasses import replace

import pytest
import torch

from graftmt import Translator
from graftmt.decoding import teacher_forcing
from graftmt.model.assembly import build_model
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import teacher_forced, toy_config
from tests.support.tiny import SEQ2SEQ_MODELS, tiny_decoder, tiny_seq2seq
from tests.support.toy import toy_pairs

PAIRS = toy_pairs(30, lengths=(1, 9))


def teacher_forced_loss(model, tokenizers, sources, references):
    return Translator.from_model(model, tokenizers).loss(sources, references)


def build(**model):
    config = toy_config(**model)
    tokenizers = load_tokenizers(config)
    return build_model(config, tokenizers).model, tokenizers


@pytest.mark.parametrize("family", ["gpt2", "bert", "t5", "marian"])
def test_it_equals_the_sum_over_single_pairs_however_they_are_batched(family, tiny_parts, tmp_path, monkeypatch):
    if family in ("t5", "marian"):
        model, tokenizers = build(checkpoint=tiny_seq2seq(tmp_path / family, family))
    else:
        model, tokenizers = build(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / family, family))
    alone = [teacher_forced(model.eval(), tokenizers, [pair]) for pair in PAIRS]
    expected = sum(torch.nn.functional.cross_entropy(x[0], y[0], reduction="sum").item() for x, y in alone)
    for batch_tokens in (4096, 40):
        monkeypatch.setattr(teacher_forcing, "_MAX_BATCH_TOKENS", batch_tokens)
        total, tokens = teacher_forced_loss(model, tokenizers, *zip(*PAIRS, strict=True))
        assert total == pytest.approx(expected, rel=1e-5)
        assert tokens == sum(labels.numel() for _, labels in alone)


@pytest.mark.parametrize("family", ["gpt2", "bert", *SEQ2SEQ_MODELS])
def test_ctranslate2_gives_the_same_loss(family, random_checkpoint, tiny_parts, tmp_path):
    if family in SEQ2SEQ_MODELS:
        checkpoint = random_checkpoint(checkpoint=tiny_seq2seq(tmp_path / family, family))
    else:
        checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / family, family))
    pairs = list(zip(*PAIRS, ("개", ""), ("", "dog"), ("개 " * 5000, "dog " * 5000), strict=True))
    engines = (Translator.load(checkpoint, device="cpu", engine=engine) for engine in ("ctranslate2", "transformers"))
    converted, plain = (translator.loss(*pairs) for translator in engines)
    assert converted == pytest.approx(plain, rel=1e-5)


def test_a_model_in_training_is_left_as_it_was(tiny_parts):
    model, tokenizers = build(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    model.train().encoder.eval()
    state = torch.get_rng_state()
    teacher_forced_loss(model, tokenizers, *zip(*PAIRS, strict=True))
    assert (model.decoder.training, model.encoder.training) == (True, False)
    assert torch.equal(torch.get_rng_state(), state)
    logits, labels = teacher_forced(model, tokenizers, PAIRS)
    assert logits.shape[:2] == labels.shape


def test_text_past_the_limits_is_left_out(tiny_parts):
    model, tokenizers = build(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    limited = replace(tokenizers, max_target_tokens=8)
    assert teacher_forced_loss(model, limited, ["개 " * 5000], ["dog " * 5000])[1] == 8
    assert teacher_forced_loss(model, limited, [], []) == (0, 0)
