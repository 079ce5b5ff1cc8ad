"""Low-rank adapters in place of training the pretrained layers."""

import warnings

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from graftmt.config.model import LoraConfig
from graftmt.errors import UserError
from graftmt.families import grafted_weights, layers_of, stacks_of


def add_adapters(model: PreTrainedModel, settings: LoraConfig, new: set[str]) -> None:
    """To each matrix of a layer that would train. The bridge, the `new` weights and the token tables get none."""
    import peft

    stacks = stacks_of(model).values()
    ends = [
        model.get_output_embeddings(),
        getattr(model, "enc_to_dec_proj", None),
        *(s.get_input_embeddings() for s in stacks),
    ]
    in_full = {*map(model.get_parameter, new), *nn.ModuleList(filter(None, ends)).parameters()}.union(
        *map(grafted_weights, stacks)
    )
    trained = {weight for weight in model.parameters() if weight.requires_grad}
    adaptable = (trained - in_full) & {weight for stack in stacks for weight in layers_of(stack).parameters()}
    layers = [
        name
        for name, part in model.named_modules()
        if isinstance(part, nn.Linear | Conv1D) and part.weight in adaptable
    ]
    names = sorted({name.rpartition(".")[2] for name in layers})
    if not layers:
        raise UserError("model.lora has no pretrained layer to adapt. Freeze fewer layers, or remove it.")
    if unknown := set(settings.target_modules or ()) - set(names):
        raise UserError(f"model.lora.target_modules: no layer is named {min(unknown)}. There are {', '.join(names)}.")
    config = peft.LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha or settings.rank,
        lora_dropout=settings.dropout,
        target_modules=[name for name in layers if name.rpartition(".")[2] in (settings.target_modules or names)],
    )
    with warnings.catch_warnings():
        # It sees by itself that GPT-2 stores its matrices transposed.
        warnings.filterwarnings("ignore", "fan_in_fan_out")
        peft.inject_adapter_in_model(config, model)
    # It has frozen all but the adapters, and given those the precision of their layers.
    for weight in trained & in_full:
        weight.requires_grad_(True)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
