"""DistilBERT, as an encoder."""

from typing import Any

from graftmt.families.base import Family
from graftmt.families.parts import Affine, Attention, Ends, FeedForward


class DistilBert(Family):
    name = "DistilBERT"
    roles = ("encoder",)
    layers = "transformer.layer"

    def ends(self, stack: Any) -> Ends:
        return Ends(stack.embeddings.position_embeddings.weight, stack.embeddings.LayerNorm, stack.config.activation)

    def self_attention(self, layer: Any) -> Attention:
        block = layer.attention
        query, key, value, output = map(Affine.of, (block.q_lin, block.k_lin, block.v_lin, block.out_lin))
        return Attention(query, key, value, output, layer.sa_layer_norm, block)

    def feed_forward(self, layer: Any) -> FeedForward:
        return FeedForward(Affine.of(layer.ffn.lin1), Affine.of(layer.ffn.lin2), layer.output_layer_norm)
