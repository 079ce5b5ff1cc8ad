"""One evaluation, from checkpoints and pairs to scores, a folder of results and a W&B run."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.evaluation.comparison import compare_checkpoints, find_evaluation_set, save_comparison
from graftmt.scoring.comparison import System
from graftmt.store.files import write_json
from graftmt.store.outputs import output_folder
from graftmt.store.selection import select_checkpoints
from graftmt.tracking.wandb_runs import log_evaluation


def run_evaluation(
    checkpoints: Sequence[str],
    data: Sequence[Sequence[str]],
    config: Config,
    *,
    split: str | None,
    references: Sequence[str],
    all_checkpoints: bool,
    output: Path | None,
    overwrite: bool,
    wandb: bool,
    names: Sequence[str] = (),
    **options: Any,
) -> list[list[System]]:
    """The systems on each of `data`, which is a corpus's files. `options` go to `compare_checkpoints`."""
    if config.data.columns and not data:
        raise UserError("data.columns applies to --data FILE. Give that too, or leave it out.")
    if config.data.encoding and not (data or references):
        raise UserError("data.encoding applies to --data and --ref. Give one of them too, or leave it out.")
    if references and len(data) > 1:
        raise UserError("--ref adds references to one set of pairs. Give one --data with it.")
    if options["raw"] and options["glossary"]:
        raise UserError("--raw hands each line to the model as it is, so it takes no --glossary.")
    selected = select_checkpoints(checkpoints, all_checkpoints)
    sets = [find_evaluation_set(selected, config, files, split, references) for files in data or [()]]
    sets = [replace(pairs, name=name or pairs.name) for pairs, name in zip_longest(sets, names)]
    inputs: list[str | Path] = [*references, *(file for pairs in sets for file in pairs.files)]
    with output_folder(output, "evaluation", overwrite, inputs) if output else nullcontext() as folder:
        compared = [compare_checkpoints(selected, pairs, config, **options) for pairs in sets]
        scores = [system.as_json() for systems in compared for system in systems]
        if folder:
            write_json(folder / "scores.json", scores)
            for number, (pairs, systems) in enumerate(zip(sets, compared, strict=True), 1):
                save_comparison(systems, pairs, folder, f"-{number}" * (number > 1))
    if wandb or config.wandb.model_fields_set:
        named = [row | {"system": f"{row['system']} on {row['data']}"} for row in scores]
        log_evaluation(config.wandb, named if len(sets) > 1 else scores)
    return compared
