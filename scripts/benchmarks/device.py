"""Training and decoding against stock transformers, on whatever device is found, with no network.

    python scripts/benchmarks/device.py [--pairs N] [--section.key=value ...]

The models have random weights in the shapes of ko2en.yaml, and the text is random words, so only speeds mean anything.
Each side trains for one epoch with the same number of pairs in a step. Prints one JSON object.
"""

import argparse
import csv
import json
import os
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoModelForSeq2SeqLM,
    BertConfig,
    BertModel,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

from graftmt import Translator
from graftmt.config import Config, load_config
from graftmt.config.loading import read_yaml, split_overrides
from graftmt.decoding.settings import apply_generation_settings
from graftmt.model.assembly import build_model
from graftmt.model.checkpoints import save_checkpoint
from graftmt.tokenization.loading import load_tokenizers
from graftmt.training.run import train

# paraphrase-multilingual-MiniLM-L12-v2 and distilgpt2.
ENCODER = BertConfig(
    vocab_size=250_037, hidden_size=384, num_hidden_layers=12, num_attention_heads=12, intermediate_size=1536
)
DECODER = GPT2Config(n_layer=6, bos_token_id=0, eos_token_id=0)
MEDIAN_WORDS = 16
# Random weights do not write an end token, so every translation on both sides has this length.
OUTPUT_TOKENS = 20
STOCK_DECODING_BATCH = 32


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=200_000 if gpu else 1000, help="the size of the corpus")
    parser.add_argument("--sentences", type=int, default=2000 if gpu else 64, help="how many to translate")
    flags, overrides = split_overrides(sys.argv[1:])
    return parser.parse_args(flags), overrides


def spell(letters: str, length: int, count: int) -> list[str]:
    return ["".join(word) for word in islice(product(letters, repeat=length), count)]


def save_half(folder: Path, model: Any, words: list[str], **controls: str) -> None:
    vocabulary = {token: id_ for id_, token in enumerate(dict.fromkeys([*controls.values(), *words]))}
    backend = Tokenizer(models.WordLevel(vocabulary, controls["unk_token"]))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if "cls_token" in controls:
        backend.post_processor = processors.BertProcessing(*((word, vocabulary[word]) for word in ("</s>", "<s>")))
    PreTrainedTokenizerFast(tokenizer_object=backend, **controls).save_pretrained(folder)
    model.save_pretrained(folder)


def make_inputs(folder: Path, pairs: int) -> list[str]:
    """Writes both halves and a word-for-word corpus whose words follow Zipf's law. Returns its sources."""
    english = spell(string.ascii_lowercase, 4, DECODER.vocab_size - 2)
    korean = spell("".join(map(chr, range(ord("가"), ord("가") + 500))), 2, ENCODER.vocab_size - len(english) - 4)
    controls = {"pad_token": "<pad>", "unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>"}
    save_half(folder / "encoder", BertModel(ENCODER), english + korean, **controls)
    controls = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<unk>"}
    save_half(folder / "decoder", GPT2LMHeadModel(DECODER), english, **controls)

    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(MEDIAN_WORDS), 0.5, pairs).clip(3, 100).astype(int)
    odds = 1 / np.arange(1, len(english) + 1)
    sentences = np.split(random.choice(len(english), lengths.sum(), p=odds / odds.sum()), np.cumsum(lengths)[:-1])
    # Real sides differ in length, which costs padding.
    sources = [" ".join(korean[word] for word in words[random.integers(len(words) // 3) :]) for words in sentences]
    targets = [" ".join(english[word] for word in words) for words in sentences]
    with (folder / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("ko", "en"), *zip(sources, targets, strict=True)])
    return sources


def compare_training(folder: Path, config: Config) -> dict[str, Any]:
    ours = train(config)
    assert ours
    torch.cuda.empty_cache()
    resolved = read_yaml(folder / "run/config.yaml")
    batch = round(ours["data"]["train"] * ours["epochs"] / ours["steps"])
    options = {"train": folder / "pairs.csv", "encoder": folder / "encoder", "decoder": folder / "decoder"}
    command = [sys.executable, str(Path(__file__).with_name("stock.py")), f"--batch-size={batch}"]
    # Stock would otherwise spread over every GPU.
    first_gpu = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    output = subprocess.check_output(
        [*command, *(f"--{key}={value}" for key, value in options.items())],
        env=os.environ | first_gpu | {"USE_HUB_KERNELS": "0"},
    )
    stock = json.loads(output.splitlines()[-1])
    return {
        "pairs_per_step": batch,
        "pairs_per_second": ours["pairs_per_second"],
        "stock_pairs_per_second": stock["pairs_per_second"],
        "ratio": ours["pairs_per_second"] / stock["pairs_per_second"],
        "stock_bf16": stock["bf16"],
        # Less is trained on a small corpus than on a large one, and that is part of the ratio.
        "settings": {key: value for key, value in resolved["model"].items() if key.endswith(("_layers", "_embeddings"))}
        | {key: resolved["train"][key] for key in ("restricted_softmax", "tokens_per_update", "max_batch_tokens")},
    }


def compare_decoding(folder: Path, config: Config, sources: list[str]) -> dict[str, Any]:
    tokenizers = load_tokenizers(config)
    model = build_model(config, tokenizers).model
    apply_generation_settings(model, tokenizers, config.generate)
    save_checkpoint(model, tokenizers, checkpoint := folder / "random")
    translator = Translator.load(checkpoint)
    stock_model = AutoModelForSeq2SeqLM.from_pretrained(checkpoint, use_kernels=False)
    stock_model.to("cuda" if torch.cuda.is_available() else "cpu")

    def stock_translate(sentences: list[str]) -> list[str]:
        sentences, outputs = sorted(sentences, key=len), []
        for start in range(0, len(sentences), STOCK_DECODING_BATCH):
            texts = sentences[start : start + STOCK_DECODING_BATCH]
            batch = tokenizers.source(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
            ids = stock_model.generate(**batch.to(stock_model.device))
            outputs += tokenizers.target.batch_decode(ids, skip_special_tokens=True)
        return outputs

    ours, stock = (words_per_second(translate, sources) for translate in (translator.translate, stock_translate))
    engine = f"{translator.engine.name} on {translator.engine.device}"
    return {"engine": engine, "tokens_per_second": ours, "stock_tokens_per_second": stock, "ratio": ours / stock}


def words_per_second(translate: Callable[[list[str]], list[str]], sources: list[str]) -> float:
    translate(sources[:2])
    start = time.perf_counter()
    words = sum(len(output.split()) for output in translate(sources))
    return words / (time.perf_counter() - start)


def run(options: argparse.Namespace, overrides: list[str], folder: Path) -> dict[str, Any]:
    os.environ["GRAFTMT_CACHE"] = str(folder / "cache")
    torch.manual_seed(0)
    sources = make_inputs(folder, options.pairs)
    settings = {
        "model.encoder": folder / "encoder",
        "model.decoder": folder / "decoder",
        "data.train": folder / "pairs.csv",
        "data.validation_pairs": 0,
        "train.output_dir": folder / "run",
        "train.num_train_epochs": 1,
        "generate.max_new_tokens": OUTPUT_TOKENS,
        "wandb.mode": "disabled",
    }
    config = load_config("ko2en.yaml", [*(f"--{key}={value}" for key, value in settings.items()), *overrides])
    return {
        "device": torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else f"CPU, {torch.get_num_threads()} threads",
        "pairs": options.pairs,
        "training": compare_training(folder, config),
        "decoding": compare_decoding(folder, config, sources[: options.sentences]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(run(*parse_arguments(), Path(scratch)), indent=2))
