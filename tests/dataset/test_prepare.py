import csv
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from graftmt.config import DataConfig
from graftmt.corpus.digests import among_digests
from graftmt.corpus.splits import TextPairs, load_saved_split
from graftmt.dataset import encoding, prepare
from graftmt.dataset.prepare import prepare_corpus
from graftmt.errors import UserError
from graftmt.tokenization.loading import load_tokenizers
from tests.support.corpora import data_config, save
from tests.support.fixtures import toy_config
from tests.support.toy import toy_pairs

PAIRS = toy_pairs(200)
LONG = [("고양이 " * count + "개", "cat " * count + "dog") for count in range(30, 90)]


@pytest.fixture(scope="module")
def tokenizers(tiny_parts):
    return load_tokenizers(toy_config({"max_source_tokens": 24, "max_target_tokens": 24}, **tiny_parts._asdict()))


@pytest.fixture
def builds(monkeypatch):
    """Grows by one with each real build."""
    folders, build = [], prepare._build
    monkeypatch.setattr(prepare, "_build", lambda *arguments: (folders.append(arguments[-1]), build(*arguments)))
    return folders


@pytest.mark.parametrize("num_workers", [1, 3])
def test_the_table_holds_the_tokenizers_ids_in_file_order(tmp_path, tokenizers, monkeypatch, num_workers):
    monkeypatch.setattr(encoding, "BATCH_BYTES", 500)
    monkeypatch.setattr("graftmt.corpus.table.BATCH_ROWS", 32)
    corpus = prepare_corpus(data_config(tmp_path, PAIRS, num_workers=num_workers), tokenizers)
    rows, held_out = corpus.train[:], corpus.validation["validation"]
    assert list(zip(rows["source"], rows["target"], strict=True)) == [p for p in PAIRS if p[0] not in held_out.sources]
    assert rows["input_ids"] == tokenizers.encode_sources(rows["source"])
    assert rows["labels"] == tokenizers.encode_targets(rows["target"])
    assert rows["source_length"] == [len(ids) for ids in rows["input_ids"]]
    assert rows["target_length"] == [len(ids) for ids in rows["labels"]]
    assert (len(corpus.train), len(held_out), corpus.test) == (190, 10, None)
    assert corpus.train.cache_files


def test_overlong_pairs_are_dropped_from_training_and_never_from_evaluation(tmp_path, tokenizers):
    held_out = [LONG[1], ("개", "two  spaces "), ("개", "two  spaces "), ("새", "")]
    sets = {key: save(tmp_path / f"{key}.csv", held_out) for key in ("validation", "test")}
    corpus = prepare_corpus(data_config(tmp_path, [*PAIRS, LONG[0]], **sets), tokenizers)
    assert (corpus.counts["read"], corpus.counts["dropped"]["overlong"], corpus.counts["train"]) == (201, 1, 200)
    assert corpus.validation["validation"] == corpus.test == TextPairs(*map(list, zip(*held_out, strict=True)))

    corpus.save_to_run(tmp_path / "run")
    assert load_saved_split(tmp_path / "run", "test") == corpus.test
    with (tmp_path / "run/dropped.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["line"], row["reason"]) for row in csv.DictReader(file)] == [("202", "overlong")]


def test_truncation_keeps_the_pair_and_its_closing_tokens(tmp_path, tokenizers):
    data = data_config(tmp_path, [*PAIRS, LONG[0]], overlong="truncate", validation_pairs=0)
    corpus = prepare_corpus(data, tokenizers)
    assert (corpus.counts["truncated"], len(corpus.train), corpus.validation) == (1, 201, {})
    row = corpus.train[-1]
    assert (row["source_length"], row["target_length"]) == (24, 24)
    assert (row["input_ids"][-1], row["labels"][-1]) == (corpus.train[0]["input_ids"][-1], tokenizers.eos_id)


def test_a_sample_has_its_full_size_after_overlong_pairs_are_dropped(tmp_path, tokenizers):
    corpus = prepare_corpus(data_config(tmp_path, PAIRS + LONG, max_train_pairs=50), tokenizers)
    counts = corpus.counts
    assert len(corpus.train) == counts["train"] == 50 and counts["dropped"]["overlong"]
    assert counts["read"] == 50 + counts["not_sampled"] + sum(counts["dropped"].values()) + 13


def test_rows_know_their_corpus_and_validation_sets_their_order(tmp_path, tokenizers):
    general, domain, news, chat = (
        save(tmp_path / f"{start}.csv", PAIRS[start:end]) for start, end in ((0, 30), (30, 40), (40, 45), (45, 47))
    )
    train, validation = [general, {"path": domain, "weight": 3}], {"news": news, "chat": chat}
    corpus = prepare_corpus(
        DataConfig(source_lang="ko", target_lang="en", train=train, validation=validation), tokenizers
    )
    assert (corpus.weights, corpus.train[:]["corpus"]) == ([1, 3], [0] * 30 + [1] * 10)
    assert [(name, len(pairs)) for name, pairs in corpus.validation.items()] == [("news", 5), ("chat", 2)]


def test_a_corpus_with_nothing_left_is_refused_with_the_cause(tmp_path, tokenizers):
    with pytest.raises(UserError, match=r"No pair .* data\.overlong=truncate"):
        prepare_corpus(data_config(tmp_path, LONG), tokenizers)
    assert not list((tmp_path / "cache").rglob("*.arrow"))


def test_a_wrong_tokenizer_stops_the_build_before_encoding(tmp_path, tokenizers, monkeypatch):
    monkeypatch.setattr(prepare, "encode_pairs", None)
    rows = [(f"ሰላም {target}ሰ", target) for _, target in PAIRS]
    with pytest.raises(UserError, match="source tokenizer"):
        prepare_corpus(data_config(tmp_path, rows, header=("am", "en")), tokenizers)


def test_the_cache_is_reused_until_the_file_a_tokenizer_or_a_rule_changes(tmp_path, tokenizers, builds):
    data = data_config(tmp_path, [*PAIRS, PAIRS[0]])
    first = prepare_corpus(data, tokenizers)
    Path(data.train).touch()
    again = prepare_corpus(data.model_copy(update={"num_workers": 1}), tokenizers)
    assert len(builds) == 1
    assert (again.train[:], again.validation, again.counts) == (first.train[:], first.validation, first.counts)

    changed = [
        prepare_corpus(data, replace(tokenizers, source_side=tokenizers.target_side, max_source_tokens=99)),
        prepare_corpus(data_config(tmp_path, [*PAIRS, PAIRS[0]], clean={"duplicates": False}), tokenizers),
    ]
    path = Path(data.train)
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"cat", b"dog", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed.append(prepare_corpus(data, tokenizers))
    assert len(builds) == 4
    assert len({corpus.fingerprint for corpus in (first, *changed)}) == 4


def test_the_fingerprint_does_not_depend_on_where_the_files_lie(tmp_path, tokenizers):
    (tmp_path / "moved").mkdir()
    here, there = (prepare_corpus(data_config(folder, PAIRS), tokenizers) for folder in (tmp_path, tmp_path / "moved"))
    assert here.fingerprint == there.fingerprint


def test_starts_at_the_same_time_share_one_build(tmp_path, tokenizers, builds):
    data = data_config(tmp_path, PAIRS)
    with ThreadPoolExecutor(4) as pool:
        sizes = list(pool.map(lambda _: len(prepare_corpus(data, tokenizers).train), range(4)))
    assert (sizes, len(builds)) == ([190] * 4, 1)


KILLED_BUILD = """
import os, signal, sys
from pathlib import Path
from graftmt.dataset.cache import build_once

def build(folder):
    (folder / "train.arrow").write_text("torn")
    (folder / "manifest.json").write_text("{}")
    os.kill(os.getpid(), signal.SIGKILL)

build_once(Path(sys.argv[1]), build)
"""


def test_a_killed_build_is_never_reused(tmp_path, tokenizers):
    data = data_config(tmp_path, PAIRS)
    entry = prepare.entry_for(data, tokenizers).folder
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD, entry]).returncode == -signal.SIGKILL
    assert list(entry.parent.rglob("train.arrow"))
    assert len(prepare_corpus(data, tokenizers).train) == 190
    assert list(entry.parent.rglob("train.arrow")) == [entry / "train.arrow"]


