"""Llama and Qwen decoders with cross-attention, in an `EncoderDecoderModel`.

A checkpoint with such a decoder carries this file, so that transformers loads it with `trust_remote_code=True`. It
therefore imports nothing of graftmt. The layers are transformers' own, and the cross-attention is BART's.
"""

from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import DynamicCache, EncoderDecoderCache, EncoderDecoderModel
from transformers.masking_utils import create_bidirectional_mask
from transformers.modeling_outputs import CausalLMOutputWithCrossAttentions
from transformers.models.bart.modeling_bart import BartAttention
from transformers.models.llama import modeling_llama as llama
from transformers.models.qwen2 import modeling_qwen2 as qwen2
from transformers.models.qwen3 import modeling_qwen3 as qwen3


class Source(NamedTuple):
    states: torch.Tensor
    mask: torch.Tensor | None
    cache: EncoderDecoderCache | None


def with_cross_attention(causal_class: Any, model_class: Any, layer_class: Any) -> Any:
    """A causal language model whose layers in `config.cross_attention_layers` also attend to the source."""

    class Layer(layer_class):
        def __init__(self, config: Any, index: int) -> None:
            super().__init__(config, index)
            self.dropout = nn.Dropout(0.0)
            if index in config.cross_attention_layers:
                width, heads = config.hidden_size, config.num_attention_heads
                self.cross_attn_norm = nn.LayerNorm(width, eps=config.rms_norm_eps)
                self.cross_attn = BartAttention(width, heads, is_decoder=True, config=config, layer_idx=index)

        def forward(self, states: torch.Tensor, source: Source | None = None, **kwargs: Any) -> torch.Tensor:
            states = states + self.dropout(self.self_attn(hidden_states=self.input_layernorm(states), **kwargs)[0])
            if source is not None and hasattr(self, "cross_attn"):
                queries = self.cross_attn_norm(states)
                attended = self.cross_attn(queries, source.states, cache=source.cache, attention_mask=source.mask)[0]
                states = states + self.dropout(attended)
            return states + self.dropout(self.mlp(self.post_attention_layernorm(states)))

    class Model(model_class):
        def __init__(self, config: Any) -> None:
            super().__init__(config)
            self.layers = nn.ModuleList(Layer(config, index) for index in range(config.num_hidden_layers))
            self.post_init()

        def forward(
            self,
            input_ids: torch.Tensor | None = None,
            inputs_embeds: torch.Tensor | None = None,
            encoder_hidden_states: torch.Tensor | None = None,
            encoder_attention_mask: torch.Tensor | None = None,
            cache: Any = None,
            use_cache: bool | None = None,
            **kwargs: Any,
        ) -> Any:
            if inputs_embeds is None:
                inputs_embeds = self.embed_tokens(input_ids)
            if use_cache and cache is None:
                cache = EncoderDecoderCache(DynamicCache(config=self.config), DynamicCache())
            source = None
            if encoder_hidden_states is not None:
                mask = create_bidirectional_mask(
                    config=self.config,
                    inputs_embeds=inputs_embeds,
                    attention_mask=encoder_attention_mask,
                    encoder_hidden_states=encoder_hidden_states,
                )
                source = Source(encoder_hidden_states, mask, cache)
            own = None if cache is None else cache.self_attention_cache
            output = super().forward(
                inputs_embeds=inputs_embeds, cache=own, use_cache=own is not None, source=source, **kwargs
            )
            output.cache = cache
            return output

    class Decoder(causal_class):
        _no_split_modules = ("Layer",)

        def __init__(self, config: Any) -> None:
            super().__init__(config)
            self.model = Model(config)
            self.post_init()

        # `EncoderDecoderModel` looks for this argument by name.
        def forward(self, input_ids: Any = None, encoder_hidden_states: Any = None, **kwargs: Any) -> Any:
            as_dict = kwargs | {"return_dict": True}
            output = super().forward(input_ids, encoder_hidden_states=encoder_hidden_states, **as_dict)
            return CausalLMOutputWithCrossAttentions(**output)

    return Decoder


DECODERS = {
    "llama": with_cross_attention(llama.LlamaForCausalLM, llama.LlamaModel, llama.LlamaDecoderLayer),
    "qwen2": with_cross_attention(qwen2.Qwen2ForCausalLM, qwen2.Qwen2Model, qwen2.Qwen2DecoderLayer),
    "qwen3": with_cross_attention(qwen3.Qwen3ForCausalLM, qwen3.Qwen3Model, qwen3.Qwen3DecoderLayer),
}


class GraftModel(EncoderDecoderModel):
    # Makes `save_pretrained` copy this file, and name this class in the config.
    _auto_class = "AutoModelForSeq2SeqLM"

    def __init__(self, config: Any = None, encoder: Any = None, decoder: Any = None) -> None:
        if decoder is None:
            decoder = DECODERS[config.decoder.model_type]._from_config(config.decoder)
        super().__init__(config, encoder, decoder)
