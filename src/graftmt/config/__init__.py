"""Settings: YAML and `--section.key=value` overrides, validated once into typed sections."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from graftmt.config.data import DataConfig
from graftmt.config.generate import GenerateConfig
from graftmt.config.loading import ConfigSource, Overrides, load_args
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

    def with_settings(self, section: str, settings: Mapping[str, Any]) -> Self:
        """A copy with these keys of one section changed. They are not validated."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=settings)})


def load_config(config: ConfigSource, overrides: Overrides = ()) -> Config:
    """The config, or the defaults for None, with overrides applied."""
    return validate(Config, load_args(config, overrides))
