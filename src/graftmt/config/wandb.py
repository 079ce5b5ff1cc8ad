"""The `wandb` section."""

from graftmt.config.section import Section


class WandbConfig(Section):
    project: str = "graftmt"
    log_samples: bool = False
