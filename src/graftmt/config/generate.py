"""The `generate` section."""

from typing import Any

from pydantic import ConfigDict, PositiveInt

from graftmt.config.section import Section


class GenerateConfig(Section):
    """The common keys. Any other is a `GenerationConfig` key, checked when it is used."""

    model_config = ConfigDict(extra="allow")

    num_beams: PositiveInt = 4
    """Hypotheses kept at each step; 1 is greedy search."""
    length_penalty: float = 1.0
    """A hypothesis scores its log-probability over its length to this power; higher favours longer output."""
    max_new_tokens: PositiveInt | None = None
    """The cap on a translation's tokens. None follows data.max_target_tokens."""
    num_return_sequences: PositiveInt = 1
    """The length of an n-best list."""

    def given(self) -> dict[str, Any]:
        """The keys that the user set, which win over a checkpoint's own."""
        return self.model_dump(exclude_unset=True)
