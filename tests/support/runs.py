"""Fixtures for tests of whole training runs."""

import shutil
from functools import partial

import pytest


@pytest.fixture
def run_folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def toy_command(tiny_parts, toy_csv, run_folder):
    """Gives the arguments of `graftmt train` for a short run in `run_folder`, with any settings changed."""
    from tests.support.jobs import toy_arguments

    return partial(toy_arguments, tiny_parts, toy_csv, run_folder)


@pytest.fixture
def learnt_run(toy_checkpoint, run_folder):
    """The model that has learnt the toy task, as a run with 30 validation pairs."""
    from graftmt.corpus.splits import TextPairs, save_split
    from tests.support.toy import toy_pairs

    shutil.copytree(toy_checkpoint, run_folder / "final")
    for name in ("config.yaml", "run.json"):
        (run_folder / name).write_text("{}")
    save_split(run_folder, "validation", TextPairs(*map(list, zip(*toy_pairs(30, seed=1), strict=True))))
    return run_folder


@pytest.fixture(scope="session")
def unbroken(tiny_parts, toy_csv, tmp_path_factory):
    """That run, from start to end. Only to be read."""
    from tests.support.jobs import toy_arguments, train_here

    folder = tmp_path_factory.mktemp("unbroken")
    assert train_here(toy_arguments(tiny_parts, toy_csv, folder)) == 0
    return folder


@pytest.fixture
def finished(unbroken, run_folder):
    """A copy of it, so every test that resumes this also shows that a run may move."""
    return shutil.copytree(unbroken, run_folder)
