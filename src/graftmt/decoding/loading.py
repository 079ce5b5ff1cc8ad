"""Opening a checkpoint on an engine."""

from dataclasses import dataclass
from pathlib import Path

from graftmt.config import Config
from graftmt.decoding.engine import Engine
from graftmt.decoding.settings import resolve_settings, saved_settings
from graftmt.model.checkpoints import find_checkpoint, load_model
from graftmt.tokenization.pair import Tokenizers


@dataclass(frozen=True)
class EngineOptions:
    device: str = "auto"
    engine: str = "auto"
    quantization: str | None = None
    batch_tokens: int | None = None
    low_latency: bool = False


def open_checkpoint(path: str | Path, config: Config, options: EngineOptions) -> tuple[Engine, Tokenizers]:
    import torch

    from graftmt.decoding.transformers_engine import TransformersEngine

    folder = find_checkpoint(str(path))
    tokenizers = Tokenizers.load(folder, config)
    settings = resolve_settings(saved_settings(folder), tokenizers, config.generate)
    device = ("cuda" if torch.cuda.is_available() else "cpu") if options.device == "auto" else options.device
    model = load_model(folder, tokenizers).to(device)
    return TransformersEngine(model, tokenizers, settings, options.batch_tokens), tokenizers
