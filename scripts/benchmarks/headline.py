"""graftmt beside the stock `Seq2SeqTrainer` at its best, and beside Eole trained from scratch for the same time.

    python scripts/benchmarks/headline.py DATA --work runs/headline --eole eole/bin/python --plot headline.png

DATA holds the corpora that docs/benchmarks.md lists, and eole_baseline.py says how to make Eole's environment.
Prints Markdown tables. Each measurement is kept in --work, so the same command goes on after a stop.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean

from matplotlib.figure import Figure
from measuring import EVERY_WEIGHT, OUR_ALLOCATOR, Bench, Result, print_table

SEEDS = (42, 43)
STOCK_EPOCHS = 3
STOCK_RECIPES = ((32, 3e-4), (32, 1.5e-4))
"""Batch sizes with learning rates. The best on the validation set is the baseline."""
STOCK_PROBES = {
    "float32": ["--float32", "--epochs=0.05"],
    "batch-64": ["--batch-size=64", "--epochs=0.2"],
}
"""Other settings, timed only."""
FRACTIONS = (0.1, 0.15, 0.2, 0.3, 0.5)
TICK_SECONDS = (30, 100, 300, 1000)
MONOLINGUAL = ("newstest2014/test.en", "wmt22-de-en/ref-A.en")


@dataclass
class Headline:
    bench: Bench
    data: Path
    eole_python: str | None

    @cached_property
    def stock_runs(self) -> dict[str, Result]:
        scored = [f"--epochs={STOCK_EPOCHS}", "--score", self._tatoeba("dev"), self._tatoeba("test")]
        return {
            f"Batch {batch}, rate {rate:g}": self._stock(
                f"{batch}-{rate:g}", f"--batch-size={batch}", f"--learning-rate={rate}", *scored
            )
            for batch, rate in STOCK_RECIPES
        }

    @cached_property
    def stock(self) -> Result:
        return max(self.stock_runs.values(), key=lambda run: run["scores"]["dev"]["bleu"])

    @cached_property
    def stock_probes(self) -> dict[str, Result]:
        probes = {name: self._stock(name, *flags) for name, flags in STOCK_PROBES.items()}
        return probes | {"our-allocator": self._stock("our-allocator", "--epochs=0.3", **OUR_ALLOCATOR)}

    @cached_property
    def short_runs(self) -> dict[float, list[Result]]:
        """Longer and longer, until every seed has the baseline's BLEU."""
        runs = {}
        for epochs in FRACTIONS:
            length = {"train.num_train_epochs": epochs}
            runs[epochs] = [self._train(f"epochs-{epochs:g}-{seed}", length | {"train.seed": seed}) for seed in SEEDS]
            if min(map(_bleu, runs[epochs])) >= _bleu(self.stock):
                break
        return runs

    @cached_property
    def every_weight(self) -> Result:
        return self._train("every-weight", EVERY_WEIGHT | {"train.num_train_epochs": 0.5})

    @cached_property
    def default_runs(self) -> list[Result]:
        return [self._train_and_probe(f"default-{seed}", {"train.seed": seed}) for seed in SEEDS]

    @cached_property
    def monolingual_runs(self) -> list[Result]:
        text = {"data.monolingual": [str(self.data / file) for file in MONOLINGUAL]}
        return [self._train_and_probe(f"monolingual-{seed}", text | {"train.seed": seed}) for seed in SEEDS]

    @cached_property
    def multi30k_runs(self) -> list[Result]:
        files = {"train": "train", "validation": "val", "test": "test2016"}
        settings = {f"data.{key}": self.data / "multi30k" / file for key, file in files.items()}
        settings |= {"data.source_lang": "de", "train.num_train_epochs": 0.5}
        return [self.bench.train(f"multi30k-{seed}", settings | {"train.seed": seed}) for seed in SEEDS]

    @cached_property
    def eole_runs(self) -> list[Result]:
        if not self.eole_python:
            return []
        files = [f"--train={self._tatoeba('train')}", "--score", self._tatoeba("dev"), self._tatoeba("test")]
        seconds = f"--seconds={self.default_runs[0]['train_seconds']}"
        return [self.bench.baseline("eole", self.eole_python, "eole_baseline.py", seconds, *files)]

    def _tatoeba(self, split: str) -> Path:
        return self.data / "tatoeba-ko-en" / f"{split}.csv"

    def _stock(self, name: str, *flags: object, **variables: str) -> Result:
        train = f"--train={self._tatoeba('train')}"
        return self.bench.baseline(f"stock-{name}", sys.executable, "stock.py", train, *flags, **variables)

    def _train(self, name: str, settings: Result) -> Result:
        files = {"train": "train", "validation": "dev", "test": "test"}
        return self.bench.train(name, {f"data.{key}": self._tatoeba(file) for key, file in files.items()} | settings)

    def _train_and_probe(self, name: str, settings: Result) -> Result:
        return self._train(name, settings) | {
            "jhe": self.bench.evaluate(name, "jhe", self.data / "jhe/dev.ko", self.data / "jhe/dev.en"),
            "names": self.bench.names(name),
        }


