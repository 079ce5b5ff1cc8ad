"""What every family in the registry must do. A new one needs only a tiny model in `tests/support/tiny.py`."""

import subprocess
import sys

import pytest
import torch

import graftmt
from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.families import FAMILIES, GRAFT, family_of, layers_of, stacks_of, within_positions
from graftmt.model.assembly import build_model
from graftmt.model.checkpoints import load_model
from graftmt.tokenization.loading import load_tokenizers
from graftmt.training.fast.patches import sped_up
from tests.support.checks import PAIRS, SOURCES, assert_engines_agree, assert_stock_gives_the_same_logits
from tests.support.fixtures import teacher_forced, toy_config
from tests.support.jobs import EVERY_WEIGHT, logged
from tests.support.tiny import tiny_decoder, tiny_encoder, tiny_seq2seq, tiny_tokenizer

MAKERS = {"encoder": tiny_encoder, "decoder": tiny_decoder, "checkpoint": tiny_seq2seq}
USES = [(role, kind) for kind, family in FAMILIES.items() for role in family.roles if kind != GRAFT]
# These share an architecture with another, and mark languages in their own way.
USES += [("checkpoint", "mbart50"), ("checkpoint", "nllb")]
NOT_EXPORTED = ("electra", "deberta", "deberta-v2", "modernbert")


@pytest.fixture(scope="module", params=USES, ids=" ".join)
def use(request, tiny_parts, tmp_path_factory):
    """The family, and the `model` settings that use a tiny model of it."""
    role, kind = request.param
    others = {} if role == "checkpoint" else tiny_parts._asdict()
    return kind, others | {role: MAKERS[role](tmp_path_factory.mktemp(kind), kind)}


def build(**settings):
    config = toy_config(**settings)
    tokenizers = load_tokenizers(config)
    return build_model(config, tokenizers).model, tokenizers


def test_it_trains_reads_its_source_and_reloads(use, toy_command, run_folder):
    parts = {f"model__{role}": use[1].get(role) for role in MAKERS}
    shorter = {} if parts["model__checkpoint"] else {"model__encoder_layers": 1}
    command = toy_command(**parts, **shorter, **EVERY_WEIGHT, max_steps=8, logging_steps=1, bf16=False)
    results = graftmt.train(None, [*command, "--generate.num_beams=1"])
    assert logged(run_folder, "loss")[8] < logged(run_folder, "loss")[1]
    assert results.source_check["loss"] != results.source_check["shuffled_loss"]
    assert len(layers_of(stacks_of(load_model(run_folder / "final"))["encoder"])) == (1 if shorter else 2)


def test_every_weight_gets_a_gradient_and_the_patches_are_undone(use, tmp_path):
    model, tokenizers = build(**use[1])
    before = [(module, dict(vars(module)), dict(module._modules)) for module in model.modules()]
    tricks = sped_up(model, source_ids=None, target_ids=None, quick_dropout=True, sparse_gradients=True)
    with tricks, torch.autocast("cpu", torch.bfloat16):
        logits, labels = teacher_forced(model, tokenizers, PAIRS)
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()).backward()
    assert [name for name, weight in model.named_parameters() if weight.requires_grad and weight.grad is None] == []
    assert all(vars(module) == state and module._modules == children for module, state, children in before)
    assert_stock_gives_the_same_logits(model, tokenizers, tmp_path)


def test_dropout_reaches_both_stacks_and_can_be_switched_off(use):
    model, tokenizers = build(**use[1])
    for stack in stacks_of(model).values():
        for rate in (0.5, 0.0):
            family_of(stack).set_dropout(stack, rate)
            one, other = (teacher_forced(model, tokenizers, PAIRS)[0] for _ in range(2))
            assert torch.equal(one, other) == (rate == 0)


def test_it_reads_and_writes_up_to_its_position_limit(use):
    model, _ = build(**use[1])
    source, target = (
        torch.full((1, within_positions(600, name, model.config.to_dict())), 7) for name in stacks_of(model)
    )
    assert min(source.shape[1], target.shape[1]) > 500
    assert model(input_ids=source, decoder_input_ids=target).logits.isfinite().all()


def test_it_takes_another_vocabulary(use, tmp_path):
    size = len(tiny_tokenizer(folder := tmp_path / "tokenizer", "nllb"))
    model, tokenizers = build(**use[1], source_tokenizer=folder, target_tokenizer=folder)
    assert {stack.get_input_embeddings().num_embeddings for stack in stacks_of(model).values()} == {size}
    assert_stock_gives_the_same_logits(model, tokenizers, tmp_path / "saved")


def test_it_exports_or_is_refused_by_name(use, random_checkpoint):
    kind, parts = use
    checkpoint = random_checkpoint(**parts)
    if kind in NOT_EXPORTED:
        with pytest.raises(UserError, match=f"a {kind} model"):
            graftmt.Translator.load(checkpoint, device="cpu", engine="ctranslate2")
    else:
        assert_engines_agree(checkpoint)


@pytest.mark.parametrize("kind", [kind for kind, family in FAMILIES.items() if not family.roles])
def test_a_family_that_does_not_train_still_translates(kind, tmp_path):
    config = load_config(None, {"data.source_lang": "ko", "data.target_lang": "en", "generate.max_new_tokens": 4})
    assert len(graftmt.Translator.load(tiny_seq2seq(tmp_path, kind), config).translate(SOURCES)) == len(SOURCES)


def test_the_registry_loads_without_torch():
    subprocess.run([sys.executable, "-c", "import sys, graftmt.families; sys.exit('torch' in sys.modules)"], check=True)
