"""Settings: YAML and `--section.key=value` overrides, validated once into typed sections."""

from collections.abc import Sequence

from pydantic import Field

from graftmt.config.data import DataConfig
from graftmt.config.generate import GenerateConfig
from graftmt.config.loading import load_args
from graftmt.config.model import ModelConfig
from graftmt.config.section import Section, validate
from graftmt.config.train import TrainConfig
from graftmt.config.wandb import WandbConfig

__all__ = ["Config", "DataConfig", "GenerateConfig", "ModelConfig", "TrainConfig", "WandbConfig", "load_config"]


class Config(Section):
    model: ModelConfig = Field(default_factory=ModelConfig)
    data: DataConfig = Field(default_factory=DataConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    generate: GenerateConfig = Field(default_factory=GenerateConfig)
    wandb: WandbConfig = Field(default_factory=WandbConfig)


def load_config(name: str | None, overrides: Sequence[str] = ()) -> Config:
    """The config at a path or shipped under a name (or the defaults, for None), with overrides applied."""
    return validate(Config, load_args(name, overrides))
