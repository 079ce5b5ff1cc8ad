"""Whether CTranslate2 can use a GPU, found out without importing torch."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

import ctranslate2

from graftmt.errors import Unsupported

# CTranslate2's wheels open this library on first use, but do not hold it.
_WHEEL_FOLDER, _CUBLAS = ("bin", "cublas64_12.dll") if sys.platform == "win32" else ("lib", "libcublas.so.12")


def has_gpu() -> bool:
    return ctranslate2.get_cuda_device_count() > 0


def load_cuda_libraries() -> None:
    """From the system, else from NVIDIA's wheel, whose folder the dynamic loader does not search."""
    if not has_gpu():
        raise Unsupported("CTranslate2 finds no CUDA device")
    wheels = find_spec("nvidia")
    folders = (wheels.submodule_search_locations or []) if wheels else []
    for library in [_CUBLAS, *(str(Path(folder, "cublas", _WHEEL_FOLDER, _CUBLAS)) for folder in folders)]:
        try:
            ctypes.CDLL(library)
        except OSError:
            continue
        return
    raise Unsupported(f"CTranslate2 cannot load {_CUBLAS} (`pip install nvidia-cublas-cu12` provides it)")
