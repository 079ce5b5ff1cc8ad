"""What the baselines share. They run no graftmt code, and one of them runs in another environment."""

import csv
import gzip
from pathlib import Path

import sacrebleu
import torch


def read_pairs(path: Path, languages: list[str]) -> tuple[list[str], list[str]]:
    """A CSV file whose header names the languages, or the stem of two line-aligned files, which may be gzipped."""
    if path.suffix != ".csv":
        return _lines(path, languages[0]), _lines(path, languages[1])
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row[languages[0]] for row in rows], [row[languages[1]] for row in rows]


def _lines(stem: Path, language: str) -> list[str]:
    (path,) = stem.parent.glob(f"{stem.name}.{language}*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8", newline="\n") as file:
        return [line.strip() for line in file]


def has_bf16() -> bool:
    return torch.cuda.is_bf16_supported() if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported()


def bleu_and_chrf(translations: list[str], references: list[str]) -> dict[str, float]:
    return {
        "bleu": sacrebleu.corpus_bleu(translations, [references]).score,
        "chrf": sacrebleu.corpus_chrf(translations, [references]).score,
    }
