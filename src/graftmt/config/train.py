"""The `train` section."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from graftmt.config.section import Auto, Section


class TrainConfig(Section):
    """Our own keys. Any other is a `Seq2SeqTrainingArguments` key, checked when training starts."""

    model_config = ConfigDict(extra="allow")

    output_dir: str = "runs/graftmt"
    """The run's folder."""
    seed: NonNegativeInt = 42
    """Seeds new weights, the order of the data and dropout."""
    num_train_epochs: Auto | PositiveFloat = "auto"
    """Passes over the training pairs; a fraction is allowed."""
    minutes: PositiveFloat | None = None
    """A budget for the whole command, start-up and final scores included, in place of epochs."""
    tokens_per_update: Auto | PositiveInt | None = "auto"
    """Source plus target tokens, padding included, in one optimiser step, over all processes."""
    max_batch_tokens: Auto | PositiveInt | None = "auto"
    """The same, in one forward pass on one device. None batches by sentences."""
    per_device_train_batch_size: PositiveInt | None = None
    """Batch by this many sentences, in place of tokens."""
    gradient_accumulation_steps: Auto | PositiveInt = "auto"
    """Forward passes in one optimiser step, on each device."""
    learning_rate: Auto | NonNegativeFloat = "auto"
    """The peak learning rate of pretrained weights."""
    bridge_learning_rate: Auto | NonNegativeFloat = "auto"
    """The peak learning rate of weights that were never pretrained."""
    restricted_softmax: Auto | bool = "auto"
    """Take the training softmax over the corpus's tokens only. Decoding always uses every token."""
    joined_share: Auto | Annotated[float, Field(ge=0, le=1)] = "auto"
    """The share of pairs that each epoch joins into examples of two or three sentences."""
    renumbered_per_pair: Auto | NonNegativeFloat = "auto"
    """Repeats of pairs with other numbers in an epoch, for each real pair."""
    copies_per_pair: Auto | NonNegativeFloat = "auto"
    """Denoising examples from `data.monolingual` in an epoch, for each real pair."""
    stand_ins_per_pair: Auto | NonNegativeFloat = "auto"
    """Made-up examples that teach the model to place protected spans, in an epoch, for each real pair."""
    anchor_strength: Auto | NonNegativeFloat = "auto"
    """Weight decay towards `model.checkpoint`, which guards against forgetting. 0 switches it off."""
    metrics: list[str] = ["bleu", "chrf"]  # noqa: RUF012
    """What is scored: bleu, chrf, ter or rouge."""
    metric_for_best_model: str | None = None
    """The score that picks the best checkpoint, or loss. By default, the first of `metrics`."""
    eval_samples: Auto | PositiveInt = "auto"
    """How many pairs of each validation set are scored during training."""
    early_stopping_patience: PositiveInt | None = 5
    """Stop after this many evaluations with neither a new best score nor a lower loss. None never stops early."""
    save_minutes: Auto | PositiveFloat | None = "auto"
    """Save when the last checkpoint is this old. `auto` goes by what a save costs, and None never saves by time."""
    score_test: bool = True
    """Score `data.test` with the best model. Sweep trials never do."""

    @model_validator(mode="after")
    def _something_ranks_checkpoints(self) -> Self:
        if not (self.metrics or self.metric_for_best_model):
            raise ValueError("metrics is empty. Name one, or set train.metric_for_best_model=loss.")
        return self

    @property
    def trainer_keys(self) -> dict[str, Any]:
        """The settings that only `Seq2SeqTrainingArguments` knows."""
        given = self.model_extra or {}
        # YAML reads `eval_strategy: no` as false.
        return {key: "no" if value is False and key.endswith("_strategy") else value for key, value in given.items()}

    @property
    def step_limit(self) -> int | None:
        """`max_steps`, unless it is unset or the Trainer's -1."""
        steps = int(self.trainer_keys.get("max_steps", -1))
        return steps if steps > 0 else None
