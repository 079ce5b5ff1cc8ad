"""The files that training writes into a checkpoint or `final/`, and whether they can still be read."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from graftmt.errors import UserError
from graftmt.store.files import digest, read_json
from graftmt.store.hub import CARD, FROZEN_WEIGHTS, RECORD_FILE, SOURCE_FOLDER, TRAINED_WEIGHTS, has_weights, is_partial
from graftmt.store.runs import COMPLETE_MARK, STATE

CONFIG = "config.json"
_SEAL = "\n<!-- Written by graftmt: "
_TOKENIZERS = tuple(
    f"{folder}{name}" for folder in ("", f"{SOURCE_FOLDER}/") for name in ("tokenizer.json", "tokenizer_config.json")
)
# A folder passes for a model by its config, so that arrives last and leaves first.
_MODEL = (
    RECORD_FILE,
    *_TOKENIZERS,
    "model.safetensors",
    "model-?????-of-?????.safetensors",
    "model.safetensors.index.json",
    "modeling_graftmt.py",
    "generation_config.json",
    CONFIG,
)
_RESUMING = (
    "optimizer.pt",
    "optimizer.bin",
    "optimizer_0_rank*.bin",
    "optimizer_0/*",
    "scheduler.pt",
    "scaler.pt",
    "rng_state.pth",
    "rng_state_[0-9]*.pth",
    "pytorch_model_fsdp*.bin",
    "pytorch_model_fsdp_0/*",
)
# What a kill leaves of a write by safetensors, and of one by us.
_SCRATCH = (".tmp??????", ".*.partial", f"{SOURCE_FOLDER}/.*.partial")


def model_files(folder: Path) -> list[Path]:
    """The model and its tokenizers, in the order in which to put them in place."""
    return [*_our_card(folder), *_matching(folder, _MODEL)]


def resuming_files(checkpoint: Path) -> list[Path]:
    return _matching(checkpoint, _RESUMING)


def saved_files(folder: Path) -> list[Path]:
    """All that has a name which a save writes. Deleted in this order, no remnant passes for a complete checkpoint."""
    names = (COMPLETE_MARK, STATE, *_MODEL[::-1], TRAINED_WEIGHTS, *_RESUMING, "training_args.bin", *_SCRATCH)
    return [*_matching(folder, names), *_our_card(folder)]


def sealed(card: str) -> str:
    """With a last line by which we know it again. A card that its user has edited is theirs, and is never replaced."""
    return f"{card}{_SEAL}{digest(card)} -->\n"


def _our_card(folder: Path) -> list[Path]:
    text = card.read_text(encoding="utf-8", errors="replace") if (card := folder / CARD).is_file() else ""
    return [card] if text == sealed(text.rpartition(_SEAL)[0]) else []


def share_weights(folder: Path) -> None:
    """safetensors lets only the owner read what it writes. The config has the user's usual permissions."""
    for weights in folder.glob("*.safetensors"):
        # Some mounted disks have no permissions to set.
        with suppress(OSError):
            shutil.copymode(folder / CONFIG, weights)


def model_damage(folder: Path, *also: str) -> str | None:
    """Why the model cannot be loaded, naming the file. `also` are the names of further files that must be sound."""
    needed = [folder / name for name in (CONFIG, RECORD_FILE, *_TOKENIZERS, *also)]
    needed += [folder / TRAINED_WEIGHTS, folder.parent / FROZEN_WEIGHTS] if is_partial(folder) else []
    damage = first_damage([*needed, *model_files(folder)])
    return damage or (None if has_weights(folder) else f"the weights in {folder} are missing")


def resuming_damage(checkpoint: Path) -> str | None:
    """Without these files the Trainer would start a new optimiser, and say nothing."""
    files = resuming_files(checkpoint)
    if not any(file.relative_to(checkpoint).parts[0].startswith("optimizer") for file in files):
        return f"{checkpoint} has no optimiser state"
    return first_damage([checkpoint / "scheduler.pt", *files])


def first_damage(files: list[Path]) -> str | None:
    for file in dict.fromkeys(files):
        if not file.is_file():
            return f"{file} is missing"
        if not _is_readable(file):
            return f"{file} is damaged"
    return None


def _is_readable(file: Path) -> bool:
    """Each of these formats shows where it ends, so a file that was cut short is found without reading its tensors."""
    try:
        if file.suffix == ".json":
            read_json(file)
        elif file.suffix == ".safetensors":
            safe_open(file, "np")
    except (UserError, SafetensorError):
        return False
    return file.suffix not in (".pt", ".pth", ".bin") or zipfile.is_zipfile(file)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern)) if not file.is_dir()]
