import os
import shutil
from functools import partial

import pytest

from graftmt import Translator
from graftmt.decoding.ctranslate.cache import cached_conversion
from graftmt.errors import Unsupported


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


def test_a_failed_conversion_is_tried_again(checkpoint):
    with pytest.raises(Unsupported, match="out of memory"):
        convert(checkpoint, error=Unsupported("out of memory"))
    assert [convert(checkpoint)[1] for _ in range(2)] == [True, False]


def test_a_cache_with_any_file_truncated_or_gone_is_converted_again(toy_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path))
    Translator.load(toy_checkpoint, device="cpu")
    files = sorted(file for file in tmp_path.glob("ctranslate2/*/**/*") if file.is_file())
    assert len(files) > 3
    for damage in [files[0].unlink, *(partial(os.truncate, file, 10) for file in files)]:
        damage()
        translator = Translator.load(toy_checkpoint, device="cpu")
        assert (translator.engine.name, translator.translate(["고양이 물"])) == ("ctranslate2", ["cat water"])


def test_eviction_spares_what_we_did_not_write(checkpoint, monkeypatch):
    monkeypatch.setenv("GRAFTMT_MODEL_CACHE_GB", "0")
    (mine := checkpoint / "cache/ctranslate2/my-model").mkdir(parents=True)
    (mine / "model.bin").write_text("mine")
    convert(checkpoint)
    assert (mine / "model.bin").read_text() == "mine"
