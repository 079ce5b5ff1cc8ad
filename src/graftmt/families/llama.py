"""Llama, Qwen2 and Qwen3, as decoders. `modeling_graftmt.py` gives them cross-attention."""

from typing import Any

from graftmt.errors import Unsupported
from graftmt.families.base import Family
from graftmt.families.parts import Affine, Attention, Ends, FeedForward

# Cross-attention trains in full, and in every layer of a 7B decoder it would have two billion weights.
MOST_CROSS_ATTENTIONS = 8


class Llama(Family):
    name = "Llama"
    roles = ("decoder",)
    pre_norm = True
    # The first position is where attention rests, and its state is a hundred times the usual size. Nothing that
    # cross-attention adds there would show, so the first word is written from the second.
    opens_with_newline = True
    # Its last states leave no direction as unused as GPT-2's do, so signatures add more noise to the logits.
    signature_length = 0.25
    # Tuned on SmolLM2.
    rate_gain = 2.5

    def as_decoder(self, config: Any, layers: int) -> Any:
        from graftmt.families.modeling_graftmt import DECODERS

        # Evenly through the upper two thirds, since the lowest layers gain little from the source.
        upper = layers - layers // 3
        count = min(upper, MOST_CROSS_ATTENTIONS)
        config.cross_attention_layers = sorted(layers - 1 - index * upper // count for index in range(count))
        return DECODERS[config.model_type]

    def graft_class(self) -> Any:
        from graftmt.families.modeling_graftmt import GraftModel

        return GraftModel

    def grafted_modules(self, layer: Any) -> list[Any]:
        return [layer.cross_attn, layer.cross_attn_norm] if hasattr(layer, "cross_attn") else []

    def cross_attention(self, layer: Any) -> Attention:
        block = layer.cross_attn
        query, key, value, output = map(Affine.of, (block.q_proj, block.k_proj, block.v_proj, block.out_proj))
        return Attention(query, key, value, output, layer.cross_attn_norm, block)

    def ends(self, stack: Any) -> Ends:
        return Ends(None, stack.model.norm, stack.config.hidden_act)

    def self_attention(self, layer: Any) -> Attention:
        block = layer.self_attn
        query, key, value, output = map(Affine.of, (block.q_proj, block.k_proj, block.v_proj, block.o_proj))
        return Attention(query, key, value, output, layer.input_layernorm, block)

    def feed_forward(self, layer: Any) -> FeedForward:
        inner, outer, factor = map(Affine.of, (layer.mlp.gate_proj, layer.mlp.down_proj, layer.mlp.up_proj))
        return FeedForward(inner, outer, layer.post_attention_layernorm, factor)

    def spec_options(self, stack: Any) -> dict[str, Any]:
        from ctranslate2.specs.attention_spec import RotaryScalingType

        config, rope, attention = stack.config, stack.config.rope_parameters, stack.model.layers[0].self_attn
        scaling = {"default": None, "linear": RotaryScalingType.Linear, "llama3": RotaryScalingType.Llama3}
        if rope["rope_type"] not in scaling:
            raise Unsupported(f"CTranslate2 has no rotary positions of type {rope['rope_type']}")
        if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
            raise Unsupported("CTranslate2 has no sliding window for only some layers")
        return {
            "rms_norm": True,
            "ffn_glu": True,
            "qk_norm": hasattr(attention, "q_norm"),
            "num_heads_kv": config.num_key_value_heads,
            "head_dim": attention.head_dim,
            "rotary_dim": 0,
            "rotary_interleave": False,
            "rotary_base": rope["rope_theta"],
            "rotary_scaling_type": scaling[rope["rope_type"]],
            "rotary_scaling_factor": rope.get("factor", 1),
            "original_max_position_embeddings": rope.get("original_max_position_embeddings", 0),
        }

    def amend_spec(self, spec: Any, model: Any) -> None:
        rope = model.decoder.config.rope_parameters
        for layer_spec, layer in zip(spec.decoder.layer, model.decoder.model.layers, strict=True):
            own = layer_spec.self_attention
            if hasattr(own, "q_norm"):
                own.q_norm.gamma, own.k_norm.gamma = layer.self_attn.q_norm.weight, layer.self_attn.k_norm.weight
            if rope["rope_type"] == "llama3":
                own.rotary_low_freq_factor = float(rope["low_freq_factor"])
                own.rotary_high_freq_factor = float(rope["high_freq_factor"])


class Qwen2(Llama):
    name = "Qwen2"
    rate_gain = 1.0


class Qwen3(Qwen2):
    name = "Qwen3"
