"""Where dropout applies."""

from torch import nn
from transformers import PreTrainedModel


def set_dropout(model: PreTrainedModel, rate: float) -> None:
    """Dropout on the residual stream. Attention gets none, since that would rule out the fused kernel on a CPU."""
    for module in model.modules():
        in_attention = "Attention" in type(module).__name__
        for name in ("dropout", "attn_dropout", "resid_dropout", "drop", "pos_dropout", "attention_dropout"):
            value = rate if name == "resid_dropout" or not in_attention else 0.0
            if isinstance(found := getattr(module, name, None), nn.Dropout):
                found.p = value
            elif isinstance(found, float):
                setattr(module, name, value)
        if isinstance(getattr(module, "activation_dropout", None), float):
            module.activation_dropout = 0.0
