import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM

from graftmt.dataset.collator import Collator
from graftmt.families import cross_attentions
from graftmt.model.checkpoints import load_model
from tests.support import jobs
from tests.support.fixtures import teacher_forced
from tests.support.jobs import At
from tests.support.tiny import tiny_decoder, tiny_seq2seq

EXACT = jobs.EXACT | jobs.EVERY_WEIGHT | {"tokens_per_update": None, "eval_strategy": "no", "save_strategy": "no"}


def first_step(trainer):
    """The logged loss of one step, and its gradients."""
    gradients = {}

    class Keep(At):
        def on_pre_optimizer_step(self, *args, model, **_):
            gradients.update({name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None})

    trainer.add_callback(Keep(0, None))
    trainer.train()
    return trainer.state.log_history[0]["loss"], gradients


def first_pairs(trainer):
    examples = trainer.batches[0, 0]
    sources = trainer.tokenizers.source_side.decode([example["input_ids"].tolist() for example in examples])
    return list(
        zip(sources, trainer.tokenizers.decode([example["labels"].tolist() for example in examples]), strict=True)
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_loss_and_gradients_are_torchs_mean_over_target_tokens_at_any_accumulation(make_trainer, smoothing):
    settings = EXACT | {"max_steps": 1, "max_grad_norm": 0, "restricted_softmax": False, "joined_share": 0}

    def make(size, accumulation):
        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": accumulation}
        return make_trainer(**settings, **sizes, label_smoothing_factor=smoothing)

    plain = make(8, 1)
    logits, labels = teacher_forced(plain.model, plain.tokenizers, first_pairs(plain))
    expected = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=smoothing)
    expected.backward()
    trainable = {name: p.grad for name, p in plain.model.named_parameters() if p.requires_grad}
    for size, accumulation in [(8, 1), (2, 4)]:
        loss, gradients = first_step(make(size, accumulation))
        assert loss == pytest.approx(expected.item(), rel=1e-5)
        torch.testing.assert_close(gradients, trainable, atol=1e-5, rtol=1e-4)


def test_a_step_with_fewer_examples_than_batches_learns_the_same(make_trainer):
    settings = EXACT | {"max_steps": 1, "tokens_per_update": 24}
    whole, divided = (first_step(make_trainer(**settings, gradient_accumulation_steps=n)) for n in (1, 6))
    assert divided[0] == pytest.approx(whole[0], rel=1e-5)
    torch.testing.assert_close(divided[1], whole[1], atol=1e-5, rtol=1e-4)


def test_decoder_inputs_start_with_the_start_token_and_labels_keep_an_eos_that_equals_pad(make_trainer):
    trainer = make_trainer()
    tokenizers = trainer.tokenizers
    assert tokenizers.start_id == tokenizers.eos_id == tokenizers.pad_id
    eos = tokenizers.eos_id
    batch = trainer.data_collator(
        [{"input_ids": [5], "labels": [7, 8, eos]}, {"input_ids": [5, 6], "labels": [9, eos]}]
    )
    assert batch["decoder_input_ids"].tolist() == [[eos, 7, 8], [eos, 9, eos]]
    assert batch["labels"].tolist() == [[7, 8, eos], [9, eos, -100]]
    assert batch["positions"].tolist() == [0, 1, 2, 3, 4]
    assert batch["attention_mask"].tolist() == [[1, 0], [1, 1]]


def test_the_training_loss_is_that_of_the_logits_of_generation(make_trainer):
    trainer = make_trainer(**EXACT, restricted_softmax=False, generate__num_beams=1, generate__no_repeat_ngram_size=0)
    source = trainer.tokenizers.encode_sources(["고양이 집 물"])[0]
    generated = trainer.model.eval().generate(
        torch.tensor([source]),
        attention_mask=torch.ones(1, len(source)),
        return_dict_in_generate=True,
        output_logits=True,
    )
    batch = trainer.data_collator([{"input_ids": source, "labels": generated.sequences[0, 1:].tolist()}])
    expected = functional.cross_entropy(torch.cat(generated.logits), batch["labels"][0], reduction="sum")
    torch.testing.assert_close(trainer.compute_loss(trainer.model.train(), batch, num_items_in_batch=1), expected)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("family", ["marian", "bart", "t5"])
def test_the_loss_of_a_pretrained_model_counts_its_own_bias(make_trainer, tmp_path, family, restricted):
    checkpoint = tiny_seq2seq(tmp_path / "whole", family)
    trainer = make_trainer(**EXACT, model__checkpoint=checkpoint, model__prefix="x", restricted_softmax=restricted)
    getattr(trainer.model, "final_logits_bias", torch.empty(0)).normal_()
    batch = trainer.data_collator(trainer.batches[0, 0])
    assert_loss_is_that_of_the_logits(trainer, batch, smoothing=0)


def assert_loss_is_that_of_the_logits(trainer, batch, smoothing):
    loss = trainer.compute_loss(trainer.model, batch, num_items_in_batch=1)
    inputs = {key: batch[key] for key in batch.keys() - {"labels", "positions"}}
    logits = trainer.model(**inputs).logits.flatten(0, 1)[batch["positions"]]
    classes = batch["labels"].flatten()[batch["positions"]]
    if (vocabulary := trainer.head.vocabulary) is not None:
        logits, classes = logits[:, vocabulary], torch.searchsorted(vocabulary, classes)
    torch.testing.assert_close(
        loss, functional.cross_entropy(logits, classes, reduction="sum", label_smoothing=smoothing)
    )


