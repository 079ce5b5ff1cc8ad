import json
import shutil
from functools import cache

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from graftmt.errors import UserError
from graftmt.families import family_of, layers_of
from graftmt.model.assembly import build_model, check_model
from graftmt.tokenization.loading import load_tokenizers
from tests.support.checks import assert_stock_gives_the_same_logits
from tests.support.fixtures import toy_config
from tests.support.tiny import (
    DECODERS,
    tiny_decoder,
    tiny_encoder,
    tiny_seq2seq,
    tiny_tokenizer,
)

MAKERS = {"encoder": tiny_encoder, "decoder": tiny_decoder, "checkpoint": tiny_seq2seq}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(
        lambda role, family: family if family == "random" else MAKERS[role](tmp_path_factory.mktemp(role), family)
    )


def build(**settings):
    config = toy_config(**settings)
    tokenizers = load_tokenizers(config)
    return build_model(config, tokenizers), tokenizers


@pytest.mark.parametrize("family", DECODERS)
def test_pretrained_weights_are_kept_and_the_rest_are_listed_as_new(tiny, family):
    folders = {"encoder": tiny("encoder", "bert"), "decoder": tiny("decoder", family)}
    assembled, _ = build(**folders)
    files = {
        f"{half}.{name}": weight
        for half in folders
        for name, weight in load_file(folders[half] / "model.safetensors").items()
    }
    parameters = dict(assembled.model.named_parameters())
    # A tied weight may go by either of its names.
    assert assembled.new_parameters == parameters.keys() - files.keys() - {"decoder.lm_head.decoder.weight"}
    assert all("cross" in name or "enc_to_dec_proj" in name for name in assembled.new_parameters)
    assert all(torch.equal(parameters[name], files[name]) for name in parameters.keys() & files.keys())


@pytest.mark.parametrize("family", DECODERS)
def test_the_cross_attention_views_compute_what_the_layer_does(tiny, family):
    decoder = build(encoder=tiny("encoder", "bert"), decoder=tiny("decoder", family))[0].model.decoder.eval()
    layer = layers_of(decoder)[1]
    views, block = family_of(decoder).cross_attention(layer), layer.crossattention
    for projection in views[:4]:
        projection.weight.normal_(std=0.2)
        projection.bias.normal_()
    states, source = torch.randn(1, 3, 48), torch.randn(1, 5, 48)
    heads = [
        torch.nn.functional.linear(inputs, *view).unflatten(2, (4, 12)).transpose(1, 2)
        for inputs, view in zip((states, source, source), views, strict=False)
    ]
    wanted = torch.nn.functional.linear(
        torch.nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2), *views.output
    )
    if family != "gpt2":
        wanted = block.output.LayerNorm(wanted + states)
    torch.testing.assert_close(block(states, encoder_hidden_states=source)[0], wanted, atol=1e-4, rtol=1e-4)


def test_float16_halves_become_float32_and_the_pad_id_follows_the_tokenizer(tiny_parts, tmp_path):
    folder = tiny_encoder(tmp_path, pad_token_id=2)
    AutoModel.from_pretrained(folder).half().save_pretrained(folder)
    model = build(encoder=folder, decoder=tiny_parts.decoder)[0].model
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    assert model.encoder.get_input_embeddings().padding_idx == 0
    assert model.encoder.config._attn_implementation == model.decoder.config._attn_implementation == "sdpa"


def test_an_encoder_with_no_head_decodes_through_its_embeddings(tiny_parts):
    assembled, _ = build(encoder=tiny_parts.encoder, decoder=tiny_parts.encoder)
    decoder = assembled.model.decoder
    assert "decoder.cls.predictions.transform.dense.weight" in assembled.new_parameters
    states = torch.nn.functional.layer_norm(decoder.get_input_embeddings().weight[5:], (32,))
    assert (decoder.cls(states).argmax(1) == torch.arange(len(states)) + 5).float().mean() > 0.95


def test_the_random_decoder_is_sized_by_settings(tiny_parts):
    size = {"layers": 1, "width": 24, "heads": 2}
    assembled, tokenizers = build(encoder=tiny_parts.encoder, decoder="random", random_decoder=size)
    config = assembled.model.decoder.config
    assert (config.n_layer, config.n_embd, config.n_head, config.vocab_size) == (1, 24, 2, tokenizers.source_side.size)
    assert assembled.new_parameters > {f"decoder.{name}" for name, _ in assembled.model.decoder.named_parameters()}


def test_a_whole_model_can_start_from_random_weights_without_its_own(tiny, tmp_path):
    folder = shutil.copytree(tiny("checkpoint", "t5"), tmp_path / "t5")
    (folder / "model.safetensors").unlink()
    assembled, _ = build(checkpoint=folder, weights="random")
    assert assembled.new_parameters == dict(assembled.model.named_parameters()).keys()
    with pytest.raises(UserError, match="holds no weights"):
        build(checkpoint=folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "random"}, r"needs model\.checkpoint"),
        ({"random_decoder": {"layers": 1}}, r"model\.decoder=random"),
        ({"decoder": "random", "random_decoder": {"heads": 3}}, "cannot be split"),
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        toy_config(**settings)


@pytest.mark.parametrize(
    ("role", "model_type", "message"),
    [
        ("encoder", "gpt2", r"BERT, DistilBERT, RoBERTa, XLM-R, ELECTRA, DeBERTa.*can be model\.decoder"),
        ("decoder", "distilbert", r"BERT, RoBERTa, XLM-R, GPT-2, Llama, Qwen2, Qwen3, `random`"),
        ("decoder", "mamba", r"is a mamba model\. Supported"),
        ("encoder", "t5", r"can be model\.checkpoint"),
        ("checkpoint", "bert", r"T5, mT5, Marian, BART, mBART, M2M100 and NLLB, an earlier run"),
    ],
)
def test_an_unsupported_model_is_refused_with_the_supported_ones(tmp_path, role, model_type, message):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(UserError, match=rf"model\.{role}: .*{message}"):
        check_model(toy_config(**{role: tmp_path}).model)


