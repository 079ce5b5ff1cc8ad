"""The `generate` section."""

from graftmt.config.section import Section


class GenerateConfig(Section):
    num_beams: int = 4
    length_penalty: float = 1.0
