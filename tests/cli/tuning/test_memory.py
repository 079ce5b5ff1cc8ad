import platform
import subprocess
import sys

import pytest

STEPS = """
import resource
from graftmt.cli.tuning.memory import memory_tuned

def step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    gradients = [b"x" * 2**20 for _ in range(200)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with memory_tuned():
    inside = step(), step()
print(*inside, step())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_step_reuses_the_pages_of_the_last_until_training_ends():
    first, second, afterwards = map(int, subprocess.check_output([sys.executable, "-c", STEPS]).split())
    assert second < first / 10
    assert afterwards > first / 2
