"""The global settings of torch, transformers and accelerate that a job changes, put back when it ends."""

import logging
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from accelerate.state import AcceleratorState, GradientState, PartialState
from torch.backends import cuda, cudnn
from transformers.utils import logging as transformers_logging

# Warnings that are wrong about a run of ours, by logger.
_FALSE_ALARMS = {
    # Tied weights are saved once, and a run's folder may move.
    "transformers.trainer": ("missing keys in the checkpoint model", "recorded in the resumed state does not exist"),
    # Checkpointing applies a resumed run's new intervals.
    "transformers.trainer_utils": ("do not match the ones in the `trainer_state.json`",),
    # An encoder's config may ask for a cache that it never uses.
    "transformers.utils.generic": ("is incompatible with gradient checkpointing",),
    # GPT-2's start token is also its padding.
    "transformers.modeling_utils": ("We strongly recommend passing in an `attention_mask`",),
}


@contextmanager
def libraries_borrowed() -> Iterator[None]:
    with ExitStack() as undo:
        for write, read in (
            (random.setstate, random.getstate),
            (np.random.set_state, np.random.get_state),
            (torch.set_rng_state, torch.get_rng_state),
            (torch.set_num_threads, torch.get_num_threads),
            (torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled),
            (cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled),
            (transformers_logging.set_verbosity, transformers_logging.get_verbosity),
        ):
            undo.callback(write, read())  # type: ignore[arg-type]
        for owner, name in ((torch.backends, "fp32_precision"), (cudnn, "deterministic"), (cudnn, "benchmark")):
            undo.callback(setattr, owner, name, getattr(owner, name))
        if torch.cuda.is_initialized():
            undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        # accelerate keeps the first device and precision that it was given, for every later job.
        for state in (PartialState._shared_state, AcceleratorState._shared_state, GradientState._shared_state):
            undo.callback(state.update, dict(state))
            undo.callback(state.clear)
            state.clear()
        # cuDNN's attention is planned anew for each shape of batch, and hardly two of ours are alike.
        cuda.enable_cudnn_sdp(False)
        _silence_false_alarms(undo)
        yield


def _silence_false_alarms(undo: ExitStack) -> None:
    undo.callback(transformers_logging.set_tqdm_hook, transformers_logging.set_tqdm_hook(_hidden_bar))
    undo.enter_context(warnings.catch_warnings())
    # The Trainer has no other way to keep constant buffers from being sent at every step.
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
    for logger in map(logging.getLogger, _FALSE_ALARMS):
        logger.addFilter(_is_news)
        undo.callback(logger.removeFilter, _is_news)


def _hidden_bar(make: type, args: tuple, options: dict) -> object:
    return make(*args, **options | {"disable": True})


def _is_news(record: logging.LogRecord) -> bool:
    return not any(words in record.getMessage() for words in _FALSE_ALARMS[record.name])
