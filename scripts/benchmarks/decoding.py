"""Decoding against stock `generate` at beam 4: agreement, speed, BLEU, latency, start-up and memory.

    python scripts/benchmarks/decoding.py RUN --data test.csv --data jhe.ko jhe.en --parts command

Prints one JSON object. Each --data is a set as `graftmt evaluate` takes it. The parts:

    parity   the share of stock's translations that a float32 export leaves unchanged, greedy and at beam 4
    command  whole commands on the sets' first --lines distinct lines, start-up included, with BLEU for each set
    python   each set through the Python API, loading excluded
    latency  start-up and one sentence at a time, through the command and through Python
    memory   the command's peak memory on --lines lines and on ten times as many
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

from graftmt import Translator
from graftmt.config import Config, GenerateConfig
from graftmt.evaluation.comparison import EvaluationSet, find_evaluation_set
from graftmt.scoring.metrics import score_corpus
from graftmt.store.runs import find_checkpoint

GRAFTMT = [sys.executable, "-m", "graftmt"]
STOCK = [sys.executable, str(Path(__file__).with_name("stock_translate.py"))]
LATENCY_SENTENCES = 15


class Job(NamedTuple):
    checkpoint: Path
    sets: list[EvaluationSet]
    device: str = "cpu"
    quantization: str = "int8"
    """The fastest setting."""
    stock_batch_size: int = 32
    lines: int = 2000


def read_set(checkpoint: Path, files: Sequence[str], limit: int | None = None) -> EvaluationSet:
    data = find_evaluation_set([(str(checkpoint), checkpoint)], Config(), files, None, ())
    return EvaluationSet(
        data.name, data.sources[:limit], [data.references[0][:limit]], data.source_lang, data.target_lang
    )


def measure_python(job: Job) -> dict[str, Any]:
    """For each set and system: sentences a second, times stock's speed, BLEU, and the share equal to stock's output."""
    results: dict[str, Any] = {data.name: {} for data in job.sets}
    stock = {}
    for system, load in _loaders(job).items():
        translator = load()
        translator.translate(job.sets[0].sources[:8])
        for data in job.sets:
            output, seconds = _timed(translator.translate, data.sources)
            stock_output, stock_seconds = stock.setdefault(data.name, (output, seconds))
            results[data.name][system] = {
                "engine": "transformers" if system == "stock" else translator.engine.name,
                "sentences_per_second": len(output) / seconds,
                "times_stock": stock_seconds / seconds,
                "bleu": _bleu(output, data),
                "same_as_stock": _share_same(output, stock_output),
            }
        del translator
    return results


def measure_parity(job: Job) -> dict[str, Any]:
    sources = job.sets[0].sources
    with tempfile.TemporaryDirectory() as export:
        subprocess.run([*GRAFTMT, "export", job.checkpoint, "--output", export], stdout=sys.stderr, check=True)
        results: dict[str, Any] = {"sentences": len(sources)}
        for name, beams in {"greedy": 1, "beam_4": 4}.items():
            ours = Translator.load(export, Config(generate=GenerateConfig(num_beams=beams)), device=job.device)
            results[name] = _share_same(ours.translate(sources), _stock(job, beams).translate(sources))
    return results


def measure_command(job: Job) -> dict[str, Any]:
    lines = _distinct_lines(job)
    results: dict[str, Any] = {"lines": len(lines)}
    with tempfile.TemporaryDirectory() as cache:
        for system, command in _commands(job).items():
            environment = {**os.environ, "GRAFTMT_CACHE": cache}
            first_use = {}
            if system != "stock":
                cold, warm = (_run(command, lines[:1], environment).seconds for _ in range(2))
                first_use = {"conversion_seconds": cold - warm}
            run = _run(command, lines, environment)
            if system == "stock":
                stock = run
            else:
                first_use["times_stock_with_conversion"] = stock.seconds / (run.seconds + cold - warm)
            translated = dict(zip(lines, run.output, strict=True))
            whole_sets = [data for data in job.sets if translated.keys() >= set(data.sources)]
            results[system] = {
                "seconds": run.seconds,
                "times_stock": stock.seconds / run.seconds,
                **first_use,
                "same_as_stock": _share_same(run.output, stock.output),
                "peak_memory_mb": run.peak_memory_mb,
                "bleu": {data.name: _bleu([translated[line] for line in data.sources], data) for data in whole_sets},
            }
    return results


def measure_latency(job: Job) -> dict[str, Any]:
    """Start-up is the time to the first translation in a new process, with the conversion cached."""
    sentences = job.sets[0].sources[:LATENCY_SENTENCES]
    results = {}
    for system, load in _loaders(job, low_latency=True).items():
        translator = load()
        seconds = [_timed(translator.translate, [sentence])[1] for sentence in sentences]
        del translator
        results[system] = {
            "python_sentence_ms": 1000 * median(seconds),
            "command_start_seconds": _run(_commands(job)[system], sentences[:1]).seconds,
        }
        if system != "stock":
            arguments = f"{str(job.checkpoint)!r}, device={job.device!r}, quantization={_quantizations(job)[system]!r}"
            code = f"from graftmt import Translator; Translator.load({arguments}).translate([input()])"
            results[system]["python_start_seconds"] = _run([sys.executable, "-c", code], sentences[:1]).seconds
            results[system]["command_sentence_ms"] = 1000 * _answer_seconds(_commands(job)[system], sentences)
    return results


def measure_memory(job: Job) -> dict[str, Any]:
    """On the fastest setting, for time's sake: every setting reads and writes through the same code."""
    command, lines = _commands(job)[job.quantization], _distinct_lines(job)
    _run(command, lines[:1])
    counts = (job.lines, 10 * job.lines)
    small, large = (_run(command, list(islice(cycle(lines), count))).peak_memory_mb for count in counts)
    return {"peak_memory_mb": dict(zip(counts, (small, large), strict=True)), "ratio": large / small}


