"""The checkpoints of a LoRA run, which hold only what trains. The frozen weights lie once in the run's folder."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from graftmt.errors import UserError
from graftmt.store.files import atomic_file
from graftmt.store.hub import FROZEN_WEIGHTS, TRAINED_WEIGHTS

# An adapted layer's three tensors, as peft names the first two.
_ENDINGS = (".lora_A.default.weight", ".lora_B.default.weight", ".lora_scale")
Updates = dict[str, tuple[Tensor, ...]]


def save_partial(model: PreTrainedModel, checkpoint: Path) -> None:
    weights = _weights(model)
    if not (path := checkpoint.parent / FROZEN_WEIGHTS).exists():
        with atomic_file(path) as new:
            save_file(
                {name: weight.data.contiguous() for name, weight in weights.items() if not weight.requires_grad}, new
            )
    trained = {name: weight.data.contiguous() for name, weight in weights.items() if weight.requires_grad}
    adapted = ((name, module) for name, module in model.named_modules() if hasattr(module, "lora_A"))
    scales = {name + _ENDINGS[2]: torch.tensor(float(module.scaling["default"])) for name, module in adapted}
    # With no weights to write, this saves the two configs and any modelling file.
    model.save_pretrained(checkpoint, state_dict={})
    for empty in checkpoint.glob("model*.safetensors*"):
        empty.unlink()
    save_file(trained | scales, checkpoint / TRAINED_WEIGHTS)


def read_parts(checkpoint: Path) -> dict[str, Tensor]:
    if not (frozen := checkpoint.parent / FROZEN_WEIGHTS).is_file():
        raise UserError(f"{checkpoint} holds only what LoRA trained, and needs {frozen}. Use the run's final/ instead.")
    return load_file(frozen) | load_file(checkpoint / TRAINED_WEIGHTS)


@torch.no_grad()
def resume_partial(model: PreTrainedModel, checkpoint: Path) -> None:
    """`model` has its adapters."""
    saved = read_parts(checkpoint)
    for name, weight in _weights(model).items():
        weight.copy_(saved[name])


def take_updates(state: dict[str, Tensor]) -> Updates:
    """Removes the adapters from a state dict, which then fits the plain model."""
    layers = [name.removesuffix(_ENDINGS[0]) for name in state if name.endswith(_ENDINGS[0])]
    return {layer: tuple(state.pop(layer + ending) for ending in _ENDINGS) for layer in layers}


@torch.no_grad()
def merge_updates(model: nn.Module, updates: Updates) -> None:
    for name, (down, up, scale) in updates.items():
        layer, change = model.get_submodule(name), scale * up @ down
        layer.weight = nn.Parameter(layer.get_parameter("weight") + (change.T if isinstance(layer, Conv1D) else change))


def _weights(model: PreTrainedModel) -> Mapping[str, Tensor]:
    """Each tied weight once, under the name that it has without adapters."""
    saved = model.state_dict().keys()
    tensors = (*model.named_parameters(), *model.named_buffers())
    return {name.replace(".base_layer", ""): tensor for name, tensor in tensors if name in saved}
