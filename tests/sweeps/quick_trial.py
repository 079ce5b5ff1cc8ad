"""A trial with no model, for tests of scheduling. Its best BLEU is 1,000 times its learning rate.

Files in the working folder steer it: `trial-2.fail`, `trial-2.nan`, and `trial-2.hold` to pause after two scores.
"""

import json
import os
import sys
import time
from pathlib import Path

from graftmt.config import load_config
from graftmt.config.loading import split_overrides, to_yaml
from graftmt.tracking.trials import as_trial, report

flags, overrides = split_overrides(sys.argv[1:])
config = as_trial(load_config(flags[-1] if flags else os.environ.get("WRAPPED_CONFIG"), overrides))
folder = Path(config.train.output_dir)
folder.mkdir(exist_ok=True)
(folder / "config.yaml").write_text(to_yaml(config.model_dump(mode="json")), encoding="utf-8")
start = {"trial": folder.name, "pid": os.getpid(), "argv": sys.argv[1:], "run_id": os.environ["WANDB_RUN_ID"]}
with Path("starts.jsonl").open("a") as file:
    print(json.dumps(start), file=file)

if Path(f"{folder.name}.fail").exists():
    sys.exit("graftmt: Out of memory.\nA launcher's traceback")
best = float("nan") if Path(f"{folder.name}.nan").exists() else 1000 * config.train.learning_rate
report([{"eval/bleu": best / 4}, {"train/loss": 1.0}, {"eval/bleu": best / 2}], restart=True)
while Path(f"{folder.name}.hold").exists():
    time.sleep(0.02)
report([{"eval/bleu": best}, {"eval/bleu": best / 2}])
