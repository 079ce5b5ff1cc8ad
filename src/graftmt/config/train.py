"""The `train` section."""

from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from graftmt.config.section import Auto, Section


class TrainConfig(Section):
    """Our own keys. Any other is a `Seq2SeqTrainingArguments` key, checked when training starts."""

    model_config = ConfigDict(extra="allow")

    output_dir: str = "runs/graftmt"
    """The run's folder."""
    num_train_epochs: Auto | PositiveFloat = "auto"
    """Passes over the training pairs; a fraction is allowed."""
    max_batch_tokens: Auto | PositiveInt | None = "auto"
    """Source plus target tokens in one batch, padding included. None batches by sentences."""
    learning_rate: Auto | NonNegativeFloat = "auto"
    """The peak learning rate of pretrained weights."""
    bridge_learning_rate: Auto | NonNegativeFloat = "auto"
    """The peak learning rate of weights that were never pretrained."""
