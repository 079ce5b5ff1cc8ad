"""DeBERTa, as an encoder. CTranslate2 cannot express its disentangled attention."""

from collections.abc import Iterator
from typing import Any

from graftmt.families.base import Family


class DebertaV2(Family):
    name = "DeBERTa v2 and v3"
    roles = ("encoder",)
    layers = "encoder.layer"


class Deberta(DebertaV2):
    name = "DeBERTa"

    def patches(self, stack: Any) -> Iterator[tuple[Any, str, Any]]:
        """It masks its scores with float32's minimum, which overflows under autocast."""
        for layer in stack.encoder.layer:
            # This optional step, which is absent by default, runs just before the mask.
            if layer.attention.self.head_logits_proj is None:
                yield layer.attention.self, "head_logits_proj", lambda scores: scores.float()
