import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForSeq2SeqLM

from graftmt.families import family_of, layers_of
from graftmt.model.assembly import build_model
from graftmt.model.bridge.examples import TokenVectors, read_examples
from graftmt.model.bridge.fit import fit_bridge, prepare_bridge
from graftmt.model.bridge.ridge import Regression
from graftmt.model.freezing import freeze
from graftmt.tokenization.checks import can_read_target
from graftmt.tokenization.loading import load_tokenizers
from graftmt.training.fast.patches import sped_up
from tests.support.fixtures import teacher_forced, toy_config
from tests.support.tiny import tiny_decoder, tiny_encoder
from tests.support.toy import WORDS, toy_pairs


def assemble(**model):
    config = toy_config(**model)
    tokenizers = load_tokenizers(config)
    torch.manual_seed(0)
    return build_model(config, tokenizers), tokenizers


def encoded(pairs, tokenizers):
    sources, targets = map(list, zip(*pairs, strict=True))
    ids = {"input_ids": tokenizers.encode_sources(sources), "labels": tokenizers.encode_targets(targets)}
    lengths = {"source_length": [*map(len, ids["input_ids"])], "target_length": [*map(len, ids["labels"])]}
    return Dataset.from_dict({"target": targets, **ids, **lengths})


@pytest.mark.parametrize(
    ("family", "width"), [("gpt2", 48), ("gpt2", 32), ("gpt2", 24), ("bert", 48), ("xlm-roberta", 32)]
)
def test_before_any_step_each_source_word_delivers_its_translation(tiny_parts, tmp_path, family, width):
    assembled, tokenizers = assemble(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path, family, width))
    model = assembled.model
    pretrained = {name: p.clone() for name, p in model.named_parameters() if name not in assembled.new_parameters}
    fit_bridge(model, tokenizers, encoded(toy_pairs(400), tokenizers), run_tokens=0, seed=0)
    changed = [name for name, weights in pretrained.items() if not torch.equal(model.get_parameter(name), weights)]
    assert all(name.endswith(("predictions.bias", "lm_head.bias")) for name in changed)

    states = model.eval().encoder(torch.tensor(tokenizers.encode_sources(list(WORDS)))).last_hidden_state[:, 1]
    if width != 32:
        states = model.enc_to_dec_proj(states)
    attention = family_of(model.decoder).cross_attention(layers_of(model.decoder)[-1])
    delivered = torch.nn.functional.linear(torch.nn.functional.linear(states, *attention.value), *attention.output)
    translations = TokenVectors(model.decoder)[[ids[0] for ids in tokenizers.encode_targets(list(WORDS.values()))]]
    assert (delivered @ translations.T).argmax(1).tolist() == list(range(len(WORDS)))


def test_target_text_is_read_directly_only_by_an_encoder_that_knows_it(tiny_parts):
    _, tokenizers = assemble(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    assert can_read_target(tokenizers, ["cat dog moon"])
    assert not can_read_target(tokenizers, ["кошка собака луна"])
    (lesson,) = read_examples(["cat dog moon"], tokenizers)
    assert lesson.positions == [1, 2, 3]
    assert lesson.targets.tolist() == tokenizers.encode_targets(["cat dog moon"])[0][:-1]


def test_the_regression_recovers_a_linear_map_from_batches():
    generator = torch.Generator().manual_seed(0)
    inputs, weight = torch.randn(600, 5, generator=generator) + 3, torch.randn(4, 5, generator=generator)
    regression = Regression(zip(inputs.split(64), (inputs @ weight.T + 7).split(64), strict=True))
    torch.testing.assert_close(regression.solve(0), weight, atol=1e-3, rtol=0)
    outputs = torch.nn.functional.linear(inputs, *regression.standardised(weight, 2))
    assert outputs.mean(0).abs().max() < 1e-3
    assert outputs.std().item() == pytest.approx(2, rel=1e-2)


def test_rows_that_were_never_pretrained_train_in_a_frozen_table(tiny_parts, tmp_path):
    settings = {"freeze_embeddings": True, "frozen_encoder_layers": 0, "frozen_decoder_layers": 0}
    parts = {"encoder": tiny_parts.encoder, "decoder": tiny_parts.decoder}
    assembled, tokenizers = assemble(**parts, target_tokenizer=tiny_encoder(tmp_path, "xlm-roberta"))
    freeze(assembled, toy_config(**settings).model)
    logits, labels = teacher_forced(assembled.model, tokenizers, toy_pairs(8))
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()).backward()
    gradient = assembled.model.get_output_embeddings().weight.grad
    assert 0 < len(assembled.new_target_rows) < len(gradient)
    assert gradient.any(1).nonzero().flatten().tolist() == sorted(assembled.new_target_rows)
    assert assembled.model.get_input_embeddings().weight.grad is None


def test_the_fused_activation_is_the_same_function(tiny_parts):
    assembled, tokenizers = assemble(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    before, _ = teacher_forced(assembled.model.eval(), tokenizers, toy_pairs(4))
    with sped_up(assembled.model, source_ids=None, target_ids=None, quick_dropout=False, sparse_gradients=False):
        assert isinstance(assembled.model.decoder.transformer.h[0].mlp.act, torch.nn.GELU)
        torch.testing.assert_close(teacher_forced(assembled.model, tokenizers, toy_pairs(4))[0], before)


def frozen_and_fitted(**model):
    assembled, tokenizers = assemble(**model)
    settings = {"freeze_embeddings": True, "frozen_encoder_layers": 0, "frozen_decoder_layers": 0}
    freeze(assembled, toy_config(**settings).model)
    pairs, embeddings = encoded(toy_pairs(400), tokenizers), assembled.model.get_output_embeddings().weight
    # As alike as GPT-2's years are.
    alike = [ids[0] for ids in tokenizers.encode_targets(list(WORDS.values()))]
    embeddings[alike] = embeddings[alike[0]].clone()
    before = embeddings.clone()
    prepare_bridge(assembled.model, tokenizers, pairs)
    fit_bridge(assembled.model, tokenizers, pairs, run_tokens=0, seed=0)
    return assembled.model.eval(), tokenizers, alike, before


def test_signatures_tell_apart_words_that_the_decoder_embeds_alike(tiny_parts):
    model, tokenizers, alike, before = frozen_and_fitted(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    states = model.encoder(torch.tensor(tokenizers.encode_sources(list(WORDS.values())))).last_hidden_state[:, 1]
    attention = family_of(model.decoder).cross_attention(layers_of(model.decoder)[-1])
    values = torch.nn.functional.linear(model.enc_to_dec_proj(states), *attention.value)
    logits = model.decoder.lm_head(torch.nn.functional.linear(values, *attention.output))
    assert logits[:, alike].argmax(1).tolist() == list(range(len(alike)))
    assert torch.equal(model.decoder.get_input_embeddings().weight, before)


def test_stock_transformers_loads_the_signatures(tiny_parts, tmp_path):
    model, tokenizers, _, before = frozen_and_fitted(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder)
    model.save_pretrained(tmp_path)
    stock = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert torch.equal(stock.decoder.get_input_embeddings().weight, before)
    assert torch.equal(*(teacher_forced(each, tokenizers, toy_pairs(4))[0] for each in (stock, model)))


def test_a_bert_decoder_keeps_its_tied_output_layer(tiny_parts, tmp_path):
    model, *_, before = frozen_and_fitted(encoder=tiny_parts.encoder, decoder=tiny_decoder(tmp_path, "bert"))
    assert model.get_output_embeddings().weight is model.decoder.get_input_embeddings().weight
    assert torch.equal(model.get_output_embeddings().weight, before)
