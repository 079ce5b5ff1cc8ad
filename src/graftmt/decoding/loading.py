"""Opening a checkpoint on the fastest engine that keeps its output. Only transformers needs torch."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from graftmt.config import Config
from graftmt.decoding.ctranslate import cuda
from graftmt.decoding.ctranslate.cache import cached_conversion
from graftmt.decoding.ctranslate.engine import CTranslate2Engine, is_converted
from graftmt.decoding.ctranslate.options import check_honoured
from graftmt.decoding.engine import Engine, EngineOptions
from graftmt.decoding.settings import Settings, checkpoint_settings
from graftmt.errors import Unsupported, UserError
from graftmt.model.checkpoints import load_model
from graftmt.progress import activity
from graftmt.store.runs import find_checkpoint
from graftmt.tokenization.loading import checkpoint_tokenizers
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)


def open_checkpoint(path: str | Path, config: Config, options: EngineOptions) -> tuple[Engine, Tokenizers]:
    folder = find_checkpoint(path)
    exported = is_converted(folder)
    if exported and (options.quantization or options.engine == "transformers"):
        raise UserError(f"{path} is an export, whose engine and precision are fixed. Give the checkpoint instead.")
    if (options.engine, options.quantization) == ("transformers", "int8"):
        raise UserError("Only CTranslate2 runs int8. Remove --engine or --quantization.")

    tokenizers = checkpoint_tokenizers(folder, config)
    settings = checkpoint_settings(folder, tokenizers, config)
    if options.engine != "transformers":
        required = exported or options.engine == "ctranslate2" or options.quantization == "int8"
        try:
            return _open_ctranslate2(folder, tokenizers, settings, options, required), tokenizers
        except Unsupported as reason:
            if required:
                fix = "Give the checkpoint instead of its export" if exported else "Remove --engine and --quantization"
                raise UserError(f"Cannot use CTranslate2: {reason}. {fix} to run on transformers.") from None
            logger.info("Running on transformers: %s.", reason)
    return _open_transformers(folder, tokenizers, settings, options), tokenizers


def _open_ctranslate2(
    folder: Path, tokenizers: Tokenizers, settings: Settings, options: EngineOptions, required: bool
) -> Engine:
    check_honoured(settings)
    options = replace(options, device=_ctranslate2_device(options.device, required))
    if options.device == "cpu" and options.quantization not in (None, "int8"):
        raise Unsupported(f"CTranslate2 has no {options.quantization} on a CPU")
    if is_converted(folder):
        return CTranslate2Engine(folder, settings, options)
    convert = partial(_convert, folder, tokenizers, options.quantization)
    sides = (tokenizers.source_side.name, tokenizers.target_side.name)
    variant = repr((sides, tokenizers.start_id, tokenizers.eos_id, options.quantization))
    try:
        with cached_conversion(folder, variant, convert) as converted:
            return CTranslate2Engine(converted, settings, options)
    except OSError as error:
        raise Unsupported(f"cannot keep a converted model ({error}); GRAFTMT_CACHE names the folder") from error


def _ctranslate2_device(device: str, required: bool) -> str:
    if device == "cpu" or (device == "auto" and not cuda.has_gpu()):
        return "cpu"
    if not device.startswith(("auto", "cuda")):
        raise Unsupported(f"CTranslate2 is not used on {device}")
    try:
        cuda.load_cuda_libraries()
    except Unsupported as reason:
        # transformers on a GPU is faster than CTranslate2 on a CPU.
        if device != "auto" or (not required and torch_device("auto") != "cpu"):
            raise
        logger.info("Running on the CPU: %s.", reason)
        return "cpu"
    return "cuda" if device == "auto" else device


def _convert(checkpoint: Path, tokenizers: Tokenizers, quantization: str | None, folder: Path) -> None:
    logger.info("Converting the model for CTranslate2. Later commands reuse the result.")
    with activity("Converting the model"):
        from graftmt.decoding.ctranslate.conversion import quantize_model, write_checked_model

        model = load_model(checkpoint, tokenizers)
        write_checked_model(model, tokenizers, folder)
        if quantization:
            quantize_model(model, tokenizers, folder, quantization)


def _open_transformers(folder: Path, tokenizers: Tokenizers, settings: Settings, options: EngineOptions) -> Engine:
    import torch

    from graftmt.decoding.transformers_engine import TransformersEngine

    device = torch_device(options.device)
    model = load_model(folder, tokenizers).to(device, getattr(torch, options.quantization or "float32"))
    return TransformersEngine(model, tokenizers, settings, options.batch_tokens)


def torch_device(device: str) -> str:
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device == "auto":
        return accelerator.type if accelerator else "cpu"
    kind, _, index = device.partition(":")
    present = accelerator and accelerator.type == kind and int(index or 0) < torch.accelerator.device_count()
    if not (present or kind == "cpu"):
        raise UserError(f"PyTorch finds no device {device} here. Use --device auto or --device cpu.")
    return device
