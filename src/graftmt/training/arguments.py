"""The `train` section as `Seq2SeqTrainingArguments`."""

from dataclasses import fields
from typing import Any

import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError
from transformers import Seq2SeqTrainingArguments

from graftmt.config import Config, TrainConfig
from graftmt.config.resolved import TrainSettings
from graftmt.config.section import unknown_key, valid_keys
from graftmt.errors import UserError
from graftmt.scoring.measures import ROUGE_TYPES
from graftmt.scoring.metrics import DIRECTIONS
from graftmt.training.hardware.devices import Hardware

_FIELD_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Seq2SeqTrainingArguments) if field.init}

_BATCHING = "Batches are always grouped by length and cover every pair; see train.max_batch_tokens."
_EVALUATION = "Evaluation translates text; see train.eval_samples, train.metrics and the generate section."
# Keys that would do nothing here, or that version 5 of transformers removed.
_REFUSED = {
    **dict.fromkeys(
        ["group_by_length", "train_sampling_strategy", "sortish_sampler", "length_column_name", "dataloader_drop_last"],
        _BATCHING,
    ),
    **dict.fromkeys(["dataloader_in_order", "remove_unused_columns", "label_names"], _BATCHING),
    **dict.fromkeys(
        ["prediction_loss_only", "eval_accumulation_steps", "eval_do_concat_batches", "eval_use_gather_object"],
        _EVALUATION,
    ),
    **dict.fromkeys(
        ["include_for_metrics", "batch_eval_metrics", "bf16_full_eval", "fp16_full_eval", "generation_config"],
        _EVALUATION,
    ),
    "generation_max_length": "Set generate.max_new_tokens.",
    "generation_num_beams": "Set generate.num_beams.",
    "warmup_ratio": "Set train.warmup_steps, which is a ratio when it is below 1.",
    "evaluation_strategy": "Set train.eval_strategy.",
    "overwrite_output_dir": "Pass --overwrite.",
    "resume_from_checkpoint": "The same command resumes a run; model.checkpoint starts a new one from its weights.",
    "auto_find_batch_size": "Raise train.gradient_accumulation_steps to use less memory.",
    **dict.fromkeys(
        [name for name in _FIELD_TYPES if name.startswith(("push_to_hub", "hub_"))],
        "A run's folder holds your sentences. Upload its model alone: hf upload REPOSITORY RUN/final",
    ),
    **dict.fromkeys(["deepspeed", "parallelism_config"], "Use configs/accelerate/fsdp.yaml to shard a model."),
    "enable_jit_checkpoint": "Every run saves a checkpoint on SIGTERM.",
    "run_name": "Set wandb.name.",
    "project": "Set wandb.project.",
}
# What every run does. Saying so is harmless; anything else would be ignored.
_FIXED = {
    "do_train": True,
    "do_eval": True,
    "predict_with_generate": True,
    "load_best_model_at_end": True,
    "average_tokens_across_devices": True,
    "logging_nan_inf_filter": False,
    # Each of these would keep a run from resuming exactly.
    **dict.fromkeys(
        ["save_only_model", "save_on_each_node", "ignore_data_skip", "restore_callback_states_from_checkpoint"], False
    ),
}


class _OneDeviceArguments(Seq2SeqTrainingArguments):
    @property
    def n_gpu(self) -> int:
        """Without a launcher the Trainer would spread each batch over all GPUs, which our loss does not allow."""
        return min(super().n_gpu, 1)


def checked_trainer_keys(train: TrainConfig) -> dict[str, Any]:
    """The user's Trainer keys as their declared types. A key that is unknown or would be ignored is refused."""
    checked, faults = {}, []
    for key, value in train.trainer_keys.items():
        if key in _REFUSED:
            faults.append(f"train.{key} does not apply. {_REFUSED[key]}")
        elif key in _FIXED:
            if value != _FIXED[key]:
                faults.append(f"train.{key} is always {_FIXED[key]}. Remove it.")
        elif key not in _FIELD_TYPES:
            usable = [f"train.{name}" for name in _FIELD_TYPES if name not in _REFUSED]
            faults.append(unknown_key(f"train.{key}", [*valid_keys(Config), *usable]))
        else:
            try:
                checked[key] = _as_declared(key, value)
            except ValidationError as error:
                faults.append(f"train.{key} is {value!r}. {error.errors()[0]['msg']}.")
    if train.minutes and "max_steps" in checked and train.step_limit:
        faults.append("train.minutes and train.max_steps both set the run's length. Keep one.")
    if faults:
        raise UserError("\n".join(faults))
    return checked


def _as_declared(key: str, value: Any) -> Any:
    if isinstance(value, bool) and key in ("fsdp", "include_num_input_tokens_seen"):
        return value
    return TypeAdapter(_FIELD_TYPES[key], config=ConfigDict(arbitrary_types_allowed=True)).validate_python(value)


def training_arguments(train: TrainSettings, hardware: Hardware) -> Seq2SeqTrainingArguments:
    given = checked_trainer_keys(train)
    others = given.pop("report_to", None) or []
    # Checkpointing deletes older checkpoints, once a new one is complete, and always saves the best and the last.
    given["save_total_limit"] = None
    if given.get("save_strategy") in ("no", "best"):
        given |= {"save_strategy": "steps", "save_steps": 0}
    if train.minutes:
        # The schedule ends such a run, and the Trainer must not run out of epochs first.
        given["max_steps"] = 10**9
    defaults = {
        "output_dir": train.output_dir,
        "seed": train.seed,
        "num_train_epochs": train.num_train_epochs,
        "per_device_train_batch_size": train.per_device_train_batch_size or 1,
        "gradient_accumulation_steps": train.gradient_accumulation_steps,
        "learning_rate": train.learning_rate,
        "metric_for_best_model": best_metric(train),
        "greater_is_better": greater_is_better(train),
        "use_cpu": hardware.device.type == "cpu",
        "bf16": hardware.dtype == torch.bfloat16,
        "fp16": hardware.dtype == torch.float16,
        "tf32": (hardware.is_cuda and torch.cuda.get_device_capability()[0] >= 8) or None,
        "dataloader_pin_memory": hardware.is_cuda,
        # MPS keeps memory for every shape of batch that it has seen.
        "torch_empty_cache_steps": 50 if hardware.device.type == "mps" else None,
        "ddp_find_unused_parameters": False,
        "ddp_broadcast_buffers": False,
        # The filter would hide a non-finite loss, and makes the GPU wait at every step.
        "logging_nan_inf_filter": False,
        # W&B is fed by our own callback, which keeps users' sentences out.
        "report_to": [
            name for name in ([others] if isinstance(others, str) else others) if name not in ("wandb", "none")
        ],
    }
    try:
        return _OneDeviceArguments(**defaults | given)
    except ValueError as error:
        raise UserError(f"The train section is not valid: {error}") from None


def greater_is_better(train: TrainConfig) -> bool:
    given = train.trainer_keys.get("greater_is_better")
    return DIRECTIONS.get(best_metric(train)) != -1 if given is None else bool(given)


def best_metric(train: TrainConfig) -> str:
    """The name, less `eval_`, of the logged score that picks the best checkpoint."""
    name = (train.metric_for_best_model or train.metrics[0]).removeprefix("eval_").removeprefix("eval/")
    scored = ["loss", *train.metrics, *(ROUGE_TYPES if "rouge" in train.metrics else ())]
    if name not in scored:
        raise UserError(f"train.metric_for_best_model is {name}, but only these are scored: {', '.join(scored)}.")
    return "rougeL" if name == "rouge" else name
