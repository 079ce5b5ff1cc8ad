"""Marian. A multilingual one reads the target language's token at the start of its source."""

from typing import Any

from graftmt.families.base import Seq2Seq
from graftmt.families.parts import Frames


class Marian(Seq2Seq):
    name = "Marian"
    language_tokens = ("target",)

    def with_languages(self, frames: Frames, ids: dict[str, int], eos_id: int) -> Frames:
        return frames._replace(source=([ids["target"]], frames.source[1]))

    def resize_vocabulary(self, config: Any, state: dict[str, Any], old_config: Any) -> None:
        config.decoder_vocab_size = config.vocab_size

    def untrained(self, stack: Any) -> list[Any]:
        """Its sinusoidal positions are never saved, so what they learnt would be lost."""
        return [stack.embed_positions.weight]

    def amend_spec(self, spec: Any, model: Any) -> None:
        """The converter drops the pad token and starts from zeros in its place, but fine-tuning moves that row."""
        spec.decoder.start_from_zero_embedding = False
        spec.encoder.embeddings[0].weight = model.get_encoder().embed_tokens.weight
        spec.decoder.embeddings.weight = model.get_decoder().embed_tokens.weight
        spec.decoder.projection.weight = model.lm_head.weight
        spec.decoder.projection.bias = model.final_logits_bias[0]
