"""Whether a 7B decoder with LoRA fits a card, traced with no GPU on tensors that hold no data.

    python scripts/benchmarks/large_decoder.py [--gigabytes 40] [--tokens N]

The decoder has the shapes of Qwen2.5-7B. The memory rule divides a step into passes, and the heaviest is then traced.
"""

import argparse
import math
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import synthetic
import torch
from measuring import print_table
from torch._subclasses import FakeTensorMode
from tracing import trace_step, with_fused_attention
from transformers import Qwen2Config

from graftmt.config import load_config
from graftmt.families.modeling_graftmt import DECODERS
from graftmt.training.fast.transfer import with_prepared_masks
from graftmt.training.hardware.devices import detect_hardware
from graftmt.training.inputs import prepare_inputs
from graftmt.training.passes import pass_memory, passes_needed
from graftmt.training.planning.plan import plan_run
from graftmt.training.setup import trainer_for
from graftmt.training.state.clock import Clock

SHAPES = {"hidden_size": 3584, "intermediate_size": 18_944, "num_hidden_layers": 28, "vocab_size": 152_064}
HEADS = {"num_attention_heads": 28, "num_key_value_heads": 4}
# The dearest case: adapters in every layer, and every row in the softmax.
SETTINGS = {"model.lora": 16, "model.frozen_decoder_layers": 0, "train.restricted_softmax": False}
SETTINGS |= {"model.bridge": "random", "train.bf16": True, "train.use_cpu": True, "train.joined_share": 0}
SETTINGS |= {"train.gradient_accumulation_steps": 1}
FAKE = FakeTensorMode(allow_non_fake_inputs=True)


def without_data(_: Path, config: Any, dtype: torch.dtype, **__: Any) -> tuple[Any, dict]:
    """In place of reading 15 GB of weights."""
    with FAKE:
        decoder = DECODERS["qwen2"]._from_config(config, dtype=dtype)
    # It is on the CPU already, and `to` would try to swap each fake weight for itself.
    decoder._apply = lambda *_: decoder
    return decoder, {"missing_keys": [name for name, _ in decoder.named_parameters() if "cross_attn" in name]}


def main(folder: Path, gigabytes: float, tokens: int) -> None:
    os.environ["GRAFTMT_CACHE"] = str(folder / "cache")
    decoder = synthetic.save_decoder(folder / "decoder")
    Qwen2Config(**SHAPES, **HEADS, dtype="bfloat16", eos_token_id=0).save_pretrained(decoder)
    settings = SETTINGS | {
        "model.encoder": synthetic.save_encoder(folder / "encoder"),
        "model.decoder": decoder,
        "data.train": synthetic.save_pairs(folder / "pairs.csv", synthetic.make_pairs(20_000)),
        "train.tokens_per_update": tokens,
    }
    config = load_config("ko2en-llm.yaml", settings)
    hardware = detect_hardware(config.train)
    tokenizers, corpus = prepare_inputs(config)
    plan = plan_run(config, corpus, tokenizers, hardware)
    with patch.object(DECODERS["qwen2"], "from_pretrained", without_data), trainer_for(plan, Clock()) as trainer:
        collate = trainer.data_collator
        with (
            with_fused_attention(),
            patch.object(trainer, "data_collator", lambda rows: with_prepared_masks(collate(rows))),
        ):
            memory = pass_memory(trainer, hardware)
        passes = passes_needed(memory, gigabytes, tokens, processes=1)
        examples = trainer.batches.heaviest_step()
        batch = collate(examples[: math.ceil(len(examples) / passes)])
        padded = batch["input_ids"].numel() + batch["labels"].numel()
        trained = sum(weight.numel() for weight in trainer.model.parameters() if weight.requires_grad)
        peak = trace_step(trainer, [batch] * min(passes, 2), FAKE).peak_bytes
    sizes = (size / 2**30 for size in (memory.fixed, memory.peak(padded), peak))
    headings = ["Trained, millions", "Passes", "Tokens a pass", "Fixed GB", "The rule", "Traced peak"]
    print_table(headings, [[trained / 1e6, passes, padded, *sizes]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=40)
    parser.add_argument("--tokens", type=int, default=12_000, help="in the step, padding included")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.gigabytes, options.tokens)
