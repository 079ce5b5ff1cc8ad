"""Seconds for every command and for the Python interface, start-up included, on a small input and a large one.

    python scripts/benchmarks/commands.py DATA RUN [--only translate score]

RUN is a Korean to English run, and DATA holds the corpora that docs/benchmarks.md lists. Every cache starts empty,
but for the downloaded halves. Prints a Markdown table.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import GRAFTMT, print_table

from graftmt.store.runs import find_checkpoint

Case = tuple[str, str, list[object]]
"""A command's name, its input in words, and the command line."""

PYTHON_INTERFACE = """
import sys
from graftmt import Translator
Translator.load(sys.argv[1]).translate(open(sys.argv[2], encoding="utf-8"))
"""


def first_lines(path: Path, count: int, folder: Path) -> Path:
    """The copy keeps its suffix, which names its language."""
    copy = folder / f"{path.parent.name}-{path.stem}-{count}{path.suffix}"
    copy.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))
    return copy


def corpus_cases(data: Path, folder: Path) -> Iterator[Case]:
    for count in (100, 29_000):
        files = [first_lines(data / f"multi30k/train.{language}", count, folder) for language in ("de", "en")]
        corpus = [f"--data.train={files[0].with_suffix('')}", "--data.source_lang=de", "--data.target_lang=en"]
        size = f"{count:,} pairs"
        yield "pairs", size, [*GRAFTMT, "pairs", *files, *corpus[1:]]
        yield "analyze", size, [*GRAFTMT, "analyze", "--config=ko2en.yaml", *corpus]
        yield "prepare", size, [*GRAFTMT, "prepare", "--config=ko2en.yaml", *corpus]
        yield (
            "tokenizer",
            size,
            [*GRAFTMT, "tokenizer", "--config=byte-bpe.yaml", "--tokenizer.side=target", "--overwrite", *corpus],
        )


def scoring_cases(data: Path, folder: Path) -> Iterator[Case]:
    for count in (10, 1984):
        output, reference = (
            first_lines(data / f"wmt22-de-en/{name}.en", count, folder) for name in ("Online-A", "ref-A")
        )
        yield "score", f"{count:,} lines", [*GRAFTMT, "score", output, "--ref", reference, "--target-lang=en"]
        peer = [sys.executable, "-m", "sacrebleu", reference, "-i", output, "-m", "bleu", "chrf", "ter", "--confidence"]
        yield "sacrebleu", f"{count:,} lines", peer


def decoding_cases(data: Path, run: Path, folder: Path) -> Iterator[Case]:
    sentence = first_lines(data / "flores200/devtest.ko", 1, folder)
    yield "translate", "1 line, first use", [*GRAFTMT, "translate", run, "--input", sentence]
    for count in (1, 300):
        files = [first_lines(data / f"flores200/devtest.{language}", count, folder) for language in ("ko", "en")]
        size = f"{count:,} lines" if count > 1 else "1 line"
        yield "translate", size, [*GRAFTMT, "translate", run, "--input", files[0]]
        yield "Translator", size, [sys.executable, "-c", PYTHON_INTERFACE, run, files[0]]
        yield "evaluate", size, [*GRAFTMT, "evaluate", run, f"--output=scores-{count}", "--data", *files]
    yield "export", "float32", [*GRAFTMT, "export", run, "--output=float32"]
    yield "export", "int8", [*GRAFTMT, "export", run, "--output=int8", "--quantization=int8"]
    copies = [shutil.copytree(find_checkpoint(run), folder / f"copy-{number}") for number in range(4)]
    for count in (2, 4):
        yield "average", f"{count} checkpoints", [*GRAFTMT, "average", *copies[:count], f"--output=mean-{count}"]


def training_cases(data: Path, folder: Path) -> Iterator[Case]:
    """headline.py times large runs."""
    files = [first_lines(data / f"multi30k/train.{language}", 320, folder) for language in ("de", "en")]
    settings = [f"--data.train={files[0].with_suffix('')}", "--data.source_lang=de", "--data.validation_pairs=20"]
    settings.append("--train.num_train_epochs=1")
    yield "train", "300 pairs, one epoch", [*GRAFTMT, "train", "--config=ko2en.yaml", *settings]
    yield "sweep", "One trial of the same", [*GRAFTMT, "sweep", "sweeps/grid", "--count=1", *settings]


def seconds_of(command: list[object], folder: Path) -> float:
    environment = os.environ | {"GRAFTMT_CACHE": str(folder / "cache"), "WANDB_MODE": "offline"}
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, work = options.data.resolve(), Path(scratch)
        cases = [
            *corpus_cases(data, work),
            *scoring_cases(data, work),
            *decoding_cases(data, options.run.resolve(), work),
            *training_cases(data, work),
        ]
        chosen = [case for case in cases if case[0] in (options.only or [case[0]])]
        print_table(
            ["Command", "Input", "Seconds"], [[name, size, seconds_of(line, work)] for name, size, line in chosen]
        )