def test_the_misalignment_rule_drops_pairs_whose_embeddings_disagree(tmp_path, tokenizers, tiny_parts):
    # A random encoder knows no meanings, but it does give equal texts equal embeddings.
    rows = [(source, source) for source, _ in PAIRS[:20]] + [(PAIRS[20][0], "달")]
    clean = {"misaligned": True, "embedding_model": str(tiny_parts.encoder), "min_similarity": 0.9999}
    settings = {"header": ("source", "target"), "source_lang": "ko", "target_lang": "ko", "validation_pairs": 0}
    corpus = prepare_corpus(data_config(tmp_path, rows, clean=clean, **settings), tokenizers)
    assert corpus.counts["dropped"]["misaligned"] == 1
    assert corpus.train[:]["source"] == [source for source, _ in PAIRS[:20]]
    with pytest.raises(UserError, match=r"data\.clean\.embedding_model"):
        missing = clean | {"embedding_model": str(tmp_path / "missing")}
        prepare_corpus(data_config(tmp_path, rows, clean=missing, **settings), tokenizers)


def test_a_cache_with_any_file_truncated_is_built_again(tmp_path, tokenizers, builds):
    data = data_config(tmp_path, PAIRS)
    first = prepare_corpus(data, tokenizers)
    expected = (first.train[:], first.validation, first.fingerprint)
    files = [file for file in first.folder.rglob("*") if file.is_file()]
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
        corpus = prepare_corpus(data, tokenizers)
        assert (corpus.train[:], corpus.validation, corpus.fingerprint) == expected
    assert len(builds) == 1 + len(files) > 5


def test_a_run_keeps_digests_of_exactly_the_sources_that_it_trains_on(tmp_path, tokenizers):
    corpus = prepare_corpus(data_config(tmp_path, PAIRS + LONG, max_train_pairs=50, split_seed=3), tokenizers)
    corpus.save_to_run(tmp_path / "run")
    sources = [source for source, _ in PAIRS + LONG]
    found = among_digests(tmp_path / "run", [f"“{source}!”" for source in sources])
    assert sorted(compress(sources, found)) == sorted(corpus.train[:]["source"])


def test_stored_digests_keep_their_meaning(tmp_path):
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data/trained_sources.npz", seed=3, keys=np.array([xxh3_64_intdigest(b"a cat", 3)], np.uint64))
    assert among_digests(tmp_path, ["A cat.", "A dog."]).tolist() == [True, False]
