"""How many cores to work on."""

import os

import psutil


def usable_cores() -> int:
    """OMP_NUM_THREADS, else the physical cores that this process may use."""
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(threads):
        return int(threads)
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(physical, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else physical