def test_a_half_that_lacks_weights_is_refused(tiny_parts, tmp_path):
    file = tiny_encoder(tmp_path) / "model.safetensors"
    save_file({name: weight for name, weight in load_file(file).items() if "layer.1" not in name}, file)
    with pytest.raises(UserError, match="lacks 16 weights of a bert model"):
        build(encoder=tmp_path, decoder=tiny_parts.decoder)


def test_a_checkpoints_code_is_not_run_unasked(tiny, tmp_path):
    folder = shutil.copytree(tiny("checkpoint", "t5"), tmp_path / "t5")
    (folder / "own.py").write_text("raise SystemExit('the code ran')")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModelForSeq2SeqLM": "own.Own"}}))
    assert type(build(checkpoint=folder)[0].model).__name__ == "T5ForConditionalGeneration"
    with pytest.raises(UserError, match="ships code for its architecture"):
        build(checkpoint=folder, trust_remote_code=True)


def test_ids_outside_the_table_stop_the_run_and_the_named_fix_works(tiny_parts, tmp_path):
    folder = shutil.copytree(tiny_parts.decoder, tmp_path / "decoder")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.save_pretrained(folder)
    with pytest.raises(UserError, match=r"target tokenizer .* decoder's embedding table.*model\.target_tokenizer"):
        build(encoder=tiny_parts.encoder, decoder=folder)
    assert build(encoder=tiny_parts.encoder, decoder=folder, target_tokenizer=folder)[0].new_target_rows == [
        len(tokenizer) - 1
    ]


@pytest.mark.parametrize(
    ("decoder", "kind"), [("gpt2", "bert"), ("bert", "gpt2"), ("roberta", "t5"), ("xlm-roberta", "bert")]
)
def test_any_kind_of_tokenizer_can_replace_a_halfs_own(tiny, tmp_path, decoder, kind):
    folder = tmp_path / "tokenizer"
    tiny_tokenizer(folder, kind)
    halves = {"encoder": tiny("encoder", "roberta"), "decoder": tiny("decoder", decoder)}
    before, old = build(**halves)
    after, new = build(**halves, source_tokenizer=folder, target_tokenizer=folder)
    # Whole words and control tokens are found again, so the encoder computes what it did.
    states = [
        each.model.encoder(torch.tensor(side.encode([" cat dog"], framed=False)))[0]
        for each, side in ((before, old.source_side), (after, new.source_side))
    ]
    torch.testing.assert_close(*states)
    rows = [
        each.model.decoder.get_input_embeddings().weight[ids.encode_targets(["cat dog"])[0]]
        for each, ids in ((before, old), (after, new))
    ]
    torch.testing.assert_close(*rows)
    assert after.model.decoder.get_output_embeddings().weight is after.model.decoder.get_input_embeddings().weight
    assert_stock_gives_the_same_logits(after.model, new, tmp_path / "saved")


def test_a_new_token_starts_from_the_pieces_that_spell_it(tiny_parts, toy_checkpoint, tmp_path):
    tokenizer = tiny_tokenizer(tmp_path, "bert")
    tokenizer.add_tokens(["catz"])
    tokenizer.save_pretrained(tmp_path)
    for start in (tiny_parts._asdict(), {"checkpoint": toy_checkpoint}):
        before, old = build(**start)
        after, new = build(**start, source_tokenizer=tmp_path, target_tokenizer=tmp_path)
        assert after.new_source_rows == [len(tokenizer) - 1] and len(tokenizer) - 1 in after.new_target_rows
        assert tokenizer.convert_tokens_to_ids("cat") not in after.new_target_rows
        for half, side in (("encoder", old.source_side), ("decoder", old.target_side)):
            table, new_table = (getattr(each.model, half).get_input_embeddings().weight for each in (before, after))
            [pieces] = side.encode(["catz"], framed=False)
            assert len(pieces) == 2
            torch.testing.assert_close(new_table[-1], table[pieces].mean(0))
    assert torch.equal(before.model.enc_to_dec_proj.weight, after.model.enc_to_dec_proj.weight)
    assert new.target_side.size == len(tokenizer)


@pytest.mark.parametrize("family", ["t5", "marian", "bart"])
def test_a_whole_model_takes_one_new_tokenizer_for_both_sides(tiny, tmp_path, family):
    tiny_tokenizer(folder := tmp_path / "tokenizer", "bert")
    with pytest.raises(UserError, match="one vocabulary for both sides"):
        build(checkpoint=tiny("checkpoint", family), source_tokenizer=folder)
    assembled, tokenizers = build(
        checkpoint=tiny("checkpoint", family), source_tokenizer=folder, target_tokenizer=folder
    )
    assert tokenizers.encode_targets(["cat"])[0][0] != tokenizers.start_id
    assert_stock_gives_the_same_logits(assembled.model, tokenizers, tmp_path / "saved")


def test_an_earlier_run_is_taken_as_it_is(toy_checkpoint, tiny_parts):
    assembled, _ = build(checkpoint=toy_checkpoint, **tiny_parts._asdict())
    assert (assembled.needs_bridge, assembled.new_parameters, assembled.new_target_rows) == (False, set(), [])
    state = assembled.model.state_dict()
    assert all(
        torch.equal(state[name], weight) for name, weight in load_file(toy_checkpoint / "model.safetensors").items()
    )
