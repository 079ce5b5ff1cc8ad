import json
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from graftmt import Translator
from graftmt.cli.main import COMMANDS, main
from graftmt.decoding import loading
from tests.support.jobs import logged, read, toy_arguments, train_here
from tests.support.tiny import tiny_decoder
from tests.support.toy import toy_pairs, write_csv

ROOT = Path(__file__).parents[2]
STOCK_TRANSLATE = """
import json, sys
sys.modules["graftmt"] = sys.modules["peft"] = None
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
folder, sentences = sys.argv[1], json.load(sys.stdin)
source = AutoTokenizer.from_pretrained(folder, subfolder="source_tokenizer")
model = AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=True)
output = model.generate(**source(sentences, padding=True, return_tensors="pt"))
print(json.dumps(AutoTokenizer.from_pretrained(folder).batch_decode(output, skip_special_tokens=True)))
"""


def run(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture(scope="module")
def trained(tiny_parts, toy_csv, tmp_path_factory):
    """The main command, on the shipped config with its defaults but for the rates and the epochs."""
    folder = tmp_path_factory.mktemp("trained")
    test = write_csv(folder / "test.csv", toy_pairs(40, seed=9, lengths=(4, 5)))
    settings = {
        "model.encoder": tiny_parts.encoder,
        "model.decoder": tiny_parts.decoder,
        "data.train": toy_csv,
        "data.test": test,
        "train.learning_rate": 3e-3,
        "train.bridge_learning_rate": 3e-3,
        "train.num_train_epochs": 8,
        "train.eval_steps": 0.5,
    }
    launch = [sys.executable, "-m", "accelerate.commands.launch", ROOT / "train.py", "--config", "ko2en.yaml"]
    process = run(*launch, *(f"--{key}={value}" for key, value in settings.items()), cwd=folder)
    return folder / "runs" / "ko2en", process


def test_a_tiny_model_learns_the_toy_task(trained):
    folder, process = trained
    results = read(folder)
    assert results["scores"]["test"]["bleu"] > 90
    assert results["scores"]["test"]["bleu_signature"].startswith("nrefs:1|")
    assert results["best_score"] == max(logged(folder, "eval_bleu").values())
    assert not results["source_check"]["source_ignored"]
    parts = results["seconds"]
    assert results["command_seconds"] == pytest.approx(sum(parts.values())) and min(parts.values()) > 0
    assert results["train_seconds"] == pytest.approx(parts["fit"] + parts["training"])
    assert read(folder / "final", "generation_config.json")["max_length_ratio"] == 2
    assert "graftmt translate runs/ko2en" in process.stdout
    assert "Fitted the bridge" in process.stderr and "wandb sync" in process.stderr
    assert "starter" not in (folder / "config.yaml").read_text()
    assert {"report.html", "samples.jsonl", "translations"} <= {path.name for path in folder.iterdir()}


def test_every_checkpoint_has_both_tokenizers_the_special_ids_and_float32_weights(trained):
    folder, _ = trained
    for checkpoint in [folder / "final", *folder.glob("checkpoint-*")]:
        record = read(checkpoint, "graftmt.json")
        expected = {"decoder_start_token_id": record["start_id"], "eos_token_id": record["eos_id"]}
        expected["pad_token_id"] = record["pad_id"]
        for name in ("config.json", "generation_config.json"):
            assert {key: read(checkpoint, name)[key] for key in expected} == expected
        assert (checkpoint / "tokenizer.json").is_file() and (checkpoint / "source_tokenizer/tokenizer.json").is_file()
        saved = [weight for file in checkpoint.glob("*.safetensors") for weight in load_file(file).values()]
        assert {str(weight.dtype) for weight in saved} == {"float32"}


def test_stock_transformers_gives_the_same_translations_without_this_package(trained):
    folder, _ = trained
    sources = [source for source, _ in toy_pairs(40, seed=9, lengths=(4, 5))]
    stock = run(sys.executable, "-c", STOCK_TRANSLATE, folder / "final", input=json.dumps(sources))
    assert json.loads(stock.stdout) == (folder / "translations/test.txt").read_text().splitlines()


def test_stock_transformers_runs_a_llama_graft_without_this_package_or_peft(toy_command, run_folder, tmp_path):
    assert train_here(toy_command(model__decoder=tiny_decoder(tmp_path / "llama", "llama"), model__lora=4)) == 0
    sources = [source for source, _ in toy_pairs(10, seed=9)]
    stock = run(sys.executable, "-c", STOCK_TRANSLATE, run_folder / "final", input=json.dumps(sources))
    wanted, load = json.loads(stock.stdout), partial(Translator.load, run_folder, raw=True, device="cpu")
    assert load(engine="transformers").translate(sources) == wanted
    # After a forced token, CTranslate2's beams pass over an empty translation unless it is the likeliest.
    assert any(wanted) and all(one in ("", other) for one, other in zip(wanted, load().translate(sources), strict=True))


def test_the_final_scores_load_convert_and_translate_nothing_twice(toy_command, run_folder, monkeypatch, capsys):
    loads, searched = [], []
    load, search = loading.load_model, Translator._results
    monkeypatch.setattr(loading, "load_model", lambda *given: loads.append(given) or load(*given))
    monkeypatch.setattr(
        Translator, "_results", lambda self, rows, *rest: searched.extend(rows) or search(self, rows, *rest)
    )
    assert train_here(toy_command(eval_steps=None, save_steps=None, eval_samples=5, use_cpu=True)) == 0
    assert (len(loads), len(searched)) == (1, 13)
    assert list(logged(run_folder, "eval_bleu").values()) == [read(run_folder)["best_score"]]
    assert Translator.load(run_folder, device="cpu").engine.name == "ctranslate2"
    assert capsys.readouterr().err.count("Converting the model for") == 1


def test_the_summary_survives_a_stdout_in_a_windows_code_page(graftmt, toy_command, finished):
    assert "source" in (summary := graftmt("train", *toy_command(), env={"PYTHONIOENCODING": "cp1252"}).stdout)
    assert read(finished)["samples"][0]["source"] in summary


def test_a_run_says_so_when_its_model_ignores_the_source(tiny_parts, tmp_path, capfd):
    sources, targets = map(list, zip(*toy_pairs(400), strict=True))
    random.Random(0).shuffle(targets)
    corpus = write_csv(tmp_path / "shuffled.csv", zip(sources, targets, strict=True))
    assert train_here(toy_arguments(tiny_parts, corpus, tmp_path / "run", max_steps=30, eval_steps=30)) == 0
    assert read(tmp_path / "run")["source_check"]["source_ignored"]
    message = capfd.readouterr().err
    assert "barely uses its source" in message
    flags = message.partition("(graftmt pairs FILE ")[2].partition(")")[0].split()
    assert main(["pairs", str(corpus), *flags]) == 0
    assert targets[0] in capfd.readouterr().out


def test_the_loss_alone_can_rank_checkpoints(toy_command, run_folder):
    assert train_here(toy_command(metrics="[]", metric_for_best_model="loss", max_steps=2)) == 0
    assert read(run_folder)["best_score"] == logged(run_folder, "eval_loss")[2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--data.train=missing.csv", "data.train"),
        ("--train.num_train_epoch=2", "train.num_train_epochs"),
        ("--generate.num_beam=2", "generate.num_beams"),
        ("--train.metrics=[]", "train.metric_for_best_model=loss"),
    ],
)
def test_a_mistake_is_refused_before_any_model_loads(override, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert train_here(["--config", "ko2en.yaml", "--model.encoder=./no-such-model", override]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_cache_size_that_the_final_scores_would_refuse_is_refused_first(toy_command, run_folder, monkeypatch):
    monkeypatch.setenv("GRAFTMT_MODEL_CACHE_GB", "10GB")
    assert train_here(toy_command()) == 2
    assert not run_folder.exists()


def test_help_never_imports_torch():
    script = f"""
import contextlib, sys
from graftmt.cli.main import main
for command in {[[], *([name] for name in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert "torch" not in sys.modules
"""
    assert run(sys.executable, "-c", script).stdout.count("usage: graftmt") == len(COMMANDS) + 1


def test_a_wheel_holds_the_configs_and_the_starter_corpus(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "zipfile", "--extract", wheel, tmp_path / "site")
    script = """
import graftmt, graftmt.config, graftmt.corpus.reader as reader
data = graftmt.config.load_config("ko2en.yaml").data
words = [len(pair.target.split()) for pair in reader.read_pairs(data.train, data)]
assert len(words) >= 2500 and 3 <= min(words) and max(words) <= 25
print(graftmt.config.loading.SHIPPED_CONFIGS)
"""
    found = run(sys.executable, "-c", script, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert Path(found.stdout.strip()) == tmp_path / "site" / "graftmt" / "configs"
