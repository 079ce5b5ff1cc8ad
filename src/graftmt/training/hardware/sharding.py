"""FSDP2, laid out for a model whose output layer shares its weights with its decoder's embeddings."""

import torch
from accelerate import Accelerator
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from graftmt.config import ModelConfig
from graftmt.errors import UserError
from graftmt.families import layers_of, stacks_of
from graftmt.model.assembly import Assembled


def shard(assembled: Assembled, settings: ModelConfig, accelerator: Accelerator, dtype: torch.dtype) -> None:
    """One unit for each layer, and one for the rest. accelerate then leaves the model as it is.

    Its own layout looks for ties with the encoder's embeddings only, and would put one matrix in two units.
    """
    plugin = getattr(accelerator.state, "fsdp_plugin", None)
    if plugin is None:
        raise UserError("FSDP needs GPUs and a launcher. Use configs/accelerate/fsdp.yaml, or go without FSDP.")
    unmet = {
        "fsdp_version: 2": plugin.fsdp_version != 2,
        # No other kind gives checkpoints that transformers can load.
        "fsdp_state_dict_type: FULL_STATE_DICT": "FULL_STATE_DICT" not in str(plugin.state_dict_type),
        "fsdp_activation_checkpointing: false (see train.activation_checkpointing)": plugin.activation_checkpointing,
    }
    if needed := [setting for setting, is_unmet in unmet.items() if is_unmet]:
        raise UserError(f"FSDP works here only with {', '.join(needed)}. Start from configs/accelerate/fsdp.yaml.")

    if settings.lora:
        raise UserError("FSDP cannot shard a model with adapters here. Remove model.lora, or go without FSDP.")
    model = assembled.model
    for stack, rows in zip(
        stacks_of(model).values(), (assembled.new_source_rows, assembled.new_target_rows), strict=True
    ):
        if settings.freeze_embeddings and 0 < len(rows) < stack.get_input_embeddings().num_embeddings:
            raise UserError("FSDP cannot train only the new rows of a frozen table. Set model.freeze_embeddings=false.")

    # Weights travel in the arithmetic's precision, and gradients are summed in float32.
    options = {"mp_policy": MixedPrecisionPolicy(dtype, torch.float32), "offload_policy": plugin.cpu_offload}
    # Autocast keeps the softmax and the norms in float32.
    model.forward = accelerator.autocast()(model.forward)
    for stack in stacks_of(model).values():
        for layer in layers_of(stack):
            fully_shard(layer, reshard_after_forward=plugin.reshard_after_forward, **options)
    fully_shard(model, **options)
