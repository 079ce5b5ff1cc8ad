"""A full disk and too little memory, each as a message that names the fix."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from graftmt.config.resolved import TrainSettings
from graftmt.errors import UserError
from graftmt.store.files import is_disk_full
from graftmt.training.planning.plan import Plan
from graftmt.training.state.folder import RunFolder

_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")


@contextmanager
def faults_explained(folder: RunFolder, plan: Plan) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if is_disk_full(error):
            fault = f"The disk is full, or a quota is used up, for {folder.path}. Free some space"
            fault += ", or lower train.save_total_limit." if len(folder.checkpoints()) > 2 else "."
        elif isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY):
            fault = (
                f"Out of memory. Halve the batch, which leaves the steps as they are, with "
                f"{_halved_batch(plan.settings.train)}, or add"
                " --train.activation_checkpointing=true. During an evaluation, set train.per_device_eval_batch_size."
            )
        else:
            raise
        kept = [f" {checkpoint} is complete, and the run resumes from it." for checkpoint in folder.checkpoints()[-1:]]
        raise UserError("".join([fault, *kept])) from error


def _halved_batch(train: TrainSettings) -> str:
    if train.max_batch_tokens:
        halved = {
            "max_batch_tokens": math.ceil(train.max_batch_tokens / 2),
            "tokens_per_update": train.tokens_per_update,
            "gradient_accumulation_steps": "auto",
        }
    else:
        sentences = train.per_device_train_batch_size or 1
        # The product of the two must stay the same.
        parts = next((parts for parts in range(2, sentences) if sentences % parts == 0), sentences)
        halved = {
            "per_device_train_batch_size": sentences // parts,
            "gradient_accumulation_steps": train.gradient_accumulation_steps * parts,
        }
    return " ".join(f"--train.{key}={value}" for key, value in halved.items())
