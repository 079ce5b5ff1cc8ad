"""Training and decoding against stock transformers, on whatever device is found, with no network.

    python scripts/benchmarks/device.py [--only NAME ...] [--section.key=value ...]

The models have random weights in the shapes of ko2en.yaml, and the text is random words, so only speeds mean anything.
graftmt starts the default run for each corpus, and stock runs at each of its batch sizes. Each is stopped once enough
steps are timed. Every part has a process of its own and prints a line of JSON, and on a GPU all share eight minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import synthetic
import torch
from stock_translate import StockTranslator
from timed_steps import TimedSteps

from graftmt import Translator, train
from graftmt.cli.tuning.memory import memory_tuned
from graftmt.config import load_config
from graftmt.config.loading import read_yaml, split_overrides
from graftmt.decoding.settings import apply_generation_settings
from graftmt.errors import UserError
from graftmt.model.assembly import build_model
from graftmt.model.checkpoints import save_checkpoint
from graftmt.tokenization.loading import load_tokenizers

RECIPE = "ko2en.yaml"
ON_GPU = torch.cuda.is_available()
# A CPU gets a small version, which shows only that the script works.
CORPORA = {"small": 100_000, "large": 1_600_000} if ON_GPU else {"small": 1000, "large": 16_000}
# Stock sorts each 50 batches by length, so only whole fifties are a fair sample.
TIMED_STEPS = (50, 200) if ON_GPU else (1, 3)
STOCK_BATCHES = (256, 512) if ON_GPU else (32,)
STOCK_DECODING_BATCHES = (64, 256) if ON_GPU else (16,)
SENTENCES = 2000 if ON_GPU else 16
SECONDS = 465 if ON_GPU else 3600
# Random weights do not write an end token, so every translation on both sides has this length.
OUTPUT_TOKENS = 20
# Compiling is the least predictable, so it comes last.
PARTS = ("stock", "small", "large", "decoding", "compiled")


def make_inputs(folder: Path) -> None:
    synthetic.save_encoder(folder / "encoder")
    synthetic.save_decoder(folder / "decoder")
    pairs = synthetic.make_pairs(max(CORPORA.values()))
    for name, count in CORPORA.items():
        synthetic.save_pairs(folder / f"{name}.csv", pairs[:count])
    (folder / "sources.txt").write_text("\n".join(pairs["ko"][:SENTENCES].to_pylist()), encoding="utf-8")


def flags_for(folder: Path, corpus: str, overrides: list[str]) -> list[str]:
    settings = {
        "model.encoder": folder / "encoder",
        "model.decoder": folder / "decoder",
        "data.train": folder / f"{corpus}.csv",
        "data.validation_pairs": 0,
        "train.output_dir": folder / "run",
        "generate.max_new_tokens": OUTPUT_TOKENS,
        "wandb.mode": "disabled",
    }
    return [*(f"--{key}={value}" for key, value in settings.items()), *overrides]


def time_training(folder: Path, corpus: str, overrides: list[str]) -> dict[str, Any]:
    timed = TimedSteps(*TIMED_STEPS, lambda step, batches: batches.totals(*divmod(step, batches.updates_per_epoch))[0])
    with memory_tuned():
        flags = flags_for(folder, corpus, overrides)
        figures = timed.measure(partial(train, RECIPE, flags, overwrite=True, callbacks=[timed]))
    resolved = read_yaml(folder / "run/config.yaml")
    # Less is trained in a shorter run, and that is a part of the ratio.
    settings = {key: value for key, value in resolved["model"].items() if key.endswith(("_layers", "_embeddings"))}
    settings |= {key: resolved["train"][key] for key in ("restricted_softmax", "tokens_per_update", "max_batch_tokens")}
    return {"pairs": CORPORA[corpus], **figures, "settings": settings}


def time_decoding(folder: Path, overrides: list[str]) -> dict[str, Any]:
    config = load_config(RECIPE, flags_for(folder, "small", overrides))
    sources = (folder / "sources.txt").read_text("utf-8").splitlines()
    tokenizers = load_tokenizers(config)
    model = build_model(config, tokenizers).model
    apply_generation_settings(model, tokenizers, config.generate)
    save_checkpoint(model, tokenizers, checkpoint := folder / "random")
    device = "cuda" if ON_GPU else "cpu"

    def speed(translator: Any) -> float:
        translator.translate(sources[:2])
        start = time.perf_counter()
        translator.translate(sources)
        return len(sources) / (time.perf_counter() - start)

    stock = max(speed(StockTranslator(checkpoint, device, size)) for size in STOCK_DECODING_BATCHES)
    ratios: dict[str, Any] = {}
    for engine in ("transformers", "ctranslate2"):
        for quantization in (None, "float16") if ON_GPU else (None,):
            name = f"{engine} in {quantization or 'float32'}"
            try:
                translator = Translator.load(checkpoint, device=device, engine=engine, quantization=quantization)
                ratios[name] = speed(translator) / stock
            except UserError as error:
                ratios[name] = str(error)
    return {"stock_sentences_per_second": stock, "times_stock": ratios}


def run_part(part: str, folder: Path, overrides: list[str]) -> dict[str, Any]:
    if part == "decoding":
        return time_decoding(folder, overrides)
    if part == "compiled":
        return time_training(folder, "large", ["--train.torch_compile=true", *overrides])
    return time_training(folder, part, overrides)


def run_all(parts: list[str], folder: Path, overrides: list[str]) -> None:
    deadline = time.monotonic() + SECONDS
    # Stock would otherwise spread over every GPU.
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if ON_GPU else ""
    variables = {"CUDA_VISIBLE_DEVICES": first_gpu, "USE_HUB_KERNELS": "0", "HF_HUB_OFFLINE": "1"}
    environment = os.environ | variables | {"GRAFTMT_CACHE": str(folder / "cache")}

    def measured(name: str, *command: Any) -> dict[str, Any]:
        start = time.monotonic()
        try:
            words = [sys.executable, *map(str, command)]
            output = subprocess.check_output(words, env=environment, timeout=max(deadline - start, 0))
            figures = json.loads(output.splitlines()[-1])
        except subprocess.SubprocessError as error:
            figures = {"failed": type(error).__name__}
        if stock and "pairs" in figures:
            figures["times_stock"] = figures["pairs_per_second"] / stock
        print(json.dumps({"part": name, "seconds": round(time.monotonic() - start), **figures}), flush=True)
        return figures

    name = torch.cuda.get_device_name() if ON_GPU else f"CPU, {torch.get_num_threads()} threads"
    print(json.dumps({"device": name, "torch": torch.__version__}), flush=True)
    make_inputs(folder)
    stock = 0.0
    # Stock's speed does not depend on the size of the corpus.
    for size in STOCK_BATCHES if "stock" in parts else ():
        files = [f"--train={folder / 'small.csv'}", *(f"--{half}={folder / half}" for half in ("encoder", "decoder"))]
        command = [Path(__file__).with_name("stock.py"), *files, f"--batch-size={size}", "--timed-steps", *TIMED_STEPS]
        stock = max(stock, measured(f"stock, batch {size}", *command).get("pairs_per_second", 0))
    for part in parts:
        if part != "stock":
            measured(part, __file__, f"--in={folder}", f"--only={part}", *overrides)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--in", dest="folder", type=Path, help=argparse.SUPPRESS)
    flags, settings = split_overrides(sys.argv[1:])
    options = parser.parse_args(flags)
    if options.folder:
        print(json.dumps(run_part(options.only[0], options.folder, settings)))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            run_all(options.only, Path(scratch), settings)
