"""What a training step asks of a device, counted on tensors that have shapes and no data."""

import weakref
from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from graftmt.training.fast.transfer import with_prepared_masks

# These only make room, or read no more of their table than they write.
_ALLOCATIONS = ("empty", "new_empty", "empty_like", "empty_strided")
_LOOKUPS = ("embedding", "index_select", "gather", "index")
_ADAM = {"lr": 1e-4, "beta1": 0.9, "beta2": 0.98, "weight_decay": 0, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Trace(NamedTuple):
    operations: int
    """Without views, which launch no kernel."""
    bytes_moved: int
    """Each operation reads its inputs once, and writes its outputs once."""
    peak_bytes: int


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations = self.bytes_moved = self.held = self.peak = 0
        self._storages: weakref.WeakSet = weakref.WeakSet()

    def hold(self, tensor: torch.Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in self._storages:
            self._storages.add(storage)
            self.held += storage.nbytes()
            self.peak = max(self.peak, self.held)
            weakref.finalize(storage, self._free, storage.nbytes())

    def _free(self, size: int) -> None:
        self.held -= size

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        name = operation.overloadpacket.__name__
        if operation.is_view or operation.namespace != "aten" or name == "_unsafe_view":
            return result
        inputs, outputs = (_tensors(tree) for tree in ((args, {**(kwargs or {}), "out": None}), result))
        if not operation._schema.is_mutable:
            for tensor in outputs:
                self.hold(tensor)
        if name in _LOOKUPS:
            inputs = outputs
        elif name == "scatter_":
            inputs = outputs = inputs[1:]
        elif name == "_fused_adamw_":
            outputs = _tensors([args[0], args[2], args[3]])
        elif name.startswith("_foreach") and name.endswith("_"):
            outputs = _tensors(args[0])
        if name not in _ALLOCATIONS:
            self.operations += 1
            self.bytes_moved += sum(tensor.numel() * tensor.element_size() for tensor in (*inputs, *outputs))
        return result


def with_fused_attention() -> Any:
    """Inside this, a CPU's training step keeps no attention weights, as a GPU's keeps none."""
    return patch("graftmt.training.trainer.sdpa_kernel", lambda _: nullcontext())


def trace_step(trainer: Any, passes: list[dict[str, torch.Tensor]], mode: FakeTensorMode | None = None) -> Trace:
    """One optimiser step as a GPU takes it, with fused attention and Adam's state in place. It spoils the model."""
    model, counter = trainer.model.train(), _Counter()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    frozen = trainer._frozen_weights
    counter.held = sum(weight.nbytes for weight in model.parameters()) + 2 * sum(weight.nbytes for weight in trained)
    counter.held += sum(copy.nbytes for _, copy in frozen._copies)
    passes = [with_prepared_masks(batch) for batch in passes]
    for dropout in (part for part in model.modules() if isinstance(part, torch.nn.Dropout)):
        dropout.forward = lambda input, rate=dropout.p: torch.native_dropout(input, rate, True)[0] if rate else input

    for table in (part for part in model.modules() if isinstance(part, torch.nn.Embedding)):
        table.sparse = False

    with frozen.swapped_in(), mode or FakeTensorMode(allow_non_fake_inputs=True) as fake:
        moments = [[torch.empty_like(weight) for weight in trained] for _ in range(2)]
        counts = [torch.ones(()) for _ in trained]
        with counter:
            for batch in passes:
                with trainer.accelerator.autocast():
                    inputs = {key: fake.from_tensor(tensor) for key, tensor in batch.items()}
                    loss = trainer.compute_loss(model, inputs, num_items_in_batch=1000)
                loss.backward()
            gradients = [weight.grad for weight in trained]
            torch._foreach_mul_(gradients, 1 / torch.stack(torch._foreach_norm(gradients)).norm())
            torch._fused_adamw_(trained, gradients, *moments, [], counts, **_ADAM)
    return Trace(counter.operations, counter.bytes_moved, counter.peak)


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
