"""From a plan to a Trainer whose model is ready for its first step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import broadcast
from transformers import EncoderDecoderModel, PreTrainedModel

from graftmt.decoding.settings import apply_generation_settings
from graftmt.families import family_of, stacks_of
from graftmt.model.assembly import Assembled, build_model
from graftmt.model.bridge.fit import fit_bridge, prepare_bridge
from graftmt.model.checkpoints import load_model
from graftmt.model.freezing import freeze, keep_layers
from graftmt.model.inference import eval_mode
from graftmt.model.lora import add_adapters
from graftmt.model.partial import resume_partial
from graftmt.progress import activity
from graftmt.training.arguments import training_arguments
from graftmt.training.callbacks.anchor import Anchor
from graftmt.training.fast.patches import sped_up
from graftmt.training.hardware.sharding import shard
from graftmt.training.planning.plan import Plan
from graftmt.training.state.clock import Clock
from graftmt.training.trainer import GraftTrainer
from graftmt.training.validation import Validator

BYTE_TOKENS = 256
OPENING_TOKENS = 200


@contextmanager
def trainer_for(plan: Plan, clock: Clock, resume_from: Path | None = None) -> Iterator[GraftTrainer]:
    """The model has its speed tricks until the block ends."""
    settings, corpus, tokenizers, hardware = plan.settings, plan.corpus, plan.tokenizers, plan.hardware
    args = training_arguments(settings.train, hardware)
    assembled = build_model(
        settings, tokenizers, compact=bool(settings.model.lora) and hardware.dtype == torch.bfloat16
    )
    model = assembled.model
    apply_generation_settings(model, tokenizers, settings.generate)
    if settings.model.dropout is not None:
        for stack in stacks_of(model).values():
            family_of(stack).set_dropout(stack, settings.model.dropout)
    keep_layers(assembled, settings.model)
    new_parameters = freeze(assembled, settings.model)
    is_fitted = assembled.needs_bridge and settings.model.bridge == "fitted"
    fitted = assembled.new_parameters | prepare_bridge(model, tokenizers, corpus.train) if is_fitted else set()
    if settings.model.lora:
        add_adapters(model, settings.model.lora, new_parameters)
    on_cpu = hardware.device.type == "cpu"

    with sped_up(
        model,
        source_ids=None if hardware.sharded or settings.model.lora else _source_ids(plan, model, new_parameters),
        target_ids=_target_ids(plan, assembled) if settings.train.restricted_softmax else None,
        quick_dropout=settings.model.dropout is not None,
        # DDP and compiling cannot mix dense and sparse gradients.
        sparse_gradients=on_cpu and hardware.processes == 1 and not args.torch_compile,
    ):
        strength = settings.train.anchor_strength
        anchor = Anchor(model, strength, new_parameters) if strength else None
        if resume_from and settings.model.lora:
            resume_partial(model, resume_from)
        elif resume_from:
            # The Trainer's own loading skips any that transformers saves under an older name, such as `gamma`.
            model.load_state_dict(load_model(resume_from).state_dict())
        # Loaded weights lie unaligned in a mapping of their file, which slows every update on a CPU.
        for weight in model.parameters():
            if on_cpu and weight.requires_grad:
                weight.data = weight.data.clone()
        if is_fitted and not resume_from:
            clock.lap("model")
            with activity("Fitting the bridge"):
                _fit_once(model, fitted, plan)
            clock.lap("fit")
        trainer = GraftTrainer(
            model,
            args,
            tokenizers=tokenizers,
            batches=plan.batches,
            validator=Validator(corpus.validation, tokenizers, settings),
            learning_rates=dict.fromkeys(new_parameters, settings.train.bridge_learning_rate),
            clock=clock,
        )
        if anchor:
            trainer.add_callback(anchor)
        if hardware.sharded:
            shard(assembled, settings.model, trainer.accelerator, hardware.dtype)
        yield trainer


def _fit_once(model: PreTrainedModel, fitted: set[str], plan: Plan) -> None:
    """The main process fits the bridge, and sends it to the others."""
    hardware = plan.hardware
    if hardware.rank == 0:
        run_tokens = plan.steps * plan.batches.mean_tokens_per_update
        seed = plan.settings.train.seed
        fit_bridge(model.to(hardware.device), plan.tokenizers, plan.corpus.train, run_tokens, seed, hardware.dtype)
    if hardware.processes > 1:
        for name in sorted(fitted):
            weights = model.get_parameter(name).data
            weights.copy_(broadcast(weights.to(hardware.device)))


def _source_ids(plan: Plan, model: PreTrainedModel, new_parameters: set[str]) -> torch.Tensor | None:
    """The corpus's tokens, if no other row of the source table can get a gradient."""
    # A pretrained seq2seq model shares its table with its output layer.
    if plan.settings.model.freeze_embeddings or not isinstance(model, EncoderDecoderModel):
        return None
    # A table that was never pretrained has its own learning rate, which goes by its name.
    if model.encoder.get_input_embeddings().weight in set(map(model.get_parameter, new_parameters)):
        return None
    return torch.from_numpy(plan.batches.mixture.vocabulary("input_ids")).long()


def _target_ids(plan: Plan, assembled: Assembled) -> torch.Tensor:
    """The corpus's tokens, and others that must not be likely unchecked: the first 256 hold the single bytes."""
    model = assembled.model
    first = np.arange(min(BYTE_TOKENS, model.get_output_embeddings().out_features))
    openings = _openings(model.decoder, plan.tokenizers.start_id) if assembled.needs_bridge else first
    return torch.from_numpy(np.union1d(plan.batches.mixture.vocabulary("labels"), np.union1d(first, openings)))


@torch.no_grad()
def _openings(decoder: PreTrainedModel, start_id: int) -> np.ndarray:
    """How the language model likes to begin. distilgpt2 would go on writing "Image copyright"."""
    is_compact = any(weight.dtype == torch.bfloat16 for weight in decoder.parameters())
    with eval_mode(decoder), torch.autocast("cpu", enabled=is_compact):
        logits = decoder(torch.tensor([[start_id]]), attention_mask=torch.ones(1, 1), use_cache=False).logits[0, 0]
    return logits.topk(min(OPENING_TOKENS, len(logits))).indices.numpy()
