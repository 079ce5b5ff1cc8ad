"""What makes a command's work safe to call from a program, or from a notebook that goes on afterwards."""

import csv
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from graftmt.progress import MessageStream
from graftmt.store.files import system_faults_explained


@contextmanager
def isolated() -> Iterator[None]:
    """Shows our messages, raises a command's errors, and leaves the process as it was."""
    with ExitStack() as undo, system_faults_explained():
        undo.callback(_restore_environment, dict(os.environ))
        undo.callback(csv.field_size_limit, csv.field_size_limit())
        undo.enter_context(warnings.catch_warnings())
        # tqdm says this when a notebook imports it, and none of its bars is shown.
        warnings.filterwarnings("ignore", "IProgress not found")
        # W&B replaces these when it starts its service, and would keep this call's settings for later runs.
        for name in ("exit", "excepthook"):
            undo.callback(setattr, sys, name, getattr(sys, name))
        if "WANDB_SERVICE" not in os.environ:
            undo.callback(lambda: "WANDB_SERVICE" in os.environ and sys.modules["wandb"].teardown())
        logger = logging.getLogger("graftmt")
        if logger.level == logging.NOTSET:
            # Launchers start the same program in every process, and one voice is enough.
            logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
            undo.callback(logger.setLevel, logging.NOTSET)
        if not logger.hasHandlers():
            logger.addHandler(handler := logging.StreamHandler(MessageStream()))
            undo.callback(logger.removeHandler, handler)
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)
