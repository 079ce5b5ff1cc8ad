"""How much of a step fits in one forward and backward pass, and a trial of the largest."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch.distributed.tensor import DTensor

from graftmt.dataset.examples import Example
from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.training.callbacks.anchor import Anchor
from graftmt.training.fast.chunked_loss import CHUNK_TOKENS
from graftmt.training.hardware.devices import Hardware
from graftmt.training.hardware.processes import Processes
from graftmt.training.planning.plan import Plan
from graftmt.training.trainer import GraftTrainer

logger = logging.getLogger(__name__)

# The rest is for the allocator's gaps, CUDA's own context and evaluation.
USABLE_SHARE = 0.8
MIN_PASS_TOKENS = 64
# Of optimiser state for each weight, by a part of the optimiser's name. Any other is taken to be like Adam.
_STATE_BYTES = {"8bit": 2, "4bit": 1, "adafactor": 0, "sgd": 0, "lion": 4, "rmsprop": 4, "adagrad": 4, "ademamix": 12}


class PassMemory(NamedTuple):
    """Bytes on one device."""

    fixed: int
    """Weights, their casts, gradients, optimiser state and the output layer's buffers."""
    per_token: float
    """Activations, for each padded source or target token."""

    def peak(self, tokens: int) -> float:
        return self.fixed + self.per_token * tokens


def fit_in_memory(trainer: GraftTrainer, plan: Plan, processes: Processes) -> None:
    """On a GPU, divides each step of tokens into as many passes as the card needs, unless the user has."""
    hardware, tokens = plan.hardware, plan.batches.size.tokens
    with activity("Trying the largest batch"):
        if hardware.memory_gb and tokens and plan.is_divisible:
            memory = pass_memory(trainer, hardware)
            (passes,) = processes.largest(passes_needed(memory, hardware.memory_gb, tokens, hardware.processes))
            if passes > 1:
                logger.info("Each step takes %d passes, to fit in %.0f GB.", passes, hardware.memory_gb)
            trainer.args.gradient_accumulation_steps = passes
            plan.divide(tokens, passes)
        _try_largest_pass(trainer, hardware)


def passes_needed(memory: PassMemory, gigabytes: float, step_tokens: int, processes: int) -> int:
    card = gigabytes * 2**30
    if memory.fixed > card:
        raise UserError(
            f"Training this model takes {memory.fixed / 2**30:.1f} GB before its first sentence, and the GPU has "
            f"{gigabytes:.1f}. Train less of it (model.lora, model.freeze_embeddings, model.frozen_encoder_layers, "
            "model.frozen_decoder_layers), set train.optim=adafactor, or shard it with configs/accelerate/fsdp.yaml."
        )
    # A model that all but fills the card gets a quarter of what is left, and the trial decides.
    spare = max(USABLE_SHARE * card - memory.fixed, (card - memory.fixed) / 4, 1)
    return min(math.ceil(step_tokens / processes * memory.per_token / spare), step_tokens // MIN_PASS_TOKENS + 1)


def pass_memory(trainer: GraftTrainer, hardware: Hardware) -> PassMemory:
    """Activations are counted in a pass of one example and of two, which covers any architecture and any freezing."""
    model, head, size = trainer.model, trainer.head, hardware.dtype.itemsize
    examples = trainer.batches.heaviest_step()
    longest = {key: max((example[key] for example in examples), key=len) for key in examples[0]}
    one, two = (_saved_bytes(trainer, [longest] * count) for count in (1, 2))

    weights = sum(_local(weight).nbytes for weight in model.parameters())
    gradients = sum(4 * _local(weight).numel() for weight in model.parameters() if weight.requires_grad)
    tables = {
        weight for part in model.modules() if isinstance(part, torch.nn.Embedding) for weight in part.parameters()
    }
    matrices = set(model.parameters()) - tables - {head.weight}
    casts = sum(size * _local(weight).numel() for weight in matrices if weight.dtype != hardware.dtype)
    classes = head.out_features if head.vocabulary is None else len(head.vocabulary)
    # Its rows and, if they train, their gradient; then one chunk's logits and probabilities.
    output_layer = size * classes * (head.in_features * (1 + head.weight.requires_grad) + 2 * CHUNK_TOKENS)
    # FSDP gathers what lies outside the layers for the whole pass, and holds its whole gradient.
    gathered = sum((size + 4 * table.requires_grad) * table.numel() for table in tables) if hardware.sharded else 0
    fixed = weights + gradients + _later_bytes(trainer, hardware) + casts + output_layer + gathered
    return PassMemory(fixed, max(two - one, 1) / sum(map(len, longest.values())))


def _try_largest_pass(trainer: GraftTrainer, hardware: Hardware) -> None:
    """A run that cannot fit fails here, and not hours later when its longest sentences come up."""
    batches = trainer.batches
    examples = batches.heaviest_step()
    batch = trainer.data_collator(examples[: math.ceil(len(examples) / batches.accumulation / batches.processes)])
    with _rehearsal(trainer):
        held_back = torch.empty(_later_bytes(trainer, hardware), dtype=torch.uint8, device=hardware.device)
        # From the second pass of a step on, the gradients are there too.
        for _ in range(min(batches.accumulation, 2)):
            trainer.training_step(trainer.model, batch, batch["labels"].numel())
        del held_back
    trainer.model.zero_grad()


def _later_bytes(trainer: GraftTrainer, hardware: Hardware) -> int:
    """What only real training allocates: the optimiser's state, DDP's buckets, and an anchor's weights."""
    state = next((size for name, size in _STATE_BYTES.items() if name in trainer.args.optim), 8)
    buckets = 4 * (hardware.processes > 1 and not hardware.sharded)
    anchor = 4 * any(isinstance(callback, Anchor) for callback in trainer.callback_handler.callbacks)
    return (state + buckets + anchor) * sum(_local(w).numel() for w in trainer.model.parameters() if w.requires_grad)


def _saved_bytes(trainer: GraftTrainer, examples: list[Example]) -> int:
    """What a forward pass keeps for the backward pass."""
    storages = {}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        storages[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        return tensor

    with _rehearsal(trainer), torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        trainer.training_step(trainer.model, trainer.data_collator(examples), 1)
    trainer.model.zero_grad()
    return sum(storages.values())


@contextmanager
def _rehearsal(trainer: GraftTrainer) -> Iterator[None]:
    """As in training, but leaving the random numbers as they were."""
    device = trainer.args.device
    if trainer.args.activation_checkpointing:
        trainer.model.activation_checkpointing_enable()
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type), trainer.accelerator.autocast():
        yield


def _local(weight: torch.Tensor) -> torch.Tensor:
    return weight.to_local() if isinstance(weight, DTensor) else weight
