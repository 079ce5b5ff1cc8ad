import os
import shutil

import pytest

from graftmt.decoding.ctranslate.cache import cached_conversion
from graftmt.decoding.engine import Unsupported


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model.safetensors").write_bytes(b"first")
    return tmp_path


def convert(checkpoint, variant="float32", error=None):
    """The folder, and whether it had to be made."""
    calls = []

    def write(folder):
        calls.append(folder)
        (folder / "model.bin").write_bytes(bytes(400))
        if error:
            raise error

    with cached_conversion(checkpoint, variant, write) as folder:
        return folder, bool(calls)


def test_a_conversion_is_reused_until_the_weights_change(checkpoint):
    assert [convert(checkpoint)[1] for _ in range(2)] == [True, False]
    weights, other = checkpoint / "model.safetensors", checkpoint / "other"
    other.write_bytes(b"later")
    shutil.copystat(weights, other)
    other.replace(weights)
    assert convert(checkpoint)[1]


def test_the_least_recently_used_goes_when_the_cap_is_passed(checkpoint, monkeypatch):
    monkeypatch.setenv("GRAFTMT_MODEL_CACHE_GB", "1e-6")
    first, second = (convert(checkpoint, variant)[0] for variant in "ab")
    for folder, time in {first: 1, second: 2}.items():
        os.utime(folder, (time, time))
    convert(checkpoint, "a")
    third, _ = convert(checkpoint, "c")
    assert [folder.exists() for folder in (first, second, third)] == [True, False, True]


def test_an_interrupted_conversion_leaves_nothing(checkpoint):
    with pytest.raises(KeyboardInterrupt):
        convert(checkpoint, error=KeyboardInterrupt())
    assert not list(checkpoint.rglob("model.bin"))
    assert convert(checkpoint)[1]


def test_a_refusal_is_remembered(checkpoint):
    for error in (Unsupported("no such layer"), None):
        with pytest.raises(Unsupported, match="no such layer"):
            convert(checkpoint, error=error)
