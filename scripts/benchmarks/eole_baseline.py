"""A small Transformer trained from scratch by Eole for a given time. Run it with the Python of Eole's own environment.

    python -m venv eole && eole/bin/pip install eole==0.6.4 aiohttp
    eole/bin/python scripts/benchmarks/eole_baseline.py --train train.csv --score dev.csv test.csv --seconds 300

Prints one JSON object. The CSV files have a header that names the two languages.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import yaml
from plain import bleu_and_chrf, has_bf16, read_pairs

EOLE = Path(sys.executable).with_name("eole")
PIECES = 4000
TIMING_STEPS = 100


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--score", type=Path, nargs="*", default=[])
    parser.add_argument("--languages", nargs=2, default=["ko", "en"])
    parser.add_argument("--seconds", type=float, required=True)
    return parser.parse_args()


def recipe(steps: int, dtype: str) -> dict[str, Any]:
    """The usual shape for a few thousand pairs: small, with much dropout and a small vocabulary."""
    return {
        "seed": 42,
        "report_every": steps,
        "src_vocab": "source.vocab",
        "tgt_vocab": "target.vocab",
        "data": {"corpus_1": {"path_src": "source.pieces", "path_tgt": "target.pieces"}},
        "model": {
            "architecture": "transformer",
            "layers": 3,
            "heads": 4,
            "hidden_size": 256,
            "transformer_ff": 1024,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": 256, "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": {
            "model_path": f"model-{steps}-{dtype}",
            "train_steps": steps,
            "save_checkpoint_steps": 0,
            "compute_dtype": dtype,
            "num_workers": 0,
            "bucket_size": 8192,
            "batch_type": "tokens",
            "normalization": "tokens",
            "batch_size": 1024,
            "optim": "adam",
            "adam_beta2": 0.98,
            "learning_rate": 1.5e-3,
            "decay_method": "cosine",
            "warmup_steps": steps // 10,
            "max_grad_norm": 1,
            "dropout": [0.2],
            "attention_dropout": [0.0],
            "label_smoothing": 0.1,
            "param_init_method": "xavier_uniform",
            "log_attention_entropy": False,
        },
    }


def eole(folder: Path, *arguments: str) -> str:
    finished = subprocess.run([EOLE, *arguments], cwd=folder, text=True, capture_output=True)
    print(finished.stdout, finished.stderr, file=sys.stderr)
    finished.check_returncode()
    return finished.stdout + finished.stderr


def train(folder: Path, steps: int, dtype: str) -> float:
    """Returns the seconds that Eole reports for its training loop."""
    (folder / "train.yaml").write_text(yaml.safe_dump(recipe(steps, dtype)))
    return float(re.findall(r"(\d+) sec;", eole(folder, "train", "-config", "train.yaml"))[-1])


def write_pieces(path: Path, tokenizer: Any, texts: list[str]) -> None:
    lines = (" ".join(pieces) + "\n" for pieces in tokenizer.encode(texts, out_type=str))
    path.write_text("".join(lines), encoding="utf-8")


def learn_pieces(prefix: Path, texts: list[str]) -> Any:
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_prefix=prefix, vocab_size=PIECES, model_type="bpe", minloglevel=2
    )
    tokenizer = sentencepiece.SentencePieceProcessor(f"{prefix}.model")
    # Eole adds control tokens of its own.
    pieces = (tokenizer.id_to_piece(id_) for id_ in range(tokenizer.eos_id() + 1, len(tokenizer)))
    prefix.with_suffix(".vocab").write_text("".join(f"{piece}\t1\n" for piece in pieces), encoding="utf-8")
    write_pieces(prefix.with_suffix(".pieces"), tokenizer, texts)
    return tokenizer


def run(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    sources, targets = read_pairs(options.train, options.languages)
    source_tokenizer = learn_pieces(folder / "source", sources)
    target_tokenizer = learn_pieces(folder / "target", targets)
    # The learning rate falls to zero at the last step, so the steps that fit the time are counted first.
    dtypes = ["fp32", "bf16"] if has_bf16() else ["fp32"]
    seconds, dtype = min((train(folder, TIMING_STEPS, dtype), dtype) for dtype in dtypes)
    steps = round(options.seconds * TIMING_STEPS / seconds)
    result: dict[str, Any] = {
        "steps": steps,
        "dtype": dtype,
        "train_seconds": train(folder, steps, dtype),
        "scores": {},
    }
    for path in options.score:
        sources, references = read_pairs(path, options.languages)
        write_pieces(folder / "input", source_tokenizer, sources)
        files = ["-model_path", f"model-{steps}-{dtype}", "-src", "input", "-output", "output"]
        eole(folder, "predict", *files, "-beam_size", "4", "-max_length", "80")
        lines = (folder / "output").read_text(encoding="utf-8").splitlines()
        translations = [target_tokenizer.decode(line.split()) if line else "" for line in lines]
        result["scores"][path.stem] = bleu_and_chrf(translations, references)
    return result


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(run(parse_arguments(), Path(scratch))))