def _bleu(run: Result) -> float:
    return run["scores"]["test"]["bleu"]


def print_runs(headline: Headline) -> None:
    runs = {
        **{f"Stock, {name.lower()}": run for name, run in headline.stock_runs.items()},
        **{f"Eole from scratch, {run['steps']:,} steps": run for run in headline.eole_runs},
        "graftmt, every weight, 0.5 epochs": headline.every_weight,
    }
    seeded = {
        **{f"{epochs:g} epochs": runs for epochs, runs in headline.short_runs.items()},
        "defaults": headline.default_runs,
        "with monolingual text": headline.monolingual_runs,
        "Multi30k": headline.multi30k_runs,
    }
    runs |= {f"graftmt, {name}, seed {seed}": seeded[name][n] for name in seeded for n, seed in enumerate(SEEDS)}
    headings = [
        "Run",
        "Command",
        "Training",
        "Pairs a second",
        "Peak GB",
        "Test BLEU",
        "jhe chrF",
        "jhe length",
        "Names kept",
    ]
    print_table(headings, (_row(name, run) for name, run in runs.items()))
    probes = headline.stock_probes.items()
    print_table(["Stock, timed only", "Pairs a second"], ([name, run["pairs_per_second"]] for name, run in probes))


def _row(name: str, run: Result) -> list[object]:
    speed = [run["pairs_per_second"], run["peak_memory_mb"] / 1024] if "peak_memory_mb" in run else ["", ""]
    unseen: list[object] = ["", "", ""]
    if "jhe" in run:
        unseen = [run["jhe"]["chrf"], f"{run['jhe']['length_ratio']:.2f}", "{kept} of {of}".format(**run["names"])]
    return [name, round(run["command_seconds"]), round(run["train_seconds"]), *speed, _bleu(run), *unseen]


def print_ratios(headline: Headline) -> None:
    stock, reached, ours = headline.stock, headline.short_runs[max(headline.short_runs)], headline.default_runs
    fastest = max(run["pairs_per_second"] for run in (headline.stock_runs | headline.stock_probes).values())
    seconds = mean(run["command_seconds"] for run in reached)
    sooner = stock["command_seconds"] / seconds if min(map(_bleu, reached)) >= _bleu(stock) else "not reached"
    speeds = {
        "defaults": mean(run["pairs_per_second"] for run in ours),
        "every weight": headline.every_weight["pairs_per_second"],
    }
    rows: list[list[object]] = [["Times sooner to the baseline's test BLEU", sooner]]
    for name, speed in speeds.items():
        rows.append([f"Throughput, {name}, times the baseline's", speed / stock["pairs_per_second"]])
        rows.append([f"Throughput, {name}, times the fastest stock setting's", speed / fastest])
    memory = max(run["peak_memory_mb"] for run in ours) / stock["peak_memory_mb"]
    rows += [
        ["Peak memory, as a share of the baseline's", f"{memory:.2f}"],
        ["A stock epoch, seconds", stock["epoch_seconds"]],
    ]
    print_table(["Measure", "Result"], rows)


def plot(headline: Headline, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    short_runs = [runs[0] for runs in headline.short_runs.values()]
    series = {
        "graftmt": ([*short_runs, headline.default_runs[0]], "o-"),
        "graftmt with monolingual text": (headline.monolingual_runs[:1], "D"),
        "Stock Seq2SeqTrainer, three epochs": (list(headline.stock_runs.values()), "s"),
        "Eole from scratch": (headline.eole_runs, "^"),
    }
    for label, (runs, style) in series.items():
        if runs:
            axes.plot([run["command_seconds"] for run in runs], [_bleu(run) for run in runs], style, label=label)
    axes.set(xscale="log", ylim=(0, None), xlabel="Seconds of the whole command (each point is a run)")
    axes.set(ylabel="Tatoeba Korean-English test BLEU")
    axes.set_xticks(TICK_SECONDS, labels=map(str, TICK_SECONDS))
    axes.xaxis.set_minor_formatter("")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--work", type=Path, default=Path("runs/headline"))
    parser.add_argument(
        "--eole", metavar="PYTHON", help="the Python of Eole's environment; without it Eole is left out"
    )
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    measured = Headline(Bench(options.work), options.data, options.eole)
    print_runs(measured)
    print_ratios(measured)
    if options.plot:
        plot(measured, options.plot)
