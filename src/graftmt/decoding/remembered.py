"""A model's translations of a long text, kept in the cache a part at a time, so that a stopped job goes on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from xxhash import xxh3_128

from graftmt.config import Config
from graftmt.decoding.results import Line
from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.store.cache import TRANSLATIONS, cache_root, evict
from graftmt.store.files import digest, file_digest, read_json, write_json
from graftmt.store.hub import files_of_model

PART_LINES = 1024


def model_digest(checkpoint: Path) -> str:
    """By content, so that a model may be moved or copied."""
    return digest([file_digest(file, xxh3_128) for file in files_of_model(checkpoint)])


def remembered_translations(
    checkpoint: Path, model: str, lines: Sequence[str], config: Config, device: str
) -> Iterator[Line]:
    """`model` is the checkpoint's digest. `config` gives the languages and the cache."""
    languages = config.data.source_lang, config.data.target_lang
    entry = cache_root(config.data.cache_dir) / TRANSLATIONS / digest(model, languages, version("graftmt"))
    entry.mkdir(parents=True, exist_ok=True)
    translator = cache(partial(Translator.load, checkpoint, config, device=device))
    # Runs that start together translate the text once.
    with FileLock(entry / "lock"), activity("Making synthetic pairs", len(lines)) as making:
        os.utime(entry)
        for start in range(0, len(lines), PART_LINES):
            part = lines[start : start + PART_LINES]
            if not (rows := _read(path := entry / f"{digest(part)}.json")):
                rows = [(line.text, line.confidence, line.flags) for line in translator().translate_in_detail(part)]
                write_json(path, {"lines": rows})
            yield from (Line(*row) for row in rows)
            making.done = start + len(part)
    evict(entry.parent, is_spared=lambda other: other == entry)


def _read(path: Path) -> list:
    """A damaged part is translated again."""
    with suppress(UserError):
        return read_json(path).get("lines", [])
    return []
