"""The model card of a run's `final/` or of an export, as the Hugging Face hub shows it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import ModelCard, ModelCardData
from pydantic import BaseModel, ValidationError

from graftmt.config.model import RANDOM
from graftmt.errors import UserError
from graftmt.families import GRAFT
from graftmt.languages import STACK_OF, english_name, language_code
from graftmt.store.files import read_json, user_path
from graftmt.store.hub import CARD, local_folder, public_name
from graftmt.store.model_files import CONFIG, sealed
from graftmt.store.runs import find_checkpoint
from graftmt.tokenization.pair import Tokenizers

Scores = Mapping[str, Mapping[str, Any]]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("graftmt.reports"), undefined=jinja2.StrictUndefined, trim_blocks=True
)
# Names come from users and from other people's cards, and must not turn into markup.
_TEMPLATES.filters["text"] = lambda value: re.sub(r"([\\`*_<>\[\]|&#~$])", r"\\\1", " ".join(str(value).split()))
_TEMPLATES.filters["python"] = lambda value: repr(value).replace("`", r"\x60")


class Part(BaseModel):
    name: str
    license: Any = None
    on_the_hub: bool


class _Lineage(BaseModel):
    """In a card's metadata. An export or a later run copies it from there, wherever the model has gone by then."""

    version: str
    parts: list[Part]
    scores: dict[str, dict[str, float | str]]


def model_card(
    folder: Path,
    tokenizers: Tokenizers,
    parts: list[Part],
    scores: Scores,
    export: Mapping[str, Any] | None = None,
) -> str:
    """`folder` holds the model, and `export` is what an export measured. No path and no sentence goes in."""
    languages = [lang for lang in (tokenizers.source_lang, tokenizers.target_lang) if lang]
    summarises = len(languages) == 2 and len(set(languages)) == 1
    metrics = {
        name: {key: value for key, value in each.items() if key.endswith("_signature") or f"{key}_signature" in each}
        for name, each in scores.items()
    }
    data = ModelCardData(
        language=list(dict.fromkeys(map(language_code, languages))) or None,
        library_name="ctranslate2" if export else "transformers",
        pipeline_tag="summarization" if summarises else "translation",
        tags=["graftmt"],
        base_model=list(dict.fromkeys(part.name for part in parts if part.on_the_hub)) or None,
        graftmt=_Lineage(version=version("graftmt"), parts=parts, scores=metrics).model_dump(),
    )
    text = _TEMPLATES.get_template("card.md").render(
        languages=list(map(english_name, languages)),
        summarises=summarises,
        parts=parts,
        scores=metrics,
        export=export,
        tokenizers=tokenizers,
        has_code="auto_map" in read_json(folder / CONFIG),
    )
    return sealed(f"---\n{data.to_yaml()}\n---\n\n{text}\n")


def pretrained_parts(names: Iterable[str | None]) -> list[Part]:
    """What these models were made from, each with its licence if a card on this disk gives one."""
    return [part for name in names if name and name != RANDOM for part in _parts_of(name)]


def scores_on_card(checkpoint: Path) -> Scores:
    return lineage.scores if (lineage := _lineage(_metadata(checkpoint))) else {}


def _lineage(metadata: Mapping[str, Any]) -> _Lineage | None:
    """None too if the card's user has edited it out of shape."""
    with suppress(ValidationError):
        return _Lineage.model_validate(metadata.get("graftmt"))
    return None


def _parts_of(name: str) -> list[Part]:
    folder = local_folder(name)
    with suppress(UserError):
        folder = folder and find_checkpoint(folder, weights=False)
    metadata, config = (_metadata(folder), read_json(folder / CONFIG)) if folder else ({}, {})
    if lineage := _lineage(metadata):
        return lineage.parts
    if config.get("model_type") == GRAFT:
        halves = (config[stack].get("_name_or_path") for stack in STACK_OF.values())
        return [_part(half, _metadata(local_folder(half)) if "/" in half else {}) for half in halves if half]
    return [_part(name, metadata)]


def _part(name: str, metadata: Mapping[str, Any]) -> Part:
    on_the_hub = not user_path(name).exists() and local_folder(name) is not None
    licence = metadata.get("license_name") or metadata.get("license")
    return Part(name=public_name(name), license=licence, on_the_hub=on_the_hub)


def _metadata(folder: Path | None) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, yaml.YAMLError):
        text = (folder / CARD).read_text(encoding="utf-8") if folder else ""
        if text.startswith("---"):
            return ModelCard(text, ignore_metadata_errors=True).data.to_dict()
    return {}
