"""Pretrained T5-small through graftmt against stock transformers, and again after fine-tuning.

    python scripts/benchmarks/t5.py --train multi30k/train --test multi30k/test2016

Both are prefixes of line-aligned `.en` and `.de` files. Prints one JSON object.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from graftmt import Translator, train
from graftmt.config import Config, load_config
from graftmt.corpus.text import normalize, read_lines
from graftmt.scoring.metrics import score_corpus

RECIPE = "wmt17-t5.yaml"
PREFIX = "translate English to German: "
BATCH_SIZE = 32


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--test", required=True)
    parser.add_argument("--train-pairs", type=int, default=2000)
    parser.add_argument("--test-pairs", type=int, default=None, help="by default, all")
    parser.add_argument("--engine", default="auto")
    return parser.parse_args()


def stock_translate(config: Config, sentences: list[str]) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(config.model.checkpoint)
    model = AutoModelForSeq2SeqLM.from_pretrained(config.model.checkpoint)
    settings = {
        "early_stopping": True,
        "max_new_tokens": config.data.max_target_tokens,
        "num_beams": config.generate.num_beams,
        "length_penalty": config.generate.length_penalty,
    }
    by_length, translations = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence)), {}
    for start in range(0, len(by_length), BATCH_SIZE):
        batch = by_length[start : start + BATCH_SIZE]
        inputs = tokenizer([PREFIX + sentence for sentence in batch], padding=True, return_tensors="pt")
        texts = tokenizer.batch_decode(model.generate(**inputs, **settings), skip_special_tokens=True)
        translations.update(zip(batch, map(normalize, texts), strict=True))
    return [translations[sentence] for sentence in sentences]


def run(options: argparse.Namespace, folder: str) -> dict[str, Any]:
    sources, references = (
        list(read_lines(Path(f"{options.test}.{lang}")))[: options.test_pairs] for lang in ("en", "de")
    )
    settings = {
        "data.source_lang": "en",
        "data.target_lang": "de",
        "data.train": options.train,
        "data.max_train_pairs": options.train_pairs,
        "data.validation_pairs": 32,
        "train.num_train_epochs": 1,
        "train.output_dir": folder,
        "wandb.mode": "disabled",
    }
    config = load_config(RECIPE, settings)

    def ours(checkpoint: str | None, sentences: list[str]) -> list[str]:
        return Translator.load(checkpoint, config, engine=options.engine).translate(sentences)

    def measure(translate: Callable[[list[str]], list[str]]) -> tuple[list[str], dict[str, Any]]:
        start = time.perf_counter()
        translations = translate(sources)
        seconds = time.perf_counter() - start
        return translations, {"seconds_with_loading": seconds, **score_corpus(translations, [references], "de")}

    stock_lines, stock = measure(partial(stock_translate, config))
    pretrained_lines, pretrained = measure(partial(ours, config.model.checkpoint))
    results = train(RECIPE, settings)
    _, tuned = measure(partial(ours, folder))
    return {
        "sentences": len(sources),
        "identical_to_stock": sum(one == other for one, other in zip(stock_lines, pretrained_lines, strict=True)),
        "bleu_gain": tuned["bleu"] - pretrained["bleu"],
        "stock": stock,
        "pretrained": pretrained,
        "fine_tuned": tuned | {"train_pairs": results.data["train"], "train_seconds": results.train_seconds},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        report = run(parse_arguments(), scratch)
    print(json.dumps(report, indent=2))
