"""Fewer page faults on Linux, which take a fifth of a CPU training step: each page is zeroed on its first use."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The largest block that glibc will take from its heap.
_LARGEST_BLOCK = 2**25
_NEVER = -1


def ask_for_huge_pages() -> None:
    """For tensors too large for the heap, such as an embedding table's gradient. Torch reads this on first use."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc would hand each step's gradients back to the system, only to ask for as much in the next step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
    libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    try:
        yield
    finally:
        # Where glibc's own rule ends up, once large blocks have been freed.
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_BLOCK)
        libc.malloc_trim(0)
