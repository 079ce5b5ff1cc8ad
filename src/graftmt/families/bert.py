"""BERT, as an encoder or, with cross-attention, as a decoder."""

from typing import Any

from graftmt.families.base import Family
from graftmt.families.parts import Affine, Attention, Ends, FeedForward, Head


class Bert(Family):
    name = "BERT"
    roles: tuple[str, ...] = ("encoder", "decoder")
    layers = "encoder.layer"

    def token_tables(self, model: Any) -> list[Any]:
        # The head has a second name for the output layer's bias.
        heads = [part for part in model.modules() if hasattr(part, "decoder") and hasattr(part, "bias")]
        return [*super().token_tables(model), *(head.bias for head in heads)]

    def grafted_modules(self, layer: Any) -> list[Any]:
        return [layer.crossattention] if layer.is_decoder else []

    def cross_attention(self, layer: Any) -> Attention:
        return _attention(layer.crossattention)

    def head(self, decoder: Any) -> Head:
        transform = decoder.cls.predictions.transform
        return Head(transform.dense, transform.LayerNorm)

    def ends(self, stack: Any) -> Ends:
        embeddings = stack.base_model.embeddings
        first = stack.config.pad_token_id + 1 if self.positions_follow_pad else 0
        positions = embeddings.position_embeddings.weight[first:] + embeddings.token_type_embeddings.weight[0]
        return Ends(positions, embeddings.LayerNorm, stack.config.hidden_act)

    def self_attention(self, layer: Any) -> Attention:
        return _attention(layer.attention)

    def feed_forward(self, layer: Any) -> FeedForward:
        return FeedForward(Affine.of(layer.intermediate.dense), Affine.of(layer.output.dense), layer.output.LayerNorm)


def _attention(block: Any) -> Attention:
    query, key, value, output = map(Affine.of, (block.self.query, block.self.key, block.self.value, block.output.dense))
    return Attention(query, key, value, output, block.output.LayerNorm, block.self)
