"""Ten minutes of adapting a general model to Python's documentation: what it gains, keeps and forgets.

    python scripts/benchmarks/adapting.py RUN DATA [--work DIR] [--section.key=value ...]

RUN is a Korean to English run, and DATA holds the corpora that docs/benchmarks.md lists. Prints one JSON object.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import graftmt
from graftmt.config.loading import split_overrides

KEYS = ("bleu", "chrf", "chrf_p_value", "spans_kept", "numbers_kept")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/adapting"))
    flags, overrides = split_overrides(sys.argv[1:])
    options = parser.parse_args(flags)
    domain, general = options.data / "python-docs-ko-en", options.data / "flores200"
    settings = {"model.checkpoint": options.run, "data.train": domain / "train.csv", "train.minutes": 10}
    settings |= {"train.output_dir": options.work, "wandb.mode": "disabled"}
    command = ["train", "--config=ko2en-domain.yaml", *(f"--{key}={value}" for key, value in settings.items())]
    subprocess.run([sys.executable, "-m", "graftmt", *command, *overrides], stdout=sys.stderr, check=True)

    sets = {"domain": domain / "test.csv", "general": [general / "dev.ko", general / "dev.en"]}
    rows = graftmt.evaluate([options.run, options.work], sets, loss=False)
    figures = {f"{row['data']}, {row['system']}": {key: row[key] for key in KEYS if key in row} for row in rows}
    results = json.loads((options.work / "results.json").read_bytes())
    print(json.dumps({key: results[key] for key in ("command_seconds", "seconds", "steps")} | figures, indent=2))
