"""Both tokenizers of a model, with all else that turns text into ids and back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graftmt.errors import UserError
from graftmt.store.files import read_json, write_json
from graftmt.store.hub import RECORD_FILE, SOURCE_FOLDER, public_name
from graftmt.tokenization.side import Side

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

FORMAT_VERSION = 1
_RECORDED = ("source_lang", "target_lang", "prefix", "start_id", "max_source_tokens", "max_target_tokens", "overlong")


@dataclass(frozen=True)
class Tokenizers:
    source_side: Side
    target_side: Side
    start_id: int
    source_lang: str | None
    target_lang: str | None
    prefix: str
    max_source_tokens: int
    max_target_tokens: int
    overlong: str
    """What training did with over-long pairs: "drop" or "truncate"."""
    glossary: Mapping[str, str] = field(default_factory=dict)
    """The terms that travel with the model."""

    @property
    def source(self) -> "PreTrainedTokenizerFast":
        return self.source_side.stock

    @property
    def target(self) -> "PreTrainedTokenizerFast":
        """Calling it gives labels: it adds GPT-2's leading space and the EOS, and no start token."""
        return self.target_side.stock

    @property
    def eos_id(self) -> int:
        return self.target_side.role_id("eos_token") or 0

    @property
    def pad_id(self) -> int:
        """It may equal `eos_id` and `start_id`, so mask by length and never by value."""
        return self.target_side.role_id("pad_token") or 0

    @property
    def source_pad_id(self) -> int:
        return self.source_side.role_id("pad_token") or 0

    @property
    def forced_bos_id(self) -> int | None:
        """The token that opens every label and output: a language token, or BART's `<s>`."""
        return next(iter(self.target_side.frame[0]), None)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tokenizers that give equal ids, wherever they were loaded from."""
        digest = hashlib.sha256(json.dumps([getattr(self, key) for key in _RECORDED]).encode())
        for side in (self.source_side, self.target_side):
            digest.update(side.backend.to_str().encode())
        return digest.hexdigest()

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        """The encoder's inputs, with the prefix and the control tokens. Nothing is truncated."""
        return self.source_side.encode([self.prefix + text for text in texts])

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """Labels, each of which ends with the EOS id."""
        return self.target_side.encode(texts)

    def truncate_source(self, ids: list[int]) -> list[int]:
        if len(ids) <= self.max_source_tokens:
            return ids
        closing = self.source_side.frame[1]
        return ids[: self.max_source_tokens - len(closing)] + closing

    def truncate_target(self, ids: list[int]) -> list[int]:
        return ids if len(ids) <= self.max_target_tokens else [*ids[: self.max_target_tokens - 1], self.eos_id]

    def truncated_pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        encoded = zip(self.encode_sources(sources), self.encode_targets(targets), strict=True)
        return [(self.truncate_source(source), self.truncate_target(labels)) for source, labels in encoded]

    def decoder_inputs(self, labels: Any) -> Any:
        """An array or tensor of (batch, length) labels, shifted right by the start id."""
        inputs = labels[:, [0, *range(labels.shape[1] - 1)]]
        inputs[:, 0] = self.start_id
        return inputs

    def decode(self, batch: Sequence[Sequence[int]]) -> list[str]:
        """Target ids to text, dropping control tokens only."""
        return self.target_side.decode(batch)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.target_side.save(folder, self.max_target_tokens)
        self.source_side.save(folder / SOURCE_FOLDER, self.max_source_tokens)
        record = {key: getattr(self, key) for key in (*_RECORDED, "eos_id", "pad_id", "source_pad_id")}
        names = {f"{side}_tokenizer": public_name(getattr(self, f"{side}_side").name) for side in ("source", "target")}
        terms = {"glossary": self.glossary} if self.glossary else {}
        write_json(folder / RECORD_FILE, {"format_version": FORMAT_VERSION} | record | names | terms)


def read_record(folder: Path) -> dict[str, Any]:
    """What one of our checkpoints says about itself; empty for any other model."""
    record = read_json(folder / RECORD_FILE)
    version = record.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise UserError(
            f"{folder} is in checkpoint format {version}, but this graftmt reads up to {FORMAT_VERSION}. Upgrade it."
        )
    missing = [key for key in (*_RECORDED, "source_tokenizer", "target_tokenizer") if key not in record]
    if missing and (record or "saved_by" in read_json(folder / "tokenizer_config.json")):
        raise UserError(f"{folder / RECORD_FILE} is missing or incomplete. Copy all of the checkpoint again.")
    return record


def read_saved(folder: Path) -> Tokenizers:
    """The tokenizers of one of our checkpoints, exactly as saved."""
    record = read_record(folder)
    source = Side.load(folder / SOURCE_FOLDER, record["source_tokenizer"])
    target = Side.load(folder, record["target_tokenizer"])
    return Tokenizers(source, target, **{key: record[key] for key in _RECORDED}, glossary=record.get("glossary", {}))
