"""The `model` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from graftmt.config.section import Auto, Section

RANDOM = "random"


class RandomDecoderConfig(Section):
    """The size of `model.decoder: random`, a GPT-2 with no pretraining."""

    layers: PositiveInt = 3
    """How many layers it has."""
    width: PositiveInt = 256
    """Its hidden size."""
    heads: PositiveInt = 4
    """Attention heads in each layer; they must divide the width."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be split among {self.heads} heads. Change either.")
        return self


class LoraConfig(Section):
    rank: PositiveInt
    """The rank of each adapter."""
    alpha: PositiveFloat | None = None
    """An adapter's output is scaled by this over the rank. By default, it equals the rank."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Dropout on each adapter's input."""
    target_modules: list[str] | None = None
    """The layers to adapt, by the last part of their names, such as `q_proj`. By default, every linear layer."""

    @model_validator(mode="before")
    @classmethod
    def _from_rank(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"rank": value}


class ModelConfig(Section):
    encoder: str | None = None
    """A hub id or folder of the pretrained encoder."""
    decoder: str | None = None
    """A hub id or folder of the pretrained decoder, or `random` for a small new one."""
    random_decoder: RandomDecoderConfig = Field(default_factory=RandomDecoderConfig)
    """The size of `decoder: random`."""
    checkpoint: str | None = None
    """An earlier run or a pretrained seq2seq model, in place of `encoder` and `decoder`."""
    weights: Literal["pretrained", "random"] = "pretrained"
    """`random` takes only the architecture and the tokenizers of `checkpoint`."""
    source_tokenizer: str | None = None
    """A tokenizer in place of the encoder's own."""
    target_tokenizer: str | None = None
    """A tokenizer in place of the decoder's own."""
    start_token: NonNegativeInt | str | None = None
    """The decoder's first input, as a token or an id, in place of the one derived from the target tokenizer."""
    eos_token: NonNegativeInt | str | None = None
    """The token or id that ends a target, in place of the derived one."""
    pad_token: NonNegativeInt | str | None = None
    """The token or id that pads targets, in place of the derived one."""
    prefix: str = "auto"
    """Text put before every source. `auto` is the checkpoint's own, T5's task prefix, or none."""
    source_lang_token: str | None = None
    """The source's language token in mBART, M2M100 or NLLB, where `data.source_lang` does not settle it."""
    target_lang_token: str | None = None
    """The target's language token in mBART, M2M100, NLLB or a multilingual Marian model."""
    trust_remote_code: bool = False
    """Run the Python code that a tokenizer ships, once, to convert it. A model's own code is never run."""
    bridge: Literal["fitted", "random"] = "fitted"
    """How the new cross-attention starts."""
    lora: LoraConfig | None = None
    """Train low-rank adapters in place of the pretrained layers. A rank, or a mapping that sets more."""
    dropout: Auto | Annotated[float, Field(ge=0, lt=1)] | None = "auto"
    """Dropout on the residual stream of the encoder and the decoder; None keeps each checkpoint's own."""
    freeze_embeddings: Auto | bool = "auto"
    """Keep both pretrained token embedding tables fixed."""
    encoder_layers: Auto | PositiveInt | None = "auto"
    """How many of the encoder's layers are kept, from the lowest. None keeps all."""
    decoder_layers: PositiveInt | None = None
    """How many of the decoder's layers are kept, from the lowest. None keeps all."""
    frozen_encoder_layers: Auto | NonNegativeInt = "auto"
    """How many of the encoder's lowest layers stay fixed."""
    frozen_decoder_layers: Auto | NonNegativeInt = "auto"
    """How many of the decoder's lowest layers stay fixed. Those in its lowest third do not read the source."""

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.weights == RANDOM and not self.checkpoint:
            raise ValueError("`weights: random` needs model.checkpoint. For a new decoder, set model.decoder=random.")
        if self.random_decoder != RandomDecoderConfig() and self.decoder != RANDOM:
            raise ValueError("random_decoder sizes a new decoder. Set model.decoder=random, or remove it.")
        return self