def test_rounded_shapes_are_few_and_learn_the_same(make_trainer):
    trainer = make_trainer(**EXACT, label_smoothing_factor=0.1)
    examples, rounding = trainer.batches[0, 0], Collator(trainer.tokenizers, few_shapes=True)
    assert {len(rounding(examples[:count])["labels"]) for count in range(9, 25)} == {10, 12, 14, 16, 20, 24}
    longer = [
        {key: np.append(np.tile(ids[:-1], 3), ids[-1]) for key, ids in example.items()} for example in examples[:17]
    ]
    results = []
    for collate in (trainer.data_collator, rounding):
        loss = trainer.compute_loss(trainer.model, collate(longer), num_items_in_batch=100)
        results.append((loss, torch.autograd.grad(loss, [p for p in trainer.model.parameters() if p.requires_grad])))
    torch.testing.assert_close(*results)


def test_only_training_uses_the_restricted_softmax_and_smoothing(make_trainer, tmp_path):
    decoder = tiny_decoder(tmp_path / "wide", vocab_size=1500)
    trainer = make_trainer(model__decoder=decoder, **jobs.EXACT, restricted_softmax=True, label_smoothing_factor=0.3)
    batch = trainer.data_collator(trainer.batches[0, 0])
    assert_loss_is_that_of_the_logits(trainer, batch, smoothing=0.3)
    assert 256 < len(trainer.head.vocabulary) < 500
    openings = AutoModelForCausalLM.from_pretrained(decoder)(torch.tensor([[trainer.tokenizers.start_id]])).logits
    assert set(openings[0, 0].topk(100).indices.tolist()) <= set(trainer.head.vocabulary.tolist())

    trainer.save_model(str(tmp_path / "saved"))
    stock = load_model(tmp_path / "saved")
    (sample,) = trainer.validator._sets.values()
    logits, labels = teacher_forced(
        stock, trainer.tokenizers, list(zip(sample.sources, sample.references, strict=True))
    )
    assert logits.shape[-1] == 1500
    unsmoothed = functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
    assert trainer.evaluate()["eval_loss"] == pytest.approx(unsmoothed.item(), rel=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_frozen_weights_stay_whole_in_bf16_and_every_other_gets_a_gradient(make_trainer, tmp_path, family):
    decoder = tiny_decoder(tmp_path / "deep", family, num_hidden_layers=3)
    frozen = {"model__frozen_encoder_layers": 1, "model__frozen_decoder_layers": 2, "model__freeze_embeddings": True}
    trainer = make_trainer(**EXACT | frozen | {"bf16": True}, model__decoder=decoder, max_steps=3, weight_decay=0.1)
    before = {name: p.detach().clone() for name, p in trainer.model.named_parameters()}
    _, gradients = first_step(trainer)
    parameters = dict(trainer.model.named_parameters())
    assert gradients.keys() == {name for name, p in parameters.items() if p.requires_grad}
    assert {p.dtype for p in parameters.values()} == {torch.float32}
    assert all(torch.equal(p, before[name]) for name, p in parameters.items() if not p.requires_grad)
    assert not any("word_embeddings" in name or "wte" in name or ".0." in name for name in gradients)
    assert [bool(layer.output.weight.any()) for layer in cross_attentions(trainer.model.decoder).values()] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_skipping_silent_cross_attention_changes_no_logit(make_trainer, tmp_path, family):
    decoder = tiny_decoder(tmp_path / "deep", family, num_hidden_layers=3)
    trainer = make_trainer(
        **EXACT | {"model__frozen_decoder_layers": 1}, model__decoder=decoder, restricted_softmax=False
    )
    batch = trainer.data_collator(trainer.batches[0, 0])
    inputs = {key: batch[key] for key in batch.keys() - {"labels", "positions"}}
    skipped, whole = (trainer.model.train(mode)(**inputs).logits for mode in (True, False))
    torch.testing.assert_close(skipped, whole)


def test_new_weights_have_their_own_learning_rate(make_trainer):
    trainer = make_trainer(learning_rate=1e-4, bridge_learning_rate=7e-4)
    rates = {p: group["lr"] for group in trainer.create_optimizer().param_groups for p in group["params"]}
    for name, parameter in trainer.model.named_parameters():
        if parameter.requires_grad:
            assert rates[parameter] == (7e-4 if "cross" in name or "enc_to_dec" in name else 1e-4), name


@pytest.mark.parametrize("family", ["marian", "m2m_100"])
def test_a_whole_model_trains_at_every_step_just_what_it_saves(make_trainer, tmp_path, family):
    checkpoint = tiny_seq2seq(tmp_path / "whole", family, encoder_layerdrop=0.9, decoder_layerdrop=0.9)
    trainer = make_trainer(**EXACT, model__checkpoint=checkpoint, max_steps=2)
    _, gradients = first_step(trainer)
    assert gradients.keys() == {name for name, p in trainer.model.named_parameters() if p.requires_grad}
    trainer.save_model(str(tmp_path / "saved"))
    torch.testing.assert_close(load_model(tmp_path / "saved").state_dict(), trainer.model.state_dict(), rtol=0, atol=0)
