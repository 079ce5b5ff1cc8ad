"""The `model` section."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from graftmt.config.section import Auto, Section


class ModelConfig(Section):
    encoder: str | None = None
    """A hub id or folder of the pretrained encoder."""
    decoder: str | None = None
    """A hub id or folder of the pretrained decoder."""
    checkpoint: str | None = None
    """An earlier run or a whole seq2seq model, in place of `encoder` and `decoder`."""
    source_tokenizer: str | None = None
    """A tokenizer in place of the encoder's own."""
    target_tokenizer: str | None = None
    """A tokenizer in place of the decoder's own."""
    bridge: Literal["fitted", "random"] = "fitted"
    """How the new cross-attention starts."""
    dropout: Auto | float | None = Field(default="auto")
    """Dropout in both halves; None keeps each checkpoint's own."""
    freeze_embeddings: Auto | bool = "auto"
    """Keep both pretrained token embedding tables fixed."""
    frozen_encoder_layers: Auto | NonNegativeInt = "auto"
    """How many of the encoder's lowest layers stay fixed."""
    frozen_decoder_layers: Auto | NonNegativeInt = "auto"
    """How many of the decoder's lowest layers stay fixed; their cross-attention still trains."""
