import shutil

import ctranslate2
import pytest
import torch

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.decoding import loading
from graftmt.errors import Unsupported, UserError
from tests.support.toy import toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(10, seed=1), strict=True))


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_the_default_is_ctranslate2_and_writes_nothing_to_the_checkpoint(toy_checkpoint, tmp_path):
    checkpoint = shutil.copytree(toy_checkpoint, tmp_path / "checkpoint")
    before = listing(checkpoint)
    translator = Translator.load(checkpoint, device="cpu")
    assert (translator.engine.name, translator.translate(SOURCES)) == ("ctranslate2", TARGETS)
    assert listing(checkpoint) == before


def test_without_a_cache_to_write_to_it_runs_on_transformers(toy_checkpoint, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path / "file"))
    translator = Translator.load(toy_checkpoint, device="cpu")
    assert (translator.engine.name, translator.translate(SOURCES)) == ("transformers", TARGETS)


def test_a_checkpoint_from_plain_transformers_needs_only_its_tokenizers(toy_checkpoint, tiny_parts, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(toy_checkpoint / name, tmp_path)
    with pytest.raises(UserError, match=r"model\.source_tokenizer"):
        Translator.load(tmp_path)
    tokenizers = [f"--model.source_tokenizer={tiny_parts.encoder}", f"--model.target_tokenizer={tiny_parts.decoder}"]
    translator = Translator.load(tmp_path, load_config(None, tokenizers), device="cpu")
    assert translator.engine.name == "ctranslate2"
    assert [text.strip() for text in translator.translate(SOURCES)] == TARGETS


@pytest.mark.parametrize(("torch_device", "engine"), [("cuda", "transformers"), ("cpu", "ctranslate2")])
def test_a_gpu_whose_libraries_do_not_load_is_left_to_torch(toy_checkpoint, monkeypatch, torch_device, engine):
    def fail():
        raise Unsupported("no cuBLAS")

    moved_to = []
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(loading.cuda, "load_cuda_libraries", fail)
    monkeypatch.setattr(loading, "torch_device", lambda _: torch_device)
    monkeypatch.setattr(torch.nn.Module, "to", lambda model, device, _: moved_to.append(device) or model)
    assert Translator.load(toy_checkpoint).engine.name == engine
    assert moved_to == ["cuda"] * (engine == "transformers")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("quantization", [None, "float16"])
def test_a_gpu_is_used_when_there_is_one(toy_checkpoint, quantization):
    translator = Translator.load(toy_checkpoint, quantization=quantization)
    assert translator.engine.device.startswith("cuda")
    assert translator.translate(SOURCES) == TARGETS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "no device 'gpu'"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"engine": "onnx"}, "no engine"),
        ({"quantization": "int4"}, "no quantization"),
        ({"quantization": "int8", "engine": "transformers"}, "Only CTranslate2"),
        ({"batch_tokens": 0}, "batch-tokens"),
    ],
)
def test_bad_options_are_refused(toy_checkpoint, options, message):
    with pytest.raises(UserError, match=message):
        Translator.load(toy_checkpoint, **options)


@pytest.mark.parametrize(
    ("kept", "slip", "advice", "followed"),
    [
        ([], ["--generate.temperature=0.5"], "since generate.do_sample is not true. Remove it", []),
        (["--generate.num_beams=1"], ["--generate.length_penalty=2"], "since generate.num_beams is 1. Remove it", []),
        ([], ["--generate.decoder_start_token_id=7"], "is fixed at", []),
        ([], ["--generate.pad_token_id=7"], "is fixed at", []),
        (["--generate.max_new_tokens=20"], ["--generate.max_length=3"], "generate.max_length has no effect", []),
        ([], ["--generate.forced_bos_token_id=99999"], "ids end at", []),
        ([], ["--generate.output_scores=true"], "`translate --n-best` gives scores", ["--n-best=2"]),
        (["--n-best=5"], [], "Raise generate.num_beams", ["--generate.num_beams=5"]),
        ([], ["--generate.max_new_tokens=513"], "has 512 positions. Lower it", ["--generate.max_new_tokens=512"]),
        ([], ["--data.max_source_tokens=513"], "Lower it to 512", ["--data.max_source_tokens=512"]),
        ([], ["--device=cuda:99"], "Use --device auto or --device cpu", ["--device=cpu"]),
        (["--quantization=int8"], ["--engine=transformers"], "Remove --engine or --quantization", []),
        (["--generate.repetition_penalty=1.1"], ["--engine=ctranslate2"], "Remove --engine and --quantization", []),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused_and_the_advice_works(
    toy_checkpoint, tmp_path, capsys, kept, slip, advice, followed
):
    (tmp_path / "a.ko").write_text(SOURCES[0], encoding="utf-8")
    command = ["translate", str(toy_checkpoint), "--input", str(tmp_path / "a.ko"), *kept]
    assert main([*command, *slip]) == 2
    assert advice in capsys.readouterr().err
    assert main([*command, *followed]) == 0
    assert TARGETS[0] in capsys.readouterr().out
