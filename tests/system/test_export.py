import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ctranslate2
import pytest
import torch
from tokenizers import Tokenizer

from graftmt import Translator
from graftmt.cli.main import main
from graftmt.model.assembly import build_model
from graftmt.model.checkpoints import save_checkpoint
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.tiny import tiny_encoder
from tests.support.toy import toy_pairs, write_csv

PAIRS = toy_pairs(30, seed=1)
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


@pytest.fixture
def run(learnt_run):
    return learnt_run


def export(checkpoint, output, *options):
    return main(["export", str(checkpoint), "--output", str(output), *options])


def test_an_export_stands_alone_for_us_and_for_plain_ctranslate2(run, tmp_path, capsys):
    output = tmp_path / "export"
    assert export(run, output, "--generate.num_beams=2") == 0
    assert "30 of 30 translations equal" in capsys.readouterr().out
    shutil.rmtree(run)

    translator = Translator.load(output, device="cpu")
    assert (translator.translate(SOURCES), translator.engine.settings["num_beams"]) == (TARGETS, 2)
    source, target = (Tokenizer.from_file(str(output / side / "tokenizer.json")) for side in ("source_tokenizer", ""))
    (result,) = ctranslate2.Translator(str(output)).translate_batch([source.encode(SOURCES[0]).tokens])
    assert target.decode([target.token_to_id(token) for token in result.hypotheses[0]]) == TARGETS[0]
    assert main(["translate", str(output), "--generate.max_new_tokens=513"]) == 2
    assert "512 positions" in capsys.readouterr().err


def test_quantising_prints_its_cost_on_the_runs_validation_set(run, tmp_path, capsys):
    assert export(run, tmp_path / "export", "--quantization=int8") == 0
    assert "BLEU on run's validation set: 100.00 in float32, 100.00 in int8 (+0.00)" in capsys.readouterr().out
    assert ctranslate2.Translator(str(tmp_path / "export")).compute_type.startswith("int8")


def test_the_cost_can_be_measured_on_a_file(toy_checkpoint, tmp_path, capsys):
    assert export(toy_checkpoint, tmp_path / "unmeasured", "--quantization=float16") == 0
    assert "Give --data FILE to measure" in capsys.readouterr().out
    data = write_csv(tmp_path / "pairs.csv", [(source, f"{target} moon") for source, target in PAIRS])
    assert export(toy_checkpoint, tmp_path / "export", "--quantization=float16", "--data", str(data), "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert 0 < report["bleu"] == report["float32_bleu"] < 100
    assert report["measured"] == report["same_as_float32"] == len(PAIRS)


def test_only_an_earlier_export_is_overwritten_and_only_when_asked(run, tmp_path, capsys):
    assert export(run, tmp_path / "export") == 0
    assert export(run, tmp_path / "export") == 2
    assert export(run, tmp_path / "export", "--overwrite") == 0
    assert export(run, run / "final", "--overwrite") == 2
    assert "Choose another folder." in capsys.readouterr().err


@pytest.mark.parametrize("name", ["model.bin", "target_vocabulary.json", "config.json", "tokenizer.json"])
def test_an_export_with_a_truncated_file_is_named(run, tmp_path, capsys, name):
    folder = tmp_path / "export"
    assert export(run, folder) == 0
    (folder / name).write_bytes((folder / name).read_bytes()[:40])
    (source := tmp_path / "source.ko").write_text("하나\n", encoding="utf-8")
    capsys.readouterr()
    assert main(["translate", str(folder), f"--input={source}"]) == 2
    assert str(folder) in capsys.readouterr().err


def test_a_refused_export_leaves_no_folder(run, tmp_path, capsys):
    assert export(run, tmp_path / "export", "--generate.repetition_penalty=1.5") == 2
    assert "cannot honour generate.repetition_penalty" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [run]


def test_the_example_in_the_docs_takes_a_character_that_the_tokenizer_lacks(tiny_parts, tmp_path):
    # A Unigram tokenizer, unlike a WordPiece one, gives an unknown character's own text as its token.
    config = toy_config(encoder=tiny_encoder(tmp_path / "encoder", "xlm-roberta"), decoder=tiny_parts.decoder)
    tokenizers = load_tokenizers(config)
    torch.manual_seed(0)
    save_checkpoint(build_model(config, tokenizers).model, tokenizers, tmp_path / "model")
    assert export(tmp_path / "model", tmp_path / "ko2en-int8", "--generate.max_new_tokens=2") == 0

    docs = (Path(__file__).parents[2] / "docs/translating.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(import ctranslate2.*?)```", docs, re.DOTALL)
    script = example.replace("안녕하세요.", "됭 고양이") + "print(source.token_to_id('됭'), len(result.hypotheses))"
    assert "됭 고양이" in script
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).endswith("None 1\n")
