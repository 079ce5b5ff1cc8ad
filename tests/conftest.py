"""Fixtures for every test. Tests never reach W&B, and never touch the user's caches."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", TOKENIZERS_PARALLELISM="false")
# Stock transformers copies a checkpoint's modelling file here to run it.
os.environ["HF_MODULES_CACHE"] = (_modules := tempfile.TemporaryDirectory()).name
# Tiny models gain nothing from threads, and test workers would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["tests.support.fixtures", "tests.support.runs"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GRAFTMT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party corpora and tokenizers, which the repository may not hold."""
    if not (folder := os.environ.get("GRAFTMT_SHARED")):
        pytest.skip("set GRAFTMT_SHARED to a folder with the third-party data/ and tokenizers/")
    return Path(folder)


@pytest.fixture(scope="session")
def graftmt():
    """Runs the real command, checks its exit status and returns the finished process."""

    def run(*arguments, status=0, stdin=None, cwd=None, env=None):
        process = subprocess.run(
            [sys.executable, "-m", "graftmt", *map(str, arguments)],
            input=stdin or "",
            capture_output=True,
            encoding="utf-8",
            cwd=cwd,
            env={**os.environ, **(env or {})},
        )
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        return process

    return run
