"""The cache of prepared corpora: what an entry depends on, and building it exactly once."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from graftmt.config import DataConfig
from graftmt.config.data import CorpusSetting
from graftmt.corpus.reader import corpus_files, held_out_test_corpus, validation_corpora
from graftmt.corpus.sources import corpora_of
from graftmt.store.cache import CORPORA, cache_root, evict
from graftmt.store.files import digest, file_digest
from graftmt.store.folders import fill_cache_entry, is_intact
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

# Raise this when the same settings would give another result.
FORMAT_VERSION = 3
_READ_BY_EACH_RUN = ("monolingual", "synthetic", "glossary", "cache_dir", "num_workers")
# A run opens its corpus when it starts, and a corpus that is open outlives its files. A queued job may need longer.
_IN_USE_SECONDS = 24 * 3600


def corpora_folder(data: DataConfig) -> Path:
    folder = cache_root(data.cache_dir) / CORPORA
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Entry(NamedTuple):
    folder: Path
    files: list[str]
    """What it is built from. The same files in another place give the same folder."""


def entry_for(data: DataConfig, tokenizers: Tokenizers) -> Entry:
    """Files count by their content, since a copy or a quick edit can keep size and date."""
    uses: list[tuple[str, str, CorpusSetting | None]] = [
        ("train", "", data.train),
        ("test", "", held_out_test_corpus(data)),
    ]
    uses += [("validation", name, corpus) for name, corpus in validation_corpora(data).items()]
    described, every_file = [], []
    for split, name, setting in uses:
        for corpus in corpora_of(setting):
            every_file += (files := corpus_files(corpus, data, split))
            options = corpus.model_dump(mode="json", exclude={"path", "source", "target"})
            described.append([split, name, bool(corpus.path), options, _names(files), list(map(file_digest, files))])
    settings = data.model_dump(mode="json", exclude={"train", "validation", "test", *_READ_BY_EACH_RUN})
    key = digest(FORMAT_VERSION, version("graftmt"), described, settings, tokenizers.fingerprint)
    return Entry(corpora_folder(data) / key / "corpus", list(map(str, every_file)))


def _names(files: list[Path]) -> list[str]:
    """From the folder that holds them all. A name decides how a file is read, and which other it is paired with."""
    paths = [file.absolute().parts for file in files]
    shared = len(
        list(takewhile(lambda names: len(set(names)) == 1, zip(*(parts[:-1] for parts in paths), strict=False)))
    )
    return ["/".join(parts[shared:]) for parts in paths]


def build_once(entry: Path, build: Callable[[Path], None]) -> None:
    """Make sure that `entry` is there and intact. Commands that start together wait for one build."""
    if is_intact(entry):
        logger.info("Using the corpus prepared in %s", entry)
        # The cache may be another user's, or read-only.
        with suppress(OSError):
            os.utime(entry.parent)
        return
    entry.parent.mkdir(exist_ok=True)
    with FileLock(entry.with_name("lock")):
        fill_cache_entry(entry, build)
    evict(entry.parents[1], is_spared=lambda other: time.time() - other.stat().st_mtime < _IN_USE_SECONDS)
