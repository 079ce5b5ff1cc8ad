"""The whole `graftmt translate` command on an export, beside stock `generate` at beam 4 on its checkpoint.

    python scripts/benchmarks/exported.py CHECKPOINT EXPORT SOURCES REFERENCES [--work DIR] [--stock-batch N]

With the checkpoint itself as EXPORT, it times CTranslate2 in float32, once converted. Prints a Markdown table.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from measuring import GRAFTMT, OUR_ALLOCATOR, SCRIPTS, Bench, Result, print_table
from sacrebleu import corpus_bleu, corpus_chrf


def translated(command: list[object], sources: Path, **variables: str) -> Result:
    start = time.perf_counter()
    with sources.open("rb") as lines:
        output = subprocess.check_output(list(map(str, command)), stdin=lines, env=os.environ | variables)
    return {"seconds": time.perf_counter() - start, "lines": output.decode().splitlines()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("checkpoint", "export", "sources", "references"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--work", type=Path, default=Path("runs/exported"))
    parser.add_argument("--stock-batch", type=int, default=32, metavar="N")
    options = parser.parse_args()
    stock = [sys.executable, SCRIPTS / "stock_translate.py", options.checkpoint, f"--batch-size={options.stock_batch}"]
    ours = [*GRAFTMT, "translate", options.export]
    subprocess.run(list(map(str, ours)), stdin=subprocess.DEVNULL, check=True)
    commands = {
        "stock": partial(translated, stock, options.sources, **OUR_ALLOCATOR),
        "raw": partial(translated, [*ours, "--raw"], options.sources),
        "pipeline": partial(translated, ours, options.sources),
    }
    runs = {name: Bench(options.work).kept(name, command) for name, command in commands.items()}
    references = [options.references.read_text(encoding="utf-8").splitlines()]
    rows = [
        [
            name,
            run["seconds"],
            runs["stock"]["seconds"] / run["seconds"],
            *(metric(run["lines"], references).score for metric in (corpus_bleu, corpus_chrf)),
            sum(map(str.__eq__, run["lines"], runs["stock"]["lines"])),
        ]
        for name, run in runs.items()
    ]
    print_table(["Command", "Seconds", "Times stock", "BLEU", "chrF", "Lines equal to stock's"], rows)
