"""One evaluation, from checkpoints and pairs to scores, a folder of results and a W&B run."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.evaluation.comparison import compare_checkpoints, find_evaluation_set, save_comparison
from graftmt.scoring.comparison import System
from graftmt.store.outputs import output_folder
from graftmt.store.selection import select_checkpoints
from graftmt.tracking.wandb_runs import log_evaluation


def run_evaluation(
    checkpoints: Sequence[str],
    data: Sequence[str],
    config: Config,
    *,
    split: str | None,
    references: Sequence[str],
    all_checkpoints: bool,
    output: Path | None,
    overwrite: bool,
    wandb: bool,
    **options: Any,
) -> list[System]:
    """`options` go to `compare_checkpoints`."""
    if config.data.columns and not data:
        raise UserError("data.columns applies to --data FILE. Give that too, or leave it out.")
    if config.data.encoding and not (data or references):
        raise UserError("data.encoding applies to --data and --ref. Give one of them too, or leave it out.")
    selected = select_checkpoints(checkpoints, all_checkpoints)
    pairs = find_evaluation_set(selected, config, data, split, references)
    results = output_folder(output, "evaluation", overwrite, [*pairs.files, *references]) if output else nullcontext()
    with results as folder:
        systems = compare_checkpoints(selected, pairs, config, **options)
        if folder:
            save_comparison(systems, pairs, folder)
    if wandb or config.wandb.model_fields_set:
        log_evaluation(config.wandb, [system.as_json() for system in systems])
    return systems
