"""Llama and Qwen decoders: cross-attention is added, and nothing else about them changes."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

from graftmt import Translator
from graftmt.families import cross_attentions
from graftmt.model.assembly import build_model
from graftmt.tokenization.loading import checkpoint_tokenizers, load_tokenizers
from tests.support.checks import SOURCES, assert_engines_agree
from tests.support.fixtures import toy_config
from tests.support.tiny import LLAMAS, tiny_decoder

LLAMA3_POSITIONS = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def graft(encoder, decoder, **settings):
    config = toy_config(encoder=encoder, decoder=decoder, **settings)
    return build_model(config, load_tokenizers(config)).model.eval()


@pytest.mark.parametrize("family", LLAMAS)
@pytest.mark.parametrize("padded_side", ["left", "right"])
@torch.no_grad()
def test_with_a_silent_bridge_it_is_the_causal_model(tiny_parts, tmp_path, family, padded_side):
    folder = tiny_decoder(tmp_path, family, num_hidden_layers=6, initializer_range=0.2)
    model, causal = graft(tiny_parts.encoder, folder), AutoModelForCausalLM.from_pretrained(folder)
    source, target = torch.randint(5, 100, (2, 3, 9), generator=torch.Generator().manual_seed(0))
    source_mask = torch.arange(9) < torch.tensor([[9], [4], [6]])
    mask = source_mask.flip(0) if padded_side == "right" else source_mask.flip(0, 1)
    wanted = causal(target, attention_mask=mask).logits[mask]

    def run(start, end, **cached):
        targets = {"decoder_input_ids": target[:, start:end], "decoder_attention_mask": mask[:, :end]}
        return model(input_ids=source, attention_mask=source_mask, **targets, **cached)

    assert not torch.allclose(run(0, 9).logits[mask], wanted, atol=1e-2)
    for attention in cross_attentions(model.decoder).values():
        attention.output.weight.zero_()
        attention.output.bias.zero_()
    assert torch.equal(run(0, 9, use_cache=False).logits[mask], wanted)
    steps = [run(0, 2, use_cache=True)]
    for at in range(2, 9):
        steps.append(run(at, at + 1, use_cache=True, cache=steps[-1].cache))
    torch.testing.assert_close(torch.cat([step.logits for step in steps], 1)[mask], wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("layers", "attending"), [(2, [0, 1]), (6, [2, 3, 4, 5]), (30, [12, 14, 17, 19, 22, 24, 27, 29])]
)
def test_a_deep_decoder_attends_in_eight_of_its_upper_layers(tiny_parts, tmp_path, layers, attending):
    decoder = graft(tiny_parts.encoder, tiny_decoder(tmp_path, "llama", num_hidden_layers=layers)).decoder
    assert list(cross_attentions(decoder)) == attending


@pytest.mark.parametrize("settings", [{}, {"rope_parameters": LLAMA3_POSITIONS}], ids=["plain", "llama3"])
def test_layers_without_cross_attention_export(tiny_parts, tmp_path, random_checkpoint, settings):
    decoder = tiny_decoder(tmp_path / "decoder", "llama", num_hidden_layers=3, **settings)
    assert_engines_agree(random_checkpoint(encoder=tiny_parts.encoder, decoder=decoder))


def test_bf16_weights_load_and_a_chat_models_end_token_ends_a_translation(tiny_parts, tmp_path, random_checkpoint):
    folder = tiny_decoder(tmp_path / "decoder", "qwen2")
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    translator = Translator.load(random_checkpoint(encoder=tiny_parts.encoder, decoder=folder), device="cpu")
    assert translator.tokenizers.target_side.backend.id_to_token(translator.tokenizers.eos_id) == "<|im_end|>"
    assert not any("<|" in text for text in translator.translate(SOURCES))


def test_the_first_word_follows_a_line_break_that_no_translation_shows(tiny_parts, tmp_path, random_checkpoint):
    checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / "decoder", "llama"))
    for tokenizers in (checkpoint_tokenizers(checkpoint), load_tokenizers(toy_config(checkpoint=checkpoint))):
        (labels,) = tokenizers.encode_targets(["one cat"])
        assert tokenizers.target_side.token(labels[0]) == "Ċ" and labels[0] == tokenizers.forced_bos_id
        assert tokenizers.decode([labels]) == ["one cat"]
        assert tokenizers.target.decode(labels, skip_special_tokens=True) == "one cat"


@pytest.mark.parametrize("engine", ["transformers", "ctranslate2"])
def test_a_checkpoints_own_code_never_runs(tiny_parts, tmp_path, random_checkpoint, engine):
    checkpoint = random_checkpoint(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path / "decoder", "llama"))
    (name,) = json.loads((checkpoint / "config.json").read_bytes())["auto_map"].values()
    assert name == "modeling_graftmt.GraftModel"
    (checkpoint / "modeling_graftmt.py").write_text("raise SystemExit('The checkpoint was run.')")
    assert len(Translator.load(checkpoint, device="cpu", engine=engine).translate(SOURCES)) == len(SOURCES)
