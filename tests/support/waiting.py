"""Waiting for another process to reach a point."""

import time


def wait_until(condition, process):
    """Fails if the process ends first."""
    while not condition():
        assert process.poll() is None, f"ended early with status {process.returncode}"
        time.sleep(0.02)
