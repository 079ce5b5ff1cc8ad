"""ModernBERT and mmBERT, as encoders. They translate on transformers."""

from typing import Any

from graftmt.families.base import Family


class ModernBert(Family):
    name = "ModernBERT"
    roles = ("encoder",)

    def takes_prepared_masks(self, stack: Any) -> bool:
        """It would use a prepared mask in its local layers too, which would then see the whole sentence."""
        return False
