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
