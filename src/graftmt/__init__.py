"""Train a translator by grafting a pretrained encoder onto a pretrained decoder."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graftmt.decoding.translator import Translator

__all__ = ["Translator"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that text-only commands start quickly.
    if name == "Translator":
        from graftmt.decoding.translator import Translator

        return Translator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
