"""The one path from text to text, for commands, for Python and for evaluation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from graftmt.config import Config, GenerateConfig
from graftmt.corpus.text import normalize
from graftmt.decoding.confidence import confidences
from graftmt.decoding.engine import Engine, EngineOptions
from graftmt.decoding.loading import open_checkpoint
from graftmt.decoding.pipeline import Pipeline
from graftmt.decoding.search import Result
from graftmt.decoding.settings import check_list_length, resolve_settings
from graftmt.families import family_of
from graftmt.store.files import read_json
from graftmt.store.runs import find_checkpoint
from graftmt.text.direction import Direction
from graftmt.text.documents import find_passages, text_of, with_translations
from graftmt.text.flags import REASONS, FlagCounts
from graftmt.text.glossary import Glossary, read_glossary
from graftmt.text.layout import Sentence, split_line
from graftmt.tokenization.pair import Tokenizers

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class Translation(NamedTuple):
    text: str
    score: float
    """Log-probability over length to the power of the length penalty; for several sentences, the mean of theirs."""


@dataclass(frozen=True)
class Line:
    text: str
    confidence: float | None = None
    """From 0 to 1. None if it was not asked for, or if the model translated nothing."""
    flags: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter, repr=False)
    """The source's `numbers`, `spans` and `terms`, and how many the model itself kept: `numbers_kept` and so on."""


@dataclass
class Stats:
    """Counts of lines, since the translator was made."""

    lines: int = 0
    capped: int = 0
    """Their translation was stopped by the cap on its length."""
    split: int = 0
    """They held a sentence that was too long for the model, and was translated in pieces."""
    truncated: int = 0
    """Too long for a model that was trained on truncated input, and truncated likewise."""


