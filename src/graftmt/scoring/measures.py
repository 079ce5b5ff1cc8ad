"""Each metric as sentence statistics that add up, so that any subset or resample is scored without rereading text."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Protocol

import regex
from sacrebleu.metrics import CHRF, TER
from sacrebleu.metrics.base import Metric

from graftmt.languages import language_code
from graftmt.scoring.words import SPACES, bleu_with

ROUGE_TYPES = ("rouge1", "rouge2", "rougeL")


class Measure(Protocol):
    def statistics(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
        """One row a sentence."""

    def scores(self, totals: list[float]) -> dict[str, float]:
        """The scores of any set of sentences, from the sum of their rows."""

    def signature(self) -> str:
        """What another scorer needs to reproduce the scores."""


class _Sacrebleu:
    """sacrebleu has no public form of these two steps. Tests hold the results to its command's."""

    def __init__(self, name: str, metric: Metric) -> None:
        self.name, self.metric = name, metric

    def statistics(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
        return self.metric._extract_corpus_statistics(hypotheses, references)

    def scores(self, totals: list[float]) -> dict[str, float]:
        return {self.name: self.metric._compute_score_from_stats(totals).score}

    def signature(self) -> str:
        return self.metric.get_signature().format()


class _Rouge:
    """The mean F-measure against the closest reference, from 0 to 100."""

    def __init__(self, target_lang: str, tokenizer: str) -> None:
        # It imports nltk, which takes a second.
        from rouge_score.rouge_scorer import RougeScorer
        from rouge_score.tokenizers import DefaultTokenizer

        # Published English figures use the stock tokenizer, which deletes everything but a-z and 0-9.
        words = None if (language_code(target_lang), tokenizer) == ("en", SPACES) else _UnicodeWords(tokenizer)
        self.scorer = RougeScorer(ROUGE_TYPES, tokenizer=words or DefaultTokenizer(use_stemmer=True))
        self.tokenization = f"tok:{words.name}|stem:no" if words else "tok:ascii|stem:porter"
        self.reference_count = 1

    def statistics(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
        self.reference_count = len(references)
        best = map(self.scorer.score_multi, zip(*references, strict=True), hypotheses)
        return [[1, *(scores[name].fmeasure for name in ROUGE_TYPES)] for scores in best]

    def scores(self, totals: list[float]) -> dict[str, float]:
        sentences, *sums = totals
        return {name: 100 * total / sentences for name, total in zip(ROUGE_TYPES, sums, strict=True)}

    def signature(self) -> str:
        return f"nrefs:{self.reference_count}|case:lc|{self.tokenization}|version:{version('rouge-score')}"


class _UnicodeWords:
    """Runs of letters, marks and digits in any script, split further where BLEU's tokenizer splits."""

    def __init__(self, tokenizer: str) -> None:
        self.split = bleu_with(tokenizer).tokenizer
        self.name = self.split.signature()

    def tokenize(self, text: str) -> list[str]:
        return regex.findall(r"[\p{L}\p{M}\p{N}]+", self.split(text).lower())


def make_measure(name: str, target_lang: str, tokenizer: str) -> Measure:
    if name == "rouge":
        return _Rouge(target_lang, tokenizer)
    return _Sacrebleu(name, bleu_with(tokenizer) if name == "bleu" else {"chrf": CHRF, "ter": TER}[name]())
