import ctranslate2
import pytest
import torch

from graftmt import Translator
from graftmt.decoding.ctranslate.conversion import write_checked_model
from graftmt.model.checkpoints import load_model, save_checkpoint
from graftmt.tokenization.loading import checkpoint_tokenizers
from tests.support.tiny import tiny_decoder, tiny_seq2seq
from tests.support.toy import toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(40, seed=1), strict=True))


@pytest.fixture(scope="module")
def checkpoint_with_outliers(toy_checkpoint, tmp_path_factory):
    """The toy model's function exactly, with one channel 1,000 times the others after each norm, as in GPT-2."""
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    model = load_model(toy_checkpoint, tokenizers)
    with torch.no_grad():
        for block in model.decoder.transformer.h:
            for norm, reader in [(block.ln_1, block.attn.c_attn), (block.ln_2, block.mlp.c_fc)]:
                norm.weight[0] *= 1000
                norm.bias[0] *= 1000
                reader.weight[0] /= 1000
    folder = tmp_path_factory.mktemp("outliers")
    save_checkpoint(model, tokenizers, folder)
    return folder


def test_int8_survives_outliers_that_ruin_plain_int8(checkpoint_with_outliers, tmp_path):
    translator = Translator.load(checkpoint_with_outliers, device="cpu", quantization="int8")
    assert translator.translate(SOURCES) == TARGETS

    tokenizers = translator.tokenizers
    write_checked_model(load_model(checkpoint_with_outliers), tokenizers, tmp_path)
    plain = ctranslate2.Translator(str(tmp_path), compute_type="int8")
    results = plain.translate_batch([tokenizers.source_side.backend.encode(source).tokens for source in SOURCES])
    outputs = [tokenizers.target_side.backend.decoder.decode(result.hypotheses[0]).strip() for result in results]
    assert 0.9 * len(TARGETS) > sum(map(str.__eq__, outputs, TARGETS))


def test_int8_holds_on_a_processor_without_vnni(graftmt, checkpoint_with_outliers):
    limits = {"CT2_FORCE_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
    Translator.load(checkpoint_with_outliers, device="cpu", quantization="int8")
    options = ("--quantization=int8", "--device=cpu")
    process = graftmt("translate", checkpoint_with_outliers, *options, stdin="\n".join(SOURCES), env=limits)
    assert process.stdout.splitlines() == TARGETS


def median_change_in_score(checkpoint):
    exact, rounded = (
        Translator.load(checkpoint, device="cpu", quantization=kind).translate_n_best(SOURCES, 1)
        for kind in (None, "int8")
    )
    differences = sorted(abs(one.score - other.score) for (one,), (other,) in zip(exact, rounded, strict=True))
    return differences[len(differences) // 2]


@pytest.mark.parametrize("family", ["bert", "t5", "marian", "m2m_100"])
def test_int8_keeps_other_families_scores(tmp_path, random_checkpoint, tiny_parts, family):
    if family == "bert":
        checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / "d", family))
    else:
        checkpoint = random_checkpoint(checkpoint=tiny_seq2seq(tmp_path / "whole", family))
    assert 0 < median_change_in_score(checkpoint) < 0.05


def test_int8_takes_a_bridge_that_is_switched_off_in_some_layers(toy_checkpoint, tmp_path):
    tokenizers = checkpoint_tokenizers(toy_checkpoint)
    model = load_model(toy_checkpoint, tokenizers)
    for parameter in model.decoder.transformer.h[0].crossattention.c_proj.parameters():
        torch.nn.init.zeros_(parameter)
    model.generation_config.max_new_tokens = 10
    save_checkpoint(model, tokenizers, tmp_path)
    assert 0 < median_change_in_score(tmp_path) < 0.05
