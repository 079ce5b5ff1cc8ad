"""The caches: one entry for the same content, a bound on their size, and `graftmt cache`."""

import os
import shutil

import pytest

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.dataset.prepare import prepare_corpus
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.toy import toy_pairs, write_csv


@pytest.fixture
def prepare(tiny_parts, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path / "cache"))

    def prepared(file):
        config = toy_config({"train": str(file)}, **tiny_parts._asdict())
        return prepare_corpus(config.data, load_tokenizers(config))

    return prepared


def test_a_copy_in_another_folder_uses_the_same_entry_and_its_own_name(prepare, tmp_path):
    first = write_csv(tmp_path / "pairs.csv", toy_pairs(100) * 2)
    (tmp_path / "copy").mkdir()
    copy = shutil.copy(first, tmp_path / "copy")
    built, corpus = prepare(first), prepare(copy)
    assert built.folder == corpus.folder
    corpus.save_to_run(tmp_path / "run")
    _, *rows = (tmp_path / "run/dropped.csv").read_text("utf-8-sig").splitlines()
    assert len(rows) >= 100 and all(row.startswith(f'"{copy}",') for row in rows)


def test_past_the_limit_old_corpora_go_and_those_of_today_stay(prepare, tmp_path, monkeypatch):
    old, used_again, recent, new = (write_csv(tmp_path / f"{seed}.csv", toy_pairs(100, seed=seed)) for seed in range(4))
    folders = [prepare(file).folder for file in (old, used_again, recent)]
    for folder in folders[:2]:
        os.utime(folder.parent, (0, 0))
    monkeypatch.setenv("GRAFTMT_CORPUS_CACHE_GB", "0")
    prepare(used_again)
    assert [folder.exists() for folder in (prepare(new).folder, *folders)] == [True, False, True, True]


def test_the_command_lists_the_caches_and_clears_only_our_entries(prepare, toy_checkpoint, toy_csv, tmp_path, capsys):
    prepare(toy_csv)
    Translator.load(toy_checkpoint, device="cpu")
    (own := tmp_path / "cache/corpora/mine.csv").touch()
    counts = []
    for flags in ([], ["--clear"], []):
        capsys.readouterr()
        assert main(["cache", *flags]) == 0
        counts.append([line.split()[2] for line in capsys.readouterr().out.splitlines()[:2]])
    assert counts == [["1", "1"], ["1", "1"], ["0", "0"]] and own.exists()
