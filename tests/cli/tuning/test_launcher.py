import os
import subprocess
import sys

import pytest

# In place of the real launcher, whose start takes seconds. tests/system/test_scale.py runs that one.
LAUNCHER = """
import os, subprocess, sys
subprocess.run([sys.executable, "-c", sys.argv[-1]], env={**os.environ, "OMP_NUM_THREADS": "1"})
"""
CHILD = """
import os
from graftmt.cli.tuning.launcher import undo_launcher_thread_limit
undo_launcher_thread_limit()
print(os.environ.get("OMP_NUM_THREADS"))
"""


@pytest.mark.parametrize(
    ("name", "flags", "own_setting", "expected"),
    [
        ("accelerate", [], {}, "None"),
        ("accelerate", [], {"OMP_NUM_THREADS": "1"}, "1"),
        ("accelerate", ["--num_cpu_threads_per_process=1"], {}, "1"),
        ("scheduler", [], {}, "1"),
    ],
)
def test_only_accelerates_own_limit_is_dropped(tmp_path, name, flags, own_setting, expected):
    (tmp_path / name).write_text(LAUNCHER)
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"} | own_setting
    command = [sys.executable, name, "launch", *flags, CHILD]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() == expected
