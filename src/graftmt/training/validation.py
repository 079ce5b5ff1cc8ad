"""Scores on a fixed sample of each validation set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from accelerate.utils import gather_object
from transformers import PreTrainedModel

from graftmt.config.resolved import RunSettings
from graftmt.corpus.splits import TextPairs, sample_of
from graftmt.decoding.translator import Translator
from graftmt.evaluation.metric import compute_scores
from graftmt.evaluation.scorer import Scorer
from graftmt.tokenization.pair import Tokenizers

SHOWN_SAMPLES = 8


@dataclass(frozen=True)
class Validated:
    scores: dict[str, float]
    """`eval_bleu` and `eval_loss` for the first set, `eval_NAME_bleu` for each further one, and so on."""
    samples: list[dict[str, str]]


def samples_to_show(pairs: TextPairs, translations: Sequence[str]) -> list[dict[str, str]]:
    rows = zip(pairs.sources[:SHOWN_SAMPLES], pairs.references, translations, strict=False)
    return [dict(zip(("source", "reference", "translation"), row, strict=True)) for row in rows]


class Validator:
    def __init__(self, sets: Mapping[str, TextPairs], tokenizers: Tokenizers, config: RunSettings) -> None:
        self._sets = {name: sample_of(pairs, config.train.eval_samples) for name, pairs in sets.items()}
        self._tokenizers = tokenizers
        self._config = config

    def score_model(self, model: PreTrainedModel, rank: int = 0, processes: int = 1) -> Validated:
        limit = self._config.train.trainer_keys.get("per_device_eval_batch_size")
        translator = Translator.from_model(model, self._tokenizers, self._config.generate, batch_sentences=limit)
        return self.score(Scorer(translator, confidence=False), rank, processes)

    def score(self, scorer: Scorer, rank: int = 0, processes: int = 1) -> Validated:
        """Each of `processes` takes its own rows, and all of them return the same result."""
        scores: dict[str, float] = {}
        samples: list[dict[str, str]] = []
        for name, pairs in self._sets.items():
            sources, references = pairs.sources[rank::processes], pairs.references[rank::processes]
            share = (scorer.translate(sources), *scorer.loss(sources, references))
            outputs, losses, tokens = zip(*(gather_object([share]) if processes > 1 else [share]), strict=True)
            translations = [outputs[row % processes][row // processes] for row in range(len(pairs.sources))]

            found = compute_scores(
                translations, pairs.references, self._tokenizers.target_lang or "", self._config.train.metrics
            )
            found["loss"] = sum(losses) / max(sum(tokens), 1)
            prefix = f"eval_{name}_" if scores else "eval_"
            scores |= {prefix + key: value for key, value in found.items() if not isinstance(value, str)}
            samples = samples or samples_to_show(pairs, translations)
        return Validated(scores, samples)
