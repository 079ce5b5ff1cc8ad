"""A sweep of trials with no model, in the working folder."""

from pathlib import Path

from graftmt.config.loading import to_yaml

FOLDER = Path("runs/graftmt/search")
QUICK_TRIAL = str(Path(__file__).parents[1] / "sweeps" / "quick_trial.py")
WITH_CONFIG = ["${interpreter}", "${program}", "--config", "base.yaml", "${args}"]


def write_sweep(rates=(0.01, 0.03, 0.02), **keys):
    sweep = {"program": QUICK_TRIAL, "method": "grid", "parameters": {"train.learning_rate": {"values": list(rates)}}}
    Path("search.yaml").write_text(to_yaml(sweep | keys))
