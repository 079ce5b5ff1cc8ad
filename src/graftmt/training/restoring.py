"""A checkpoint's weights, back in the model that a resumed run has rebuilt."""

import logging
from pathlib import Path

from transformers import PreTrainedModel

from graftmt.model.checkpoints import load_model

# Tied weights are saved once, a run's folder may move, and Checkpointing applies new intervals.
_FALSE_ALARMS = {
    "transformers.trainer": ("keys in the checkpoint model loaded", "recorded in the resumed state does not exist"),
    "transformers.trainer_utils": ("do not match the ones in the `trainer_state.json`",),
}


def restore_weights(model: PreTrainedModel, checkpoint: Path) -> None:
    """The Trainer loads them too, but skips any that transformers saves under an older name, such as `gamma`."""
    model.load_state_dict(load_model(checkpoint).state_dict())
    for name in _FALSE_ALARMS:
        logging.getLogger(name).addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    return not any(words in record.getMessage() for words in _FALSE_ALARMS[record.name])
