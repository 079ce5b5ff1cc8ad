"""From a plan to a Trainer whose model is ready for its first step."""

from pathlib import Path

import numpy as np
import torch
from accelerate.utils import broadcast
from transformers import EncoderDecoderModel, PreTrainedModel, PrinterCallback, ProgressCallback

from graftmt.dataset.prepare import PreparedCorpus
from graftmt.decoding.settings import apply_generation_settings
from graftmt.model.assembly import Assembled, build_model
from graftmt.model.bridge.fit import fit_bridge, prepare_bridge
from graftmt.model.checkpoints import load_model
from graftmt.model.dropout import set_dropout
from graftmt.model.freezing import freeze, fuse_activations, keep_layers
from graftmt.model.inference import eval_mode
from graftmt.progress import activity
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.arguments import training_arguments
from graftmt.training.fast.source_rows import CorpusEmbedding
from graftmt.training.hardware.devices import Hardware
from graftmt.training.hardware.sharding import shard
from graftmt.training.planning.plan import Plan
from graftmt.training.state.clock import Clock
from graftmt.training.trainer import GraftTrainer
from graftmt.training.validation import Validator

BYTE_TOKENS = 256
OPENING_TOKENS = 200


def build_trainer(
    plan: Plan,
    corpus: PreparedCorpus,
    tokenizers: Tokenizers,
    hardware: Hardware,
    clock: Clock,
    *,
    resume_from: Path | None = None,
) -> GraftTrainer:
    config = plan.config
    args = training_arguments(config.train, hardware)
    assembled = build_model(config, tokenizers)
    model = assembled.model
    apply_generation_settings(model, tokenizers, config.generate)
    fuse_activations(model)
    if isinstance(config.model.dropout, float):
        set_dropout(model, config.model.dropout)
    keep_layers(assembled, config.model)
    new_parameters = freeze(assembled, config.model)
    is_fitted = assembled.needs_bridge and config.model.bridge == "fitted"
    fitted = assembled.new_parameters | prepare_bridge(model, tokenizers, corpus.train) if is_fitted else set()
    if not config.model.freeze_embeddings and not hardware.sharded:
        _train_only_used_rows(model, plan, new_parameters)
    vocabulary = _training_vocabulary(plan, assembled, tokenizers) if config.train.restricted_softmax else None

    if resume_from:
        # The Trainer loads them too, but skips any that transformers saves under an older name, such as `gamma`.
        model.load_state_dict(load_model(resume_from).state_dict())

    if hardware.device.type == "cpu":
        _spare_memory_traffic(model, is_plain=hardware.processes == 1 and not args.torch_compile)
    if is_fitted and not resume_from:
        clock.lap("model")
        with activity("Fitting the bridge"):
            _fit_once(model, fitted, plan, corpus, tokenizers, hardware)
        clock.lap("fit")
    assert isinstance(config.train.bridge_learning_rate, float)
    trainer = GraftTrainer(
        model,
        args,
        tokenizers=tokenizers,
        batches=plan.batches,
        validator=Validator(corpus.validation, tokenizers, config),
        learning_rates=dict.fromkeys(new_parameters, config.train.bridge_learning_rate),
        vocabulary=vocabulary,
        clock=clock,
    )
    if hardware.sharded:
        shard(assembled, config.model, trainer.accelerator, hardware.dtype)
    # Both print to stdout, which is for results.
    trainer.remove_callback(ProgressCallback)
    trainer.remove_callback(PrinterCallback)
    return trainer


def _fit_once(
    model: PreTrainedModel,
    fitted: set[str],
    plan: Plan,
    corpus: PreparedCorpus,
    tokenizers: Tokenizers,
    hardware: Hardware,
) -> None:
    """The main process fits the bridge, and sends it to the others."""
    if hardware.rank == 0:
        run_tokens = plan.steps * plan.batches.mean_tokens_per_update
        seed = plan.config.train.seed
        fit_bridge(model.to(hardware.device), tokenizers, corpus.train, run_tokens, seed, hardware.dtype)
    if hardware.processes > 1:
        for name in sorted(fitted):
            weights = model.get_parameter(name).data
            weights.copy_(broadcast(weights.to(hardware.device)))


def _spare_memory_traffic(model: PreTrainedModel, *, is_plain: bool) -> None:
    """For a CPU. `is_plain` rules out DDP and compiling, which cannot mix dense and sparse gradients."""
    # Loaded weights lie unaligned in a mapping of their file, which slows every update.
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.clone()
    # The few rows that a batch reads are added into the output layer's gradient, with no table of zeros between.
    for table in model.modules():
        if is_plain and isinstance(table, torch.nn.Embedding) and table.weight is model.get_output_embeddings().weight:
            table.sparse = True


def _train_only_used_rows(model: PreTrainedModel, plan: Plan, new_parameters: set[str]) -> None:
    # A whole model shares its table with its output layer, where every row gets a gradient.
    # A table that was never pretrained has its own learning rate, which goes by its name.
    if isinstance(model, EncoderDecoderModel) and not any(".word_embeddings." in name for name in new_parameters):
        ids = torch.from_numpy(plan.batches.mixture.vocabulary("input_ids")).long()
        model.encoder.set_input_embeddings(CorpusEmbedding(model.encoder.get_input_embeddings(), ids))


def _training_vocabulary(plan: Plan, assembled: Assembled, tokenizers: Tokenizers) -> torch.Tensor:
    """The corpus's tokens, and others that must not be likely unchecked: the first 256 hold the single bytes."""
    model = assembled.model
    first = np.arange(min(BYTE_TOKENS, model.get_output_embeddings().out_features))
    openings = _openings(model.decoder, tokenizers.start_id) if assembled.needs_bridge else first
    return torch.from_numpy(np.union1d(plan.batches.mixture.vocabulary("labels"), np.union1d(first, openings)))


@torch.no_grad()
def _openings(decoder: PreTrainedModel, start_id: int) -> np.ndarray:
    """How the language model likes to begin. distilgpt2 would go on writing "Image copyright"."""
    with eval_mode(decoder):
        logits = decoder(torch.tensor([[start_id]]), attention_mask=torch.ones(1, 1), use_cache=False).logits[0, 0]
    return logits.topk(min(OPENING_TOKENS, len(logits))).indices.numpy()
