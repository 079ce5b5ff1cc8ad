"""Warnings from the libraries that are wrong about a run of ours."""

import logging
import warnings

from transformers.utils.logging import disable_progress_bar

_BY_LOGGER = {
    # Tied weights are saved once, and a run's folder may move.
    "transformers.trainer": ("missing keys in the checkpoint model", "recorded in the resumed state does not exist"),
    # Checkpointing applies a resumed run's new intervals.
    "transformers.trainer_utils": ("do not match the ones in the `trainer_state.json`",),
    # An encoder's config may ask for a cache that it never uses.
    "transformers.utils.generic": ("is incompatible with gradient checkpointing",),
    # GPT-2's start token is also its padding.
    "transformers.modeling_utils": ("We strongly recommend passing in an `attention_mask`",),
}


def silence_false_alarms() -> None:
    disable_progress_bar()
    # The Trainer has no other way to keep constant buffers from being sent at every step.
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
    for name in _BY_LOGGER:
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    return not any(words in record.getMessage() for words in _BY_LOGGER[record.name])
