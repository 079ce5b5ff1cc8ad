"""Runs each measurement in a process of its own, and keeps its result so that a stopped benchmark can go on."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]
SCRIPTS = Path(__file__).parent
GRAFTMT = [sys.executable, "-m", "graftmt"]
LAUNCH = [sys.executable, "-m", "accelerate.commands.launch", str(SCRIPTS.parents[1] / "train.py")]
OUR_ALLOCATOR = {
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}
"""What graftmt sets for itself. Stock is timed with it too."""
EVERY_WEIGHT = {
    "model.encoder_layers": None,
    "model.frozen_encoder_layers": 0,
    "model.frozen_decoder_layers": 0,
    "model.freeze_embeddings": False,
    "train.restricted_softmax": False,
}


@dataclass(frozen=True)
class Bench:
    work: Path

    def kept(self, name: str, measure: Callable[[], Result]) -> Result:
        path = self.work / f"{name}.json"
        if not path.exists():
            print(f"Measuring {name}", file=sys.stderr)
            self.work.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measure(), indent=2))
        return json.loads(path.read_text())

    def baseline(self, name: str, python: str, script: str, *arguments: Any, **variables: str) -> Result:

        def measure() -> Result:
            start = time.perf_counter()
            # Libraries may print notices before it.
            printed = _output_of(python, SCRIPTS / script, *arguments, **variables).splitlines()[-1]
            return json.loads(printed) | {"command_seconds": time.perf_counter() - start}

        return self.kept(name, measure)

    def train(self, name: str, settings: dict[str, Any], config: str = "ko2en.yaml") -> Result:
        """The run's results.json, with the command's seconds from launch to exit, and its peak memory."""
        folder = self.work / name
        settings = settings | {"train.output_dir": folder, "wandb.mode": "disabled"}
        command = [f"--config={config}", "--overwrite", *(f"--{k}={v}" for k, v in settings.items())]

        def measure() -> Result:
            start = time.perf_counter()
            process = subprocess.Popen([*LAUNCH, *command], stdout=sys.stderr)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise subprocess.CalledProcessError(status, process.args)
            measured = {"command_seconds": time.perf_counter() - start, "peak_memory_mb": usage.ru_maxrss / 1024}
            measured["optimiser_mb"] = sum(file.stat().st_size for file in folder.glob("*/optimizer.pt")) / 1e6
            for checkpoint in folder.glob("checkpoint-*"):
                shutil.rmtree(checkpoint)
            return json.loads((folder / "results.json").read_text()) | measured

        return self.kept(name, measure)

    def evaluate(self, run: str, name: str, *files: Path, settings: Iterable[str] = ()) -> Result:
        output = [f"--output={self.work / f'{run}-{name}'}", "--overwrite", "--no-loss", "--json"]
        command = [*GRAFTMT, "evaluate", self.work / run, *output, *settings, "--data", *files]
        return self.kept(f"{run}-{name}", lambda: json.loads(_output_of(*command))[0])

    def names(self, run: str) -> Result:
        """How many names and numbers of a model-written check come through. Tatoeba's training set has none of them."""

        def measure() -> Result:
            rows = [line.split("\t") for line in (SCRIPTS / "names.tsv").read_text(encoding="utf-8").splitlines()[1:]]
            command, sources = [*GRAFTMT, "translate", self.work / run], "".join(f"{row[0]}\n" for row in rows)
            lines = subprocess.check_output(command, input=sources, encoding="utf-8").splitlines()
            found = [
                bool(re.search(rf"\b{re.escape(wanted)}\b", line))
                for row, line in zip(rows, lines, strict=True)
                for wanted in row[2].split("|")
            ]
            return {"kept": sum(found), "of": len(found), "translations": lines}

        return self.kept(f"{run}-names", measure)


def print_table(headings: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """In Markdown, as the docs hold it."""
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print()


def _output_of(*command: Any, **variables: str) -> bytes:
    return subprocess.check_output([str(word) for word in command], env=os.environ | variables)
