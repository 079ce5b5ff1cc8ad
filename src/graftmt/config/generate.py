"""The `generate` section."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_serializer

from graftmt.config.section import Section


class GenerateConfig(Section):
    """The common keys, whose values transformers would check only when it first generates.

    Any other `GenerationConfig` key is taken too. A key that is left out follows the checkpoint; None switches it off.
    """

    model_config = ConfigDict(extra="allow")

    num_beams: Annotated[int, Field(gt=0, le=256)] = 4
    """Hypotheses kept at each step; 1 is greedy search."""
    length_penalty: Annotated[float, Field(ge=-10, le=10)] = 1.0
    """A hypothesis scores its log-probability over its length to this power; higher favours longer output."""
    early_stopping: bool | Literal["never"] = True
    """Stop once num_beams hypotheses have ended. Other values need transformers."""
    max_new_tokens: PositiveInt | None = None
    """The cap on a translation's tokens; by default data.max_target_tokens."""
    max_length: Annotated[int, Field(gt=1)] | None = None
    """The same cap, counting the start token."""
    max_length_ratio: PositiveFloat | None = None
    """A second cap: this many tokens for each of the source's, and a few more. Training sets it from the corpus."""
    min_new_tokens: NonNegativeInt | None = None
    """The fewest tokens before the end token."""
    min_length: NonNegativeInt | None = None
    """The same minimum, counting the start token."""
    num_return_sequences: PositiveInt = 1
    """The length of an n-best list."""
    no_repeat_ngram_size: NonNegativeInt | None = None
    """No run of this many tokens is written twice."""
    repetition_penalty: PositiveFloat | None = None
    """Above 1, tokens already written are less likely."""
    suppress_tokens: list[NonNegativeInt] | None = None
    """Ids that are never written."""
    bad_words_ids: list[Annotated[list[NonNegativeInt], Field(min_length=1)]] | None = None
    """Sequences of ids that are never written."""
    renormalize_logits: bool | None = None
    """Share a banned token's probability among the others, as CTranslate2 does."""
    do_sample: bool | None = None
    """Draw tokens at random instead of searching."""
    temperature: PositiveFloat | None = None
    """When sampling: below 1 is more cautious."""
    top_k: NonNegativeInt | None = None
    """When sampling: draw from this many of the likeliest tokens."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """When sampling: draw from the likeliest tokens that together have this probability."""

    @model_serializer(mode="wrap")
    def _only_given(self, serialize: Callable[["GenerateConfig"], dict[str, Any]]) -> dict[str, Any]:
        # A saved default would read back as the user's choice, and override the checkpoint's.
        return {key: value for key, value in serialize(self).items() if key in self.model_fields_set}
