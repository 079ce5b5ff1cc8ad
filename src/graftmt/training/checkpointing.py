"""When checkpoints are saved, and when training stops early."""

from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.model.checkpoints import mark_whole


class Checkpointing(TrainerCallback):
    def __init__(self, patience: int | None) -> None:
        self._patience = patience

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        scores = [log[key] for log in state.log_history if (key := f"eval_{args.metric_for_best_model}") in log]
        since_best = len(scores) - 1 - scores.index((max if args.greater_is_better else min)(scores))
        if self._patience and since_best >= self._patience:
            control.should_training_stop = True
        if since_best == 0 or control.should_training_stop:
            control.should_save = True

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if args.should_save:
            mark_whole(Path(args.output_dir) / f"checkpoint-{state.global_step}")
