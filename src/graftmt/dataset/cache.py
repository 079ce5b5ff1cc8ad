"""The cache of prepared corpora: what an entry depends on, and building it exactly once."""

import logging
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from graftmt.config import DataConfig
from graftmt.corpus.reader import corpus_files, held_out_test_corpus, validation_corpora, weighted_corpora
from graftmt.store.files import cache_root, digest, file_digest
from graftmt.store.folders import fill_cache_entry, is_intact
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

# Raise this when the same settings would give another result.
FORMAT_VERSION = 2


def corpora_folder(data: DataConfig) -> Path:
    folder = cache_root(data.cache_dir) / "corpora"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def entry_for(data: DataConfig, tokenizers: Tokenizers) -> Path:
    """The folder of this corpus. Files count by their content, since a copy or a quick edit can keep size and date."""
    corpora = [(corpus, "train") for corpus, _ in weighted_corpora(data)]
    corpora += [(corpus, "validation") for corpus in validation_corpora(data).values()]
    if (test := held_out_test_corpus(data)) is not None:
        corpora.append((test, "test"))
    # Names count too: dropped.csv holds them, and a suffix decides how a file is read.
    files = [
        [(str(path), file_digest(path)) for path in corpus_files(corpus, data, split)] for corpus, split in corpora
    ]
    settings = data.model_dump(mode="json", exclude={"monolingual", "glossary", "cache_dir", "num_workers"})
    key = digest(FORMAT_VERSION, version("graftmt"), files, settings, tokenizers.fingerprint)
    return corpora_folder(data) / key / "corpus"


def build_once(entry: Path, build: Callable[[Path], None]) -> None:
    """Make sure that `entry` is there and intact. Commands that start together wait for one build."""
    if is_intact(entry):
        logger.info("Using the corpus prepared in %s", entry)
        return
    entry.parent.mkdir(exist_ok=True)
    with FileLock(entry.with_name("lock")):
        fill_cache_entry(entry, build)
