"""The page for a training run: scores, curves and samples, all read from the run's folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup

from graftmt.config.loading import read_yaml
from graftmt.reports.page import render_page
from graftmt.reports.plots import line_plot
from graftmt.reports.scores import COLUMNS, adaptation_tables, score_table
from graftmt.scoring.metrics import DIRECTIONS
from graftmt.store.files import read_json

_LISTED_SAMPLES = 10
_LISTED_STEPS = 4
_MAX_CURVE_POINTS = 1000

_Log = list[dict[str, Any]]


def write_run_report(run_folder: Path | str) -> Path:
    """Write `report.html` for a run that has its `results.json`."""
    folder = Path(run_folder)
    results = read_json(folder / "results.json")
    history = read_json(folder / "trainer_state.json")["log_history"]
    config = read_yaml(folder / "config.yaml")
    metric = str(results["metric"]).removeprefix("eval_")
    render_page(
        "run.html",
        folder / "report.html",
        name=folder.resolve().name,
        model=config.get("model", {}),
        data=config.get("data", {}),
        config_text=(folder / "config.yaml").read_text(encoding="utf-8"),
        results=results,
        metric=COLUMNS[metric].label if metric in COLUMNS else metric,
        table=score_table(results["scores"]) if results["scores"] else None,
        adaptation=adaptation_tables(results.get("adaptation", {})),
        plots=_plots(history, [name for name in results["scores"] if name != "test"] or ["validation"]),
        samples=_samples(folder / "samples.jsonl", results["best_step"]),
    )
    return folder / "report.html"


def read_samples(path: Path) -> list[dict[str, Any]]:
    """The file is appended to as the run goes, so a kill or a full disk can leave a line cut short."""
    rows = []
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with suppress(ValueError):
            rows.append(json.loads(line))
    return rows


def _plots(history: _Log, sets: list[str]) -> list[Markup]:
    def on_each_set(key: str) -> dict[str, str]:
        # The first set decides the best checkpoint, and is logged without its name.
        return {sets[0]: f"eval_{key}"} | {name: f"eval_{name}_{key}" for name in sets[1:]}

    charts = {"Loss": on_each_set("loss") | {"training": "loss"}}
    charts |= {COLUMNS[key].label: on_each_set(key) for key in DIRECTIONS if key != "loss"}
    charts["Learning rate"] = {"training": "learning_rate"}
    plots = []
    for label, keys in charts.items():
        if series := {name: curve for name, key in keys.items() if (curve := _curve(history, key))[0]}:
            plots.append(line_plot(series, "Step", label))
    return plots


def _curve(history: _Log, key: str) -> tuple[list[int], list[float]]:
    points = [(entry["step"], float(entry[key])) for entry in history if entry.get(key) is not None]
    points = points[:: -(len(points) // _MAX_CURVE_POINTS + 1)][::-1]
    return [step for step, _ in points], [value for _, value in points]


def _samples(path: Path, best_step: int | None) -> list[dict[str, Any]]:
    """Each sampled pair, with its translation at the best step and a few others."""
    rows = read_samples(path)
    steps = sorted({row["step"] for row in rows})
    shown = {
        best_step,
        *(steps[index * (len(steps) - 1) // (_LISTED_STEPS - 1)] for index in range(_LISTED_STEPS) if steps),
    }
    by_pair: dict[tuple[str, str], dict[int, str]] = {}
    for row in rows:
        if row["step"] in shown:
            # A resumed run repeats steps, and the later row is the one that stands.
            by_pair.setdefault((row["source"], row["reference"]), {})[row["step"]] = row["translation"]
    return [
        {"source": source, "reference": reference, "translations": sorted(translations.items())}
        for (source, reference), translations in list(by_pair.items())[:_LISTED_SAMPLES]
    ]
