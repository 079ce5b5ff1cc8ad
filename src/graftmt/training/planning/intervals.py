"""How often to log, evaluate and save."""

import math

import numpy as np

from graftmt.config.resolved import RunSettings
from graftmt.errors import UserError

EVALUATION_SHARE = 0.07
MAX_EVALUATIONS = 20


def with_intervals(settings: RunSettings, steps: int, evaluation_steps: float) -> RunSettings:
    """An evaluation costs as much as `evaluation_steps` steps, and 0 means that there is no validation set.

    The cost is estimated and not timed, so that a seed always gives the same evaluations and the same best model.
    """
    given = settings.train.trainer_keys
    if not evaluation_steps and given.get("eval_strategy") in ("steps", "epoch"):
        raise UserError("train.eval_strategy needs a validation set. Remove it, or raise data.validation_pairs.")
    # The one at the last step is free, being a part of the final scores.
    evaluations = min(1 + int(EVALUATION_SHARE * steps / evaluation_steps), MAX_EVALUATIONS) if evaluation_steps else 1
    # A share of the run follows a length that is revised. The Trainer would read a share of 1 as every step.
    own = min(math.ceil(1e6 / evaluations), 999_999) / 1e6 if settings.train.minutes else math.ceil(steps / evaluations)
    interval = given.get("eval_steps") or own
    intervals = {
        "logging_steps": int(np.clip(steps // 50, 1, 100)),
        "eval_strategy": "steps" if evaluation_steps else "no",
        "eval_steps": interval,
        "save_strategy": given.get("eval_strategy") if given.get("eval_strategy") == "epoch" else "steps",
        "save_steps": interval,
        "save_total_limit": 2,
    }
    return settings.with_settings("train", intervals | given)
