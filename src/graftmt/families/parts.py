"""The parts of a transformer under common names, whatever a family calls them."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor, nn


class Affine(NamedTuple):
    weight: "Tensor"
    """(outputs, inputs)"""
    bias: "Tensor"

    @classmethod
    def of(cls, linear: Any) -> "Affine":
        """Views of a layer's parameters: writing into them changes the model. A missing bias is zero."""
        weight = linear.weight.detach()
        return cls(weight, weight.new_zeros(len(weight)) if linear.bias is None else linear.bias.detach())

    def after(self, first: "Affine | None") -> "Affine":
        return Affine(self.weight @ first.weight, self.weight @ first.bias + self.bias) if first else self


class Attention(NamedTuple):
    query: Affine
    key: Affine
    value: Affine
    output: Affine
    norm: "nn.LayerNorm"
    core: Any
    """The module that attends. It has the queries' `scaling`, and returns its result first."""


class FeedForward(NamedTuple):
    inner: Affine
    outer: Affine
    norm: "nn.LayerNorm"
    factor: Affine | None = None
    """In a gated layer, what the activation is multiplied by."""


class Head(NamedTuple):
    """What lies between a decoder's last layer and its output embeddings: norm(activation(dense(x)))."""

    dense: Any
    norm: "nn.LayerNorm"


class Ends(NamedTuple):
    """What an encoder or a decoder has besides its layers."""

    positions: "Tensor | None"
    """(positions, width): what is added to the token embeddings, unless positions are rotary."""
    norm: "nn.LayerNorm"
    """After the last layer if the family is `pre_norm`, and otherwise after the embeddings."""
    activation: str


class Frames(NamedTuple):
    """The control ids before and after the text of each side, and the decoder's start id if it is not the usual one."""

    source: tuple[list[int], list[int]]
    target: tuple[list[int], list[int]]
    start_id: int | None = None