class Finished(NamedTuple):
    output: list[str]
    seconds: float
    peak_memory_mb: float


def _run(command: list[str], lines: list[str], environment: dict[str, str] | None = None) -> Finished:
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write("".join(f"{line}\n" for line in lines).encode())
        source.seek(0)
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdin=source, stdout=output, env=environment)
        # Sampled, since a child's ru_maxrss starts from its parent's size.
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Finished(output.read().decode().splitlines(), seconds, peak / 1e6)


def _answer_seconds(command: list[str], sentences: list[str]) -> float:
    """The median wait for a line typed at a terminal."""
    keyboard, terminal = os.openpty()
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:

        def answer(sentence: str) -> None:
            os.write(keyboard, f"{sentence}\n".encode())
            process.stdout.readline()  # type: ignore[union-attr]

        seconds = [_timed(answer, sentence)[1] for sentence in [sentences[0], *sentences]]
        os.write(keyboard, b"\x04")
    return median(seconds[1:])


def _quantizations(job: Job) -> dict[str, str | None]:
    return {"default": None, job.quantization: job.quantization}


def _commands(job: Job) -> dict[str, list[str]]:
    common = [str(job.checkpoint), f"--device={job.device}"]
    ours = [*GRAFTMT, "translate", *common, "--generate.num_beams=4"]
    stock = [*STOCK, *common, f"--batch-size={job.stock_batch_size}"]
    return {"stock": stock, "default": ours, job.quantization: [*ours, f"--quantization={job.quantization}"]}


def _loaders(job: Job, **options: Any) -> dict[str, Callable[[], Any]]:
    config = Config(generate=GenerateConfig(num_beams=4))
    return {"stock": lambda: _stock(job, 4)} | {
        system: lambda kind=kind: Translator.load(
            job.checkpoint, config, device=job.device, quantization=kind, **options
        )
        for system, kind in _quantizations(job).items()
    }


def _stock(job: Job, beams: int) -> Any:
    from stock_translate import StockTranslator

    return StockTranslator(job.checkpoint, job.device, job.stock_batch_size, num_beams=beams)


def _distinct_lines(job: Job) -> list[str]:
    """graftmt translates a repeated line once, which would flatter it."""
    return list(dict.fromkeys(line for data in job.sets for line in data.sources))[: job.lines]


def _timed(function: Callable[[Any], Any], argument: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(argument), time.perf_counter() - start


def _bleu(output: list[str], data: EvaluationSet) -> float:
    return score_corpus(output, data.references, data.target_lang, ["bleu"])["bleu"]


def _share_same(first: list[str], second: list[str]) -> float:
    return sum(one == other for one, other in zip(first, second, strict=True)) / len(first)


PARTS = {
    "parity": measure_parity,
    "command": measure_command,
    "python": measure_python,
    "latency": measure_latency,
    "memory": measure_memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=find_checkpoint)
    parser.add_argument("--data", action="append", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--limit", type=int, help="take only the first pairs of each set")
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--quantization", default="int8", help="the fastest setting")
    parser.add_argument("--stock-batch-size", type=int, default=32)
    options = parser.parse_args()
    sets = [read_set(options.checkpoint, files, options.limit) for files in options.data]
    job = Job(options.checkpoint, sets, options.device, options.quantization, options.stock_batch_size, options.lines)
    print(json.dumps({part: PARTS[part](job) for part in options.parts}, ensure_ascii=False, indent=2))
