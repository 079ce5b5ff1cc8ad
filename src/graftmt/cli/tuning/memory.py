"""Fewer page faults on Linux, which take a fifth of a CPU training step: each page is zeroed on its first use."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_USUAL_MMAP_MAX = 65536
# The largest block that glibc would otherwise take from its heap.
_LARGEST_BLOCK = 2**25
_NEVER = -1
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def memory_tuned() -> Iterator[None]:
    """glibc would hand each step's large tensors back to the system, only to ask for as much in the next step."""
    # For large tensors, such as an embedding table's gradient. Torch reads this on first use.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if not _LIBC:
        yield
        return
    _LIBC.mallopt(_M_MMAP_MAX, 0)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    try:
        yield
    finally:
        # Where glibc's own rule ends up, once large blocks have been freed.
        _LIBC.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_BLOCK)
        _LIBC.malloc_trim(0)
