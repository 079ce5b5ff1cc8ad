"""One GPU-sized training step, traced with no GPU: its operations, the bytes that they move, and its peak memory.

    python scripts/benchmarks/step.py [--tokens N]

Every weight trains, in bf16, with dropout and label smoothing. The rule that sizes a pass is checked against a step of
two passes, since it counts the gradients that the first leaves.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import synthetic
from measuring import EVERY_WEIGHT, print_table
from tracing import trace_step, with_fused_attention

from graftmt.config import load_config
from graftmt.training.hardware.devices import detect_hardware
from graftmt.training.inputs import prepare_inputs
from graftmt.training.passes import pass_memory
from graftmt.training.planning.plan import plan_run
from graftmt.training.setup import trainer_for
from graftmt.training.state.clock import Clock

PAIRS = 100_000
SETTINGS = EVERY_WEIGHT | {
    "model.bridge": "random",
    "model.dropout": 0.1,
    "train.label_smoothing_factor": 0.1,
    "train.gradient_accumulation_steps": 1,
    "train.joined_share": 0,
    "train.bf16": True,
    "train.use_cpu": True,
}


def measure(settings: dict[str, Any]) -> list[Any]:
    config = load_config("ko2en.yaml", [f"--{key}={value}" for key, value in (SETTINGS | settings).items()])
    hardware = detect_hardware(config.train)
    tokenizers, corpus = prepare_inputs(config)
    with trainer_for(plan_run(config, corpus, tokenizers, hardware), Clock()) as trainer:
        return trace(trainer, hardware)


def trace(trainer: Any, hardware: Any) -> list[Any]:
    start = time.perf_counter()
    batches = [trainer.data_collator(trainer.batches[0, number]) for number in range(len(trainer.batches))]
    loading = (time.perf_counter() - start) / len(batches)
    batch = sorted(batches, key=lambda batch: batch["labels"].shape[1])[len(batches) // 2]

    with with_fused_attention():
        rule = pass_memory(trainer, hardware).peak(batch["input_ids"].numel() + batch["labels"].numel())
    step = trace_step(trainer, [batch])
    trainer.model.zero_grad()
    sizes = [step.bytes_moved, step.peak_bytes, trace_step(trainer, [batch] * 2).peak_bytes, rule]
    return [1000 * loading, step.operations, *(size / 1e9 for size in sizes)]


def main(folder: Path, tokens: int) -> None:
    os.environ["GRAFTMT_CACHE"] = str(folder / "cache")
    settings = {
        "model.encoder": synthetic.save_encoder(folder / "encoder"),
        "data.train": synthetic.save_pairs(folder / "pairs.csv", synthetic.make_pairs(PAIRS)),
        "train.tokens_per_update": tokens,
    }
    rows = [
        [f"{count:,}", *measure(settings | {"model.decoder": synthetic.save_decoder(folder / str(count), count)})]
        for count in (synthetic.TARGET_ROWS, synthetic.SOURCE_ROWS)
    ]
    print_table(["Output rows", "Loading, ms", "Operations", "GB moved", "Peak GB", "In two passes", "The rule"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=21_824, help="in the step, padding included")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().tokens)
