"""Train a translator by grafting a pretrained encoder onto a pretrained decoder."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graftmt.errors import UserError

if TYPE_CHECKING:
    from graftmt.api import evaluate, train
    from graftmt.decoding.translator import Translator
    from graftmt.training.results import Results

__all__ = ["Results", "Translator", "UserError", "evaluate", "train"]
# Imported on first use, so that text-only commands start quickly.
_HOMES = {"Results": "training.results", "Translator": "decoding.translator", "evaluate": "api", "train": "api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
