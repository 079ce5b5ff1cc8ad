"""Four comparisons: morpheme-aware and plain tokenizers, Python and fast ones, rows and batches, and ways to pad.

    python scripts/benchmarks/tokenizers_compared.py --train train.csv --held-out dev.csv news.ko

Prints one JSON object. The corpora are Korean-English; a held-out file may also be plain Korean text.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, BertTokenizer, EncoderDecoderModel
from transformers.models.bert.tokenization_bert_legacy import BertTokenizerLegacy

from graftmt.config import load_config
from graftmt.config.tokenizer import TokenizerJob
from graftmt.corpus.reader import read_pairs
from graftmt.corpus.text import normalize, read_lines
from graftmt.tokenization.loading import load_tokenizers
from graftmt.tokenization.reading import read_side
from graftmt.tokenization.training.job import train_tokenizer
from graftmt.tokenization.training.morphemes import BOUNDARY, mark_morphemes
from graftmt.tokenization.training.quality import measure_quality

LANGUAGES = {"source_lang": "ko", "target_lang": "en"}
BATCH_PAIRS = 16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", required=True)
    parser.add_argument("--held-out", nargs="+", required=True)
    parser.add_argument("--vocab-size", type=int, default=4000)
    parser.add_argument("--encoder", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    parser.add_argument("--decoder", default="distilbert/distilgpt2")
    parser.add_argument("--padding-pairs", type=int, default=64, help="pairs that each way of padding trains on")
    return parser.parse_args()


def compare_speeds(count: int, ways: dict[str, Callable[[], Any]], repeats: int = 3) -> dict[str, Any]:
    """Items a second at the best of `repeats`, and the ratio to the first way."""
    speeds = dict.fromkeys(ways, 0.0)
    for _ in range(repeats):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            speeds[name] = max(speeds[name], count / (time.perf_counter() - start))
    first = next(iter(speeds.values()))
    return {name: {"per_second": round(speed, 1), "ratio": round(speed / first, 2)} for name, speed in speeds.items()}


def cuts_at_morphemes(tokenizer: Any, lines: Sequence[str]) -> dict[str, float]:
    """Of the cuts inside words: the share that are mecab's, and the share of mecab's that are made."""
    shared = made = wanted = 0
    for line, offsets in zip(lines, tokenizer(lines, return_offsets_mapping=True)["offset_mapping"], strict=True):
        cuts = {end for _, end in offsets if 0 < end < len(line) and line[end - 1 : end + 1].isalpha()}
        ends = accumulate(map(len, mark_morphemes(line).split(BOUNDARY)[:-1]))
        boundaries = {end for end in ends if line[end - 1 : end + 1].isalpha()}
        shared, made, wanted = shared + len(cuts & boundaries), made + len(cuts), wanted + len(boundaries)
    return {"boundary_precision": round(shared / made, 3), "boundary_recall": round(shared / wanted, 3)}


def morphemes_or_plain(options: argparse.Namespace, held_out: dict[str, list[str]], folder: Path) -> dict[str, Any]:
    results = {}
    for model in ("wordpiece", "byte_bpe", "char_bpe", "unigram"):
        for kind in ("plain", "morphemes"):
            output = str(folder / f"{model}-{kind}")
            settings = {"model": model, "morphemes": kind == "morphemes", "vocab_size": options.vocab_size}
            job = {
                "tokenizer": settings | {"side": "source", "output_dir": output},
                "data": LANGUAGES | {"train": options.train},
            }
            start = time.perf_counter()
            train_tokenizer(TokenizerJob.model_validate(job))
            seconds, tokenizer = time.perf_counter() - start, AutoTokenizer.from_pretrained(output)
            result: dict[str, Any] = {"seconds": round(seconds, 2), "vocab_size": len(tokenizer)}
            for name, lines in held_out.items():
                quality = measure_quality(read_side(output, "tokenizer"), lines)
                rates = {key: round(value, 4) for key, value in quality.items() if isinstance(value, float)}
                result[name] = rates | cuts_at_morphemes(tokenizer, lines)
            results[f"{model}, {kind}"] = result
    return results


def python_or_fast(lines: list[str], wordpiece: Path) -> dict[str, Any]:
    """BERT's is the one tokenizer that transformers ships in both forms under one algorithm."""
    vocabulary = AutoTokenizer.from_pretrained(wordpiece).get_vocab()
    (wordpiece / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)), encoding="utf-8")
    python = BertTokenizerLegacy(str(wordpiece / "vocab.txt"), do_lower_case=False)
    fast = BertTokenizer(vocab=vocabulary, do_lower_case=False)
    speeds = compare_speeds(len(lines), {"python": lambda: python(lines), "fast": lambda: fast(lines)})
    return speeds | {"same_ids": python(lines)["input_ids"] == fast(lines)["input_ids"]}