class Translator:
    def __init__(
        self, engine: Engine, tokenizers: Tokenizers, *, raw: bool = False, glossary: Mapping[str, str] | None = None
    ) -> None:
        self.engine, self.tokenizers, self.stats = engine, tokenizers, Stats()
        self._direction = Direction(tokenizers.source_lang, tokenizers.target_lang)
        source, target = tokenizers.source_lang, tokenizers.target_lang
        # A summary need not hold all that its source does.
        self._is_summariser = bool(source and target) and source == target
        self._is_raw = raw or self._is_summariser
        self._pipeline = Pipeline(
            engine, tokenizers, self._direction, Glossary({**tokenizers.glossary, **(glossary or {})})
        )

    @classmethod
    def load(
        cls,
        path: str | Path,
        config: Config | None = None,
        *,
        raw: bool = False,
        glossary: str | Path | Mapping[str, str] | None = None,
        device: str = "auto",
        engine: str = "auto",
        quantization: str | None = None,
        batch_tokens: int | None = None,
        low_latency: bool = False,
    ) -> "Translator":
        """Open a run, a checkpoint, an export or a hub id, on the fastest engine that keeps its output.

        `raw` hands each line to the model as it is. `glossary` is a file or a mapping, and adds to the model's own.
        `low_latency` puts every core on one batch, which suits a sentence at a time.
        """
        config, options = config or Config(), EngineOptions(device, engine, quantization, batch_tokens, low_latency)
        if raw and "max_length_ratio" not in config.generate.model_fields_set:
            # Stock `generate` knows no such cap.
            config = config.with_settings("generate", {"max_length_ratio": None})
        opened, tokenizers = open_checkpoint(path, config, options)
        languages = tokenizers.source_lang, tokenizers.target_lang
        if isinstance(glossary, str | Path):
            glossary = read_glossary(glossary, *languages, config.data.encoding)
        summarises = not all(languages) and family_of(read_json(find_checkpoint(path) / "config.json")).summarises
        return cls(opened, tokenizers, raw=raw or summarises, glossary=glossary)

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

    def translate(self, lines: Iterable[str], *, first_line: int = 1) -> list[str]:
        """One translation for each line, in order. Flags are logged as warnings, which count from `first_line`."""
        found = self.translate_in_detail(lines, confidence=False)
        flagged = FlagCounts()
        for number, line in enumerate(found, first_line):
            flagged.add(number, line.flags)
        flagged.log()
        return [line.text for line in found]

    def translate_in_detail(self, lines: Iterable[str], *, confidence: bool = True) -> list[Line]:
        """Each line's translation with its confidence and its flags."""
        translated = self._translate(lines, 1, False)
        results = [result for parts in translated for part in parts if not isinstance(part, str) for result in part[:1]]
        measured = iter(confidences(self.engine, self.tokenizers, results) if confidence else ())
        found = []
        for parts in translated:
            best = [part[0] for part in parts if not isinstance(part, str)]
            lengths = [len(result.source) for result in best]
            mean = round(fmean([next(measured) for _ in best], lengths), 3) if confidence and best else None
            counts = sum((result.counts for result in best), Counter())
            found.append(Line(_joined(parts, 0), mean, _flags(parts), counts))
        return found

    def translate_document(self, text: str, format: str) -> str:
        """The same `srt`, `vtt` or `markdown` file, with its text translated."""
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
        found = self.translate_lines_of(lines, format, confidence=False)
        return "\n".join(line.text for line in found)

    def translate_lines_of(self, lines: Sequence[str], format: str, *, confidence: bool = True) -> list[Line]:
        """A document's lines. A paragraph's confidence and flags go with its first line."""
        passages = find_passages(lines, format)
        sources = [text_of(passage, lines, self.tokenizers.source_lang) for passage in passages]
        found = self.translate_in_detail(sources, confidence=confidence)
        by_line: dict[int, list[Line]] = {}
        for passage, line in zip(passages, found, strict=True):
            by_line.setdefault(passage[0].line, []).append(line)
        texts = [line.text if line.text != source else None for line, source in zip(found, sources, strict=True)]
        written = with_translations(lines, passages, texts)
        return [_merged(text, by_line.get(number, [])) for number, text in enumerate(written) if text is not None]

    def translate_n_best(self, lines: Iterable[str], count: int) -> list[list[Translation]]:
        """The `count` best translations of each line, best first. A line with nothing to translate has one."""
        check_list_length(self.engine.settings, count)
        lists = []
        for parts in self._translate(lines, count, True):
            sentences = [part for part in parts if not isinstance(part, str)]
            ranked = list(zip(*sentences, strict=False)) or [()]
            scores = [fmean([result.output.score for result in results] or [0]) for results in ranked]
            lists.append([Translation(_joined(parts, rank), score) for rank, score in enumerate(scores)])
        return lists

    def loss(self, sources: Sequence[str], references: Sequence[str]) -> tuple[float, int]:
        """The summed loss and the number of target tokens. Text past the length limits is left out."""
        encoded = self.tokenizers.truncated_pairs(list(map(normalize, sources)), list(map(normalize, references)))
        # A blank source has no tokens under some tokenizers, and so nothing to attend to.
        if not (pairs := [(source, labels) for source, labels in encoded if source]):
            return 0.0, 0
        kept, labels = zip(*pairs, strict=True)
        return sum(self.engine.losses(kept, labels)), sum(map(len, labels))

    def _translate(self, lines: Iterable[str], count: int, scored: bool) -> list[list[str | list[Result]]]:
        """Each line as text that stays, and the `count` best results for each of its sentences."""
        if isinstance(lines, str):
            raise TypeError("Pass a list of sentences, such as [sentence], rather than one string.")
        translated: list[list[str | list[Result]]]
        if self._is_raw:
            texts = [normalize(line) if self._is_summariser or not line.strip() else line for line in lines]
            raw = iter(self._pipeline.translate_raw(list(filter(None, texts)), count, scored, not self._is_summariser))
            translated = [[next(raw)] if text else [] for text in texts]
        else:
            layouts = [split_line(line, self._direction) for line in lines]
            sentences = [part for parts in layouts for part in parts if isinstance(part, Sentence)]
            found = iter(self._pipeline.translate(sentences, count, scored))
            translated = [[part if isinstance(part, str) else next(found) for part in parts] for parts in layouts]
        self.stats.lines += len(translated)
        for flag in (flag for parts in translated for flag in _flags(parts) if hasattr(self.stats, flag)):
            setattr(self.stats, flag, getattr(self.stats, flag) + 1)
        return translated


def _joined(parts: list[str | list[Result]], rank: int) -> str:
    return "".join(part if isinstance(part, str) else part[rank].text for part in parts)


def _flags(parts: list[str | list[Result]]) -> list[str]:
    raised = {flag for part in parts if not isinstance(part, str) for flag in part[0].flags}
    return [flag for flag in REASONS if flag in raised]


def _merged(text: str, passages: list[Line]) -> Line:
    confidence = min((line.confidence for line in passages if line.confidence is not None), default=None)
    flags = [flag for flag in REASONS if any(flag in line.flags for line in passages)]
    return Line(text, confidence, flags, sum((line.counts for line in passages), Counter()))
