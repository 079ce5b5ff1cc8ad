"""What graftmt asks of an architecture. A family overrides what differs from these defaults."""

from collections.abc import Iterable
from typing import Any

from graftmt.errors import Unsupported
from graftmt.families.parts import Attention, Ends, FeedForward, Frames, Head

_DROPOUTS = ("dropout", "attn_dropout", "resid_dropout", "drop", "pos_dropout", "attention_dropout")


class Family:
    """A `stack` is an encoder or a decoder, and a `config` is the content of a config.json."""

    name = ""
    roles: tuple[str, ...] = ()
    """Which of model.encoder, model.decoder and model.checkpoint it can be."""
    layers = "layers"
    """The path from a stack's base model to its layers."""
    pre_norm = False
    positions_follow_pad = False
    """Whether positions are numbered from just after the pad id."""
    opens_with_newline = False
    """Whether a new graft writes a line break before its translation, which decoding then drops."""
    signature_length = 0.8
    """Of the bridge's signatures, relative to a decoder's output embeddings less their mean."""
    rate_gain = 1.0
    """What a new graft with this decoder multiplies the least default learning rates by."""
    summarises = False
    """Whether a checkpoint that records no languages is taken for a summariser."""
    language_tokens: tuple[str, ...] | None = None
    """The sides whose language it is told by a token, or None if that is unknown."""

    def position_limit(self, config: dict[str, Any]) -> int | None:
        positions = config.get("max_position_embeddings") or config.get("n_positions")
        return positions and positions - (config.get("pad_token_id", 1) + 1 if self.positions_follow_pad else 0)

    def task_prefix(self, config: dict[str, Any], source_lang: str | None, target_lang: str | None) -> str:
        return ""

    def with_languages(self, frames: Frames, ids: dict[str, int], eos_id: int) -> Frames:
        """`ids` has the token of each side in `language_tokens`."""
        return Frames(([ids["source"]], frames.source[1][:1]), ([ids["target"]], frames.target[1][:1]))

    def keep_layers(self, stack: Any, count: int) -> None:
        del stack.base_model.get_submodule(self.layers)[count:]
        stack.config.num_hidden_layers = count
        if getattr(stack.config, "layer_types", None):
            stack.config.layer_types = stack.config.layer_types[:count]

    def as_decoder(self, config: Any, layers: int) -> Any:
        """Changes `config` to add cross-attention to a decoder that will keep `layers`. Returns the class to load."""
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM

    def graft_class(self) -> Any:
        """Of a graft with this decoder."""
        from transformers import EncoderDecoderModel

        return EncoderDecoderModel

    def token_tables(self, model: Any) -> list[Any]:
        """Every tensor that has a row or a column for each token."""
        head = model.get_output_embeddings()
        return [model.get_input_embeddings().weight, *(head.parameters() if head else ())]

    def resize_vocabulary(self, config: Any, state: dict[str, Any], old_config: Any) -> None:
        """Changes what else follows the vocabulary, in a new model's config and weights."""

    def untrained(self, stack: Any) -> list[Any]:
        """Weights that must not train. A pooler gets no gradient, and stays so that stock loading misses nothing."""
        return list(pooler.parameters()) if (pooler := getattr(stack, "pooler", None)) else []

    def set_dropout(self, stack: Any, rate: float) -> None:
        """On the residual stream. Attention gets none, since that would rule out the fused kernel on a CPU."""
        for module in stack.modules():
            in_attention = "Attention" in type(module).__name__
            rates = {name: rate if name == "resid_dropout" or not in_attention else 0.0 for name in _DROPOUTS}
            for name, value in (rates | {"activation_dropout": 0.0}).items():
                if isinstance(found := getattr(module, name, None), float):
                    setattr(module, name, value)
                elif hasattr(found, "p"):
                    found.p = value  # type: ignore[union-attr]

    def patches(self, stack: Any) -> Iterable[tuple[Any, str, Any]]:
        """(module, attribute, value) for each change that lasts while the model trains."""
        return ()

    def takes_prepared_masks(self, stack: Any) -> bool:
        """Whether it passes a mask of shape (batch, 1, queries, keys) to its attention unread."""
        return stack.config._attn_implementation == "sdpa"

    def grafted_modules(self, layer: Any) -> list[Any]:
        """What grafting adds to a decoder's layer."""
        return []

    def cross_attention(self, layer: Any) -> Attention:
        """Of a grafted decoder."""
        raise NotImplementedError

    def head(self, decoder: Any) -> Head | None:
        return None

    # With these three, a graft exports to CTranslate2.
    def ends(self, stack: Any) -> Ends:
        raise Unsupported(f"CTranslate2 cannot express a {stack.config.model_type} model")

    def self_attention(self, layer: Any) -> Attention:
        raise NotImplementedError

    def feed_forward(self, layer: Any) -> FeedForward:
        raise NotImplementedError

    def spec_options(self, stack: Any) -> dict[str, Any]:
        """Further arguments of CTranslate2's spec for this stack."""
        return {}

    # A pretrained seq2seq model goes through CTranslate2's own converter instead.
    def converter_settings(self) -> dict[str, Any]:
        """What the converter reads from the config, where transformers no longer puts it."""
        return {}

    def amend_spec(self, spec: Any, model: Any) -> None:
        """Whatever else the spec of a model with this decoder needs."""


class Seq2Seq(Family):
    roles: tuple[str, ...] = ("checkpoint",)
    # It may borrow a tokenizer that has language tokens, and never use them.
    language_tokens: tuple[str, ...] = ()

    def token_tables(self, model: Any) -> list[Any]:
        tables = [stack.embed_tokens.weight for stack in (model.get_encoder(), model.get_decoder())]
        bias = [model.final_logits_bias] if hasattr(model, "final_logits_bias") else []
        return [*super().token_tables(model), *tables, *bias]


class Graft(Seq2Seq):
    """Its encoder and its decoder have families of their own."""

    name = "an earlier run"
