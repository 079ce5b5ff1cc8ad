"""The one path from text to text, for commands, for Python and for evaluation during training."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from graftmt.config import Config, GenerateConfig
from graftmt.corpus.text import normalize
from graftmt.decoding.engine import Engine, EngineOptions, Hypothesis
from graftmt.decoding.length_cap import hit_cap
from graftmt.decoding.loading import open_checkpoint
from graftmt.decoding.settings import check_list_length, resolve_settings
from graftmt.decoding.splitting import split_to_fit
from graftmt.languages import language_code
from graftmt.tokenization.pair import Tokenizers

if TYPE_CHECKING:
    from transformers import PreTrainedModel

logger = logging.getLogger(__name__)

_UNSPACED_LANGUAGES = ("ja", "zh")
_LINES_NAMED = 5
_CAPS = ("max_length_ratio", "max_new_tokens")


class Translation(NamedTuple):
    text: str
    score: float
    """Log-probability over length to the power of the length penalty; for a split line, the mean of its pieces'."""


@dataclass
class Stats:
    """Counts of lines, since the translator was made."""

    lines: int = 0
    capped: int = 0
    """Their translation was stopped by the cap on its length."""
    split: int = 0
    """Too long for the model, and translated in pieces."""
    truncated: int = 0
    """Too long for a model that was trained on truncated input, and truncated likewise."""


class Translator:
    def __init__(self, engine: Engine, tokenizers: Tokenizers) -> None:
        self.engine = engine
        self.tokenizers = tokenizers
        self.stats = Stats()

    @classmethod
    def load(
        cls,
        path: str | Path,
        config: Config | None = None,
        *,
        device: str = "auto",
        engine: str = "auto",
        quantization: str | None = None,
        batch_tokens: int | None = None,
        low_latency: bool = False,
    ) -> "Translator":
        """Open a run, a checkpoint, an export or a hub id, on the fastest engine that keeps its output.

        `low_latency` puts every core on one batch, which suits a sentence at a time.
        """
        options = EngineOptions(device, engine, quantization, batch_tokens, low_latency)
        return cls(*open_checkpoint(path, config or Config(), options))

    @classmethod
    def from_model(
        cls,
        model: "PreTrainedModel",
        tokenizers: Tokenizers,
        generate: GenerateConfig | None = None,
        *,
        batch_sentences: int | None = None,
    ) -> "Translator":
        """Translate with a live model, leaving its mode and the random number generators as they were."""
        from graftmt.decoding.transformers_engine import TrainingEngine

        saved = model.generation_config.to_diff_dict()
        settings = resolve_settings(saved, tokenizers, generate or GenerateConfig(), model.config.to_dict())
        return cls(TrainingEngine(model, tokenizers, settings, batch_sentences=batch_sentences), tokenizers)

    def translate(self, sentences: Iterable[str], *, first_line: int = 1) -> list[str]:
        """One translation for each sentence, in order; a blank one stays blank. Warnings count from `first_line`."""
        return [best[0].text for best in self._translate(sentences, 1, False, first_line)]

    def translate_n_best(self, sentences: Iterable[str], count: int, *, first_line: int = 1) -> list[list[Translation]]:
        """The `count` best translations of each sentence, best first. A blank sentence has one, which is blank."""
        check_list_length(self.engine.settings, count)
        return self._translate(sentences, count, True, first_line)

    def loss(self, sources: Sequence[str], references: Sequence[str]) -> tuple[float, int]:
        """The summed loss and the number of target tokens. Text past the length limits is left out."""
        encoded = self.tokenizers.truncated_pairs(list(map(normalize, sources)), list(map(normalize, references)))
        # A blank source has no tokens under some tokenizers, and so nothing to attend to.
        if not (pairs := [(source, labels) for source, labels in encoded if source]):
            return 0.0, 0
        kept, labels = zip(*pairs, strict=True)
        return self.engine.loss(kept, labels), sum(map(len, labels))

    def _translate(
        self, sentences: Iterable[str], count: int, scored: bool, first_line: int
    ) -> list[list[Translation]]:
        if isinstance(sentences, str):
            raise TypeError("Pass a list of sentences, such as [sentence], rather than one string.")
        lines = {number: normalize(sentence) for number, sentence in enumerate(sentences, first_line)}
        pieces = self._encode({number: line for number, line in lines.items() if line})
        found = iter(self._search([piece for line in pieces.values() for piece in line], count, scored))
        hypotheses = {number: [next(found) for _ in line] for number, line in pieces.items()}

        settings = self.engine.settings
        capped = [
            number
            for number, line in hypotheses.items()
            if any(hit_cap(piece, best.ids, settings) for piece, (best, *_) in zip(pieces[number], line, strict=True))
        ]
        self.stats.lines += len(lines)
        self.stats.capped += len(capped)
        caps = ", ".join(f"generate.{key}={settings[key]}" for key in _CAPS if key in settings)
        _report(capped, f"output stopped at the cap on its length ({caps})")
        return [self._join(hypotheses[number]) if line else [Translation("", 0.0)] for number, line in lines.items()]

    def _encode(self, lines: dict[int, str]) -> dict[int, list[list[int]]]:
        """Each line as pieces within the model's limit; most lines are one piece."""
        tokenizers, limit = self.tokenizers, self.tokenizers.max_source_tokens
        encoded = tokenizers.encode_sources(list(lines.values())) if lines else []
        pieces = {number: [ids] for number, ids in zip(lines, encoded, strict=True)}
        overlong = [number for number, (ids,) in pieces.items() if len(ids) > limit]
        if tokenizers.overlong == "truncate":
            pieces |= {number: [tokenizers.truncate_source(pieces[number][0])] for number in overlong}
            self.stats.truncated += len(overlong)
            _report(overlong, f"truncated to the first {limit} tokens, as in this model's training")
        else:
            pieces |= {number: split_to_fit(lines[number], tokenizers.encode_sources, limit) for number in overlong}
            self.stats.split += len(overlong)
            _report(overlong, f"longer than {limit} tokens, so split and translated in pieces")
        return pieces

    def _search(self, sources: list[list[int]], count: int, scored: bool) -> list[list[Hypothesis]]:
        if self.engine.settings.get("do_sample"):
            return self.engine.search(sources, count, scored)
        distinct = {tuple(source): source for source in sources}
        found = dict(zip(distinct, self.engine.search(list(distinct.values()), count, scored), strict=True))
        return [found[tuple(source)] for source in sources]

    def _join(self, pieces: list[list[Hypothesis]]) -> list[Translation]:
        """A line's k-th translation is the k-th of each of its pieces."""
        unspaced = len(pieces) > 1 and language_code(self.tokenizers.target_lang or "") in _UNSPACED_LANGUAGES
        separator = "" if unspaced else " "
        translations = []
        for ranked in zip(*pieces, strict=False):
            text = separator.join(filter(None, self.tokenizers.decode([piece.ids for piece in ranked])))
            # A model can write a line break, which would shift every later line of the output.
            translations.append(Translation(" ".join(text.splitlines()), fmean(piece.score or 0 for piece in ranked)))
        return translations


def _report(numbers: list[int], what: str) -> None:
    if numbers:
        more = f" and {len(numbers) - _LINES_NAMED} more" if len(numbers) > _LINES_NAMED else ""
        named = ", ".join(map(str, numbers[:_LINES_NAMED]))
        logger.warning("%s %s%s: %s.", "Lines" if len(numbers) > 1 else "Line", named, more, what)
