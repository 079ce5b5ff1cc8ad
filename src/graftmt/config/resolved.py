"""The settings of a run that has started: the config, with every `auto` replaced by the value chosen for it."""

from graftmt.config import Config
from graftmt.config.model import ModelConfig
from graftmt.config.train import TrainConfig


class ModelSettings(ModelConfig):
    dropout: float | None = None
    freeze_embeddings: bool = False
    encoder_layers: int | None = None
    frozen_encoder_layers: int = 0
    frozen_decoder_layers: int = 0


class TrainSettings(TrainConfig):
    num_train_epochs: float
    tokens_per_update: int | None
    max_batch_tokens: int | None
    gradient_accumulation_steps: int
    learning_rate: float
    bridge_learning_rate: float
    restricted_softmax: bool
    joined_share: float
    renumbered_per_pair: float
    copies_per_pair: float
    stand_ins_per_pair: float
    anchor_strength: float
    eval_samples: int


class RunSettings(Config):
    model: ModelSettings
    train: TrainSettings