def rows_or_batches(tokenizers: Any, sources: list[str], targets: list[str]) -> dict[str, Any]:
    source, target = tokenizers.source, tokenizers.target
    return compare_speeds(
        len(sources),
        {
            "row by row": lambda: [(source(one), target(other)) for one, other in zip(sources, targets, strict=True)],
            "batched": lambda: (source(sources), target(targets)),
            "batched, ids only": lambda: (tokenizers.encode_sources(sources), tokenizers.encode_targets(targets)),
        },
    )


def fixed_or_dynamic(options: argparse.Namespace, tokenizers: Any, sources: list[str], targets: list[str]) -> dict:
    """Forward and backward passes of the stock model. The fixed lengths are the least that fit the corpus."""
    pairs = list(zip(tokenizers.encode_sources(sources), tokenizers.encode_targets(targets), strict=True))
    longest = [max(map(len, side)) for side in zip(*pairs, strict=True)]
    sample = random.Random(0).sample(pairs, options.padding_pairs)
    model = EncoderDecoderModel.from_encoder_decoder_pretrained(options.encoder, options.decoder).train()
    model.config.update({"decoder_start_token_id": tokenizers.start_id, "pad_token_id": tokenizers.pad_id})

    def padded(rows: Sequence[list[int]], width: int, value: int) -> torch.Tensor:
        return torch.tensor([row + [value] * (max(width, *map(len, rows)) - len(row)) for row in rows])

    def passes(rows: list[tuple[list[int], list[int]]], source_width: int = 0, target_width: int = 0) -> None:
        for start in range(0, len(rows), BATCH_PAIRS):
            source_ids, labels = zip(*rows[start : start + BATCH_PAIRS], strict=True)
            inputs = padded(source_ids, source_width, tokenizers.source_pad_id)
            mask = inputs != tokenizers.source_pad_id
            model(input_ids=inputs, attention_mask=mask, labels=padded(labels, target_width, -100)).loss.backward()

    passes(sample[:BATCH_PAIRS])
    ways = {
        "fixed": lambda: passes(sample, *longest),
        "dynamic": lambda: passes(sample),
        "dynamic, sorted by length": lambda: passes(sorted(sample, key=lambda pair: len(pair[0]) + len(pair[1]))),
    }
    return compare_speeds(len(sample), ways, repeats=1) | {"fixed_lengths": longest}


def run(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    settings = {"model.encoder": options.encoder, "model.decoder": options.decoder}
    settings |= {f"data.{key}": value for key, value in LANGUAGES.items()}
    config = load_config(None, [f"--{key}={value}" for key, value in settings.items()])
    pairs = list(read_pairs(options.train, config.data))
    sources, targets = [pair.source for pair in pairs], [pair.target for pair in pairs]
    held_out = {
        Path(file).name: [pair.source for pair in read_pairs(file, config.data)]
        if file.endswith(".csv")
        else list(filter(None, map(normalize, read_lines(file))))
        for file in options.held_out
    }
    tokenizers = load_tokenizers(config)
    return {
        "morphemes_or_plain": morphemes_or_plain(options, held_out, folder),
        "python_or_fast_lines": python_or_fast(sources, folder / "wordpiece-plain"),
        "rows_or_batches_pairs": rows_or_batches(tokenizers, sources, targets),
        "fixed_or_dynamic_pairs": fixed_or_dynamic(options, tokenizers, sources, targets),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(run(parse_arguments(), Path(scratch)), indent=2))
