"""`Seq2SeqTrainer`, extended through its public methods."""

import io
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel, PrinterCallback, Seq2SeqTrainingArguments, TrainerControl

from graftmt.dataset.batching import Batches, BatchLoader
from graftmt.dataset.collator import Collator
from graftmt.model.partial import save_partial
from graftmt.model.shards import save_in_shards
from graftmt.progress import activity
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.callbacks.stopwatch import Stopwatch
from graftmt.training.fast.head import TrainingHead
from graftmt.training.fast.precision import CastWeights
from graftmt.training.fast.transfer import Batch, send_ahead
from graftmt.training.state.clock import Clock
from graftmt.training.state.schedule import Schedule
from graftmt.training.validation import Validator

# Under WANDB_MODE=offline this import prints a notice, and stdout is for results.
with redirect_stdout(io.StringIO()):
    from transformers import Seq2SeqTrainer
    from transformers.trainer import DEFAULT_PROGRESS_CALLBACK


class GraftTrainer(Seq2SeqTrainer):
    loss_is_scaled_for_ga = True
    control: TrainerControl

    def __init__(
        self,
        model: PreTrainedModel,
        args: Seq2SeqTrainingArguments,
        *,
        tokenizers: Tokenizers,
        batches: Batches,
        validator: Validator,
        learning_rates: dict[str, float],
        clock: Clock,
    ) -> None:
        """`model` is `sped_up`, and `learning_rates` names the parameters with a rate of their own."""
        self.head: TrainingHead = model.get_output_embeddings()
        self.tokenizers, self.batches, self.validator = tokenizers, batches, validator
        self.learning_rates, self._has_adapters = learning_rates, hasattr(model, "peft_config")
        self.on_samples: Callable[[int, list[dict[str, str]]], None] = lambda step, samples: None
        self.stopwatch = Stopwatch(batches, clock)
        self.schedule: Schedule | None = None
        # No `processing_class`: the Trainer would copy its special ids over the model's.
        super().__init__(
            model=model,
            args=args,
            data_collator=Collator(tokenizers, few_shapes=args.device.type == "mps"),
            train_dataset=batches,
            eval_dataset=validator,
            callbacks=[self.stopwatch],
        )
        # Makes the Trainer count the target tokens of each step, over all its batches and processes.
        self.model_accepts_loss_kwargs = True
        # A run shows its own progress, and stdout is for results.
        self.remove_callback(DEFAULT_PROGRESS_CALLBACK)
        self.remove_callback(PrinterCallback)

    def get_train_dataloader(self) -> BatchLoader:
        return BatchLoader(self.batches, self.data_collator, self.args)

    def get_resumed_dataloader(self, dataloader: BatchLoader, num_batches: int) -> BatchLoader:
        return BatchLoader(self.batches, self.data_collator, self.args, first=num_batches)

    def get_batch_samples(self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device) -> Any:
        if device.type == "cuda":
            epoch_iterator = (send_ahead(batch, self.model, device) for batch in epoch_iterator)
        return super().get_batch_samples(epoch_iterator, num_batches, device)

    def create_optimizer(self, model: PreTrainedModel | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            model = model or self.model
            # Decay would shrink the rows of an embedding table that are frozen, or that no batch holds.
            embeddings = (module for module in model.modules() if isinstance(module, torch.nn.Embedding))
            tables = {table for module in embeddings for table in module.parameters()}
            decayed = {
                name for name in self.get_decay_parameter_names(model) if model.get_parameter(name) not in tables
            }
            groups: dict[tuple[float, float], list[torch.Tensor]] = {}
            for name, parameter in model.named_parameters():
                if parameter.requires_grad:
                    rate = self.learning_rates.get(name, self.args.learning_rate)
                    groups.setdefault((rate, self.args.weight_decay * (name in decayed)), []).append(parameter)
            # The Trainer logs the first group's rate.
            order = sorted(groups, key=lambda key: key[0] != self.args.learning_rate)
            optimizer, options = self.get_optimizer_cls_and_kwargs(self.args, model)
            options["params"] = [{"params": groups[key], "lr": key[0], "weight_decay": key[1]} for key in order]
            self.optimizer_cls_and_kwargs = (optimizer, options)
        return super().create_optimizer(model)

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> Any:
        if not self.schedule:
            return super().create_scheduler(num_training_steps, optimizer)
        scheduler = super().create_scheduler(self.schedule.steps_at(0), optimizer)
        self.schedule.stretch(scheduler)
        return scheduler

    def training_step(self, model: PreTrainedModel, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Any:
        # On a CPU, the fused attention kernel's backward pass is ten times slower in bf16 than the plain one's.
        slow_kernel = self.args.device.type == "cpu" and self.args.bf16
        with self._frozen_weights.swapped_in(), sdpa_kernel(SDPBackend.MATH) if slow_kernel else nullcontext():
            return super().training_step(model, inputs, num_items_in_batch)

    def compute_loss(
        self,
        model: PreTrainedModel,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """This batch's part of the step's mean loss for each target token."""
        with self.head.scoring(self.model, inputs["positions"], inputs["labels"], self.args.label_smoothing_factor):
            outputs = model(**{key: inputs[key] for key in inputs.keys() - {"labels", "positions"}}, use_cache=False)
        # Processes average their gradients, and this makes that a sum.
        loss = outputs.logits * self.args.world_size / num_items_in_batch
        return (loss, outputs) if return_outputs else loss

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        # A sharded model needs every process in every forward pass, so there all of them translate the same rows.
        share = () if self.is_fsdp_enabled else (self.args.process_index, self.args.world_size)
        model.eval()
        # Within one block, autocast casts each weight that trains only once.
        with activity("Evaluating"), self._frozen_weights.swapped_in(), self.accelerator.autocast():
            validated = self.validator.score_model(model, *share)
        self.stopwatch.clock.lap("evaluation")
        metrics = validated.scores
        self.log(metrics)
        self.on_samples(self.state.global_step, validated.samples)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        folder = Path(output_dir or self.args.output_dir)
        if self.is_fsdp_enabled:
            super().save_model(output_dir, _internal_call)
        elif self.args.should_save:
            save = save_partial if self._has_adapters else save_in_shards
            save(self.accelerator.unwrap_model(self.model, keep_torch_compile=False), folder)
        if self.args.should_save:
            self.tokenizers.save(folder)

    def _load_from_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        # No public hook skips this, and `trainer_for` has loaded the weights.
        if self.is_fsdp_enabled:
            super()._load_from_checkpoint(*args, **kwargs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        # The closing log counts batches as samples, and evaluation as training.
        if "train_runtime" not in logs:
            logs.update(self.stopwatch.readings(with_rates="loss" in logs))
            super().log(logs, start_time)

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        # The stock estimate walks every parameter at every step, and is wrong with frozen weights.
        return 0

    @cached_property
    def _frozen_weights(self) -> CastWeights:
        # FSDP casts weights as it gathers them.
        return CastWeights(self.model, torch.bfloat16 if self.args.bf16 and not self.is_fsdp_enabled else torch.float32)
