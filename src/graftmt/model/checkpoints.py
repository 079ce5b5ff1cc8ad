"""Finding, loading and saving checkpoints. Importing this loads neither torch nor transformers."""

from pathlib import Path
from typing import TYPE_CHECKING

from graftmt.errors import UserError
from graftmt.families import family_of
from graftmt.store.files import flush_to_disk, read_json
from graftmt.store.folders import atomic_folder
from graftmt.store.model_files import share_weights
from graftmt.store.runs import COMPLETE_MARK
from graftmt.tokenization.pair import Tokenizers, read_record

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def load_model(folder: str | Path, tokenizers: Tokenizers | None = None) -> "PreTrainedModel":
    """A model in float32 and eval mode. `tokenizers` supply the special ids that plain transformers may not save."""
    from graftmt.model.weights import load_weights, seq2seq_class, set_special_ids

    folder = Path(folder)
    read_record(folder)
    if {"encoder", "decoder"} & set(family_of(read_json(folder / "config.json")).roles):
        raise UserError(f"{folder} is not a sequence-to-sequence model. Give a run, or a pretrained one such as T5.")
    model, _ = load_weights(seq2seq_class(folder), folder, str(folder))
    if tokenizers:
        set_special_ids(model, tokenizers)
    return model


def save_checkpoint(model: "PreTrainedModel", tokenizers: Tokenizers, folder: str | Path) -> None:
    """Write a folder that stock transformers loads. A new folder appears atomically."""
    from graftmt.model.weights import quietly

    with atomic_folder(Path(folder)) as scratch, quietly():
        model.save_pretrained(scratch)
        tokenizers.save(scratch)
        share_weights(scratch)


def mark_complete(checkpoint: str | Path) -> None:
    """Record that every file is written. They are flushed first, so that the mark is true after a power cut."""
    share_weights(Path(checkpoint))
    for path in Path(checkpoint).rglob("*"):
        if path.is_file():
            flush_to_disk(path)
    (Path(checkpoint) / COMPLETE_MARK).touch()
