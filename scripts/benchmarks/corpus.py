"""Time reading, cleaning and tokenizing a large corpus, against tokenizing it row by row.

    python scripts/benchmarks/corpus.py pairs.csv --source-lang ko --target-lang en

Large corpora are made from the given one. Each pair joins two of its pairs, and each side gains a made-up word, so
that the pairs are distinct and the vocabulary keeps growing as a real corpus's does. Every start is a new process, and
both it and the baseline are timed once the libraries and tokenizers have loaded.
"""

import argparse
import csv
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import openpyxl
import psutil

from graftmt.config import Config, load_config
from graftmt.corpus.reader import corpus_from_files, read_pairs

BASELINE_PAIRS = 20_000
CHECKED_PAIRS = 2000
WORKBOOKS = 10


def made_up_pairs(given: list[tuple[str, str]], count: int) -> Iterator[list[str]]:
    rng = random.Random(0)
    vocabularies = [sorted({word for text in side for word in text.split()}) for side in zip(*given, strict=True)]
    for index in rng.sample(range(len(given) ** 2), count):
        first, second = (given[row] for row in divmod(index, len(given)))
        new_words = [rng.choice(words)[:3] + rng.choice(words)[-3:] for words in vocabularies]
        yield [" ".join(parts) for parts in zip(first, new_words, second, strict=True)]


def write_corpus(pairs: Iterator[list[str]], count: int, header: list[str], folder: Path, form: str) -> str:
    folder.mkdir()
    if form == "csv":
        with (folder / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows(pairs)
    else:
        for index in range(WORKBOOKS):
            book = openpyxl.Workbook(write_only=True)
            sheet = book.create_sheet()
            for row in [header, *islice(pairs, -(-count // WORKBOOKS))]:
                sheet.append(row)
            book.save(folder / f"pairs-{index}.xlsx")
    return str(folder / f"*.{form}")


def row_by_row_rate(config: Config, pairs: list[list[str]]) -> float:
    from transformers import AutoTokenizer

    source_tokenizer, target_tokenizer = map(
        AutoTokenizer.from_pretrained, (config.model.encoder, config.model.decoder)
    )
    began = time.perf_counter()
    for source, target in pairs:
        source_tokenizer(source), target_tokenizer(target)
    return len(pairs) / (time.perf_counter() - began)


def start(config: Config) -> dict[str, Any]:
    from graftmt.dataset.prepare import prepare_corpus
    from graftmt.tokenization.loading import load_tokenizers

    tokenizers = load_tokenizers(config)
    began = time.perf_counter()
    corpus = prepare_corpus(config.data, tokenizers)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    rows = corpus.train[:: max(1, len(corpus.train) // CHECKED_PAIRS)]
    assert rows["input_ids"] == tokenizers.encode_sources(rows["source"])
    assert rows["labels"] == tokenizers.encode_targets(rows["target"])
    return {"seconds": seconds, "peak_bytes": peak, "counts": corpus.counts}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """The result, and the sampled peak memory of the process and any that it starts."""
    peak = 0
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        future = pool.submit(function, *arguments)
        while wait([future], timeout=0.25).not_done:
            tree = [
                child.as_dict(["memory_info"])["memory_info"] for child in psutil.Process().children(recursive=True)
            ]
            peak = max(peak, sum(memory.rss for memory in tree if memory))
        return future.result(), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="FILE", help="a corpus of at least 1,000 pairs")
    parser.add_argument("--config", default="ko2en.yaml", help="names the tokenizers")
    parser.add_argument("--source-lang", default="ko")
    parser.add_argument("--target-lang", default="en")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    arguments = parser.parse_args()

    header = [arguments.source_lang, arguments.target_lang]
    languages = [f"--data.source_lang={header[0]}", f"--data.target_lang={header[1]}"]
    config = load_config(arguments.config, languages)
    given = [(pair.source, pair.target) for pair in read_pairs(corpus_from_files(arguments.files), config.data)]
    baseline, _ = in_new_process(
        row_by_row_rate, config, list(made_up_pairs(given, min(BASELINE_PAIRS, *arguments.sizes)))
    )
    results = []
    for form in arguments.formats:
        for size in arguments.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                files = write_corpus(made_up_pairs(given, size), size, header, Path(scratch) / "corpus", form)
                config = load_config(
                    arguments.config, [*languages, f"--data.train={files}", f"--data.cache_dir={scratch}"]
                )
                (first, tree_peak), (second, _) = in_new_process(start, config), in_new_process(start, config)
            results.append(
                {
                    "format": form,
                    "pairs": first["counts"]["read"],
                    "kept": first["counts"]["train"],
                    "seconds": first["seconds"],
                    "pairs_per_second": size / first["seconds"],
                    "row_by_row_pairs_per_second": baseline,
                    "times_row_by_row": size / first["seconds"] / baseline,
                    "peak_gb": max(first["peak_bytes"], tree_peak) / 1e9,
                    "second_start_seconds": second["seconds"],
                    "second_start_share": second["seconds"] / first["seconds"],
                }
            )
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
