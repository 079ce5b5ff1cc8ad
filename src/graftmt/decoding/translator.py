"""The one path from text to text, for commands, for Python and for evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from graftmt.config import Config, GenerateConfig
from graftmt.corpus.text import normalize
from graftmt.decoding.confidence import confidences
from graftmt.decoding.engine import Engine, EngineOptions
from graftmt.decoding.loading import open_checkpoint
from graftmt.decoding.pipeline import Pipeline
from graftmt.decoding.results import Line, joined_line, merged
from graftmt.decoding.search import Result
from graftmt.decoding.settings import check_list_length, resolve_settings
from graftmt.families import family_of
from graftmt.store.files import read_json
from graftmt.store.runs import find_checkpoint
from graftmt.text.direction import Direction
from graftmt.text.documents import find_passages, text_of, with_translations
from graftmt.text.flags import FlagCounts, in_order
from graftmt.text.glossary import Glossary, read_glossary
from graftmt.text.layout import Layout, Sentence, filled, sentences_in, split_line
from graftmt.tokenization.pair import Tokenizers

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class Translation(NamedTuple):
    text: str
    score: float
    """Log-probability over length to the power of the length penalty; for several sentences, the mean of theirs."""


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
        layouts = self._layouts(lines)
        found = iter(self.translate_sentences(sentences_in(layouts), confidence=confidence))
        translated = [joined_line(parts, found) for parts in layouts]
        self._count([line.flags for line in translated])
        return translated

    def split(self, line: str) -> Layout:
        if not self._is_raw:
            return split_line(line, self._direction)
        text = normalize(line) if self._is_summariser or not line.strip() else line
        return [Sentence(text, ())] if text else []

    def translate_sentences(
        self, sentences: Sequence[Sentence], *, confidence: bool = True, alternatives: int = 0
    ) -> list[Line]:
        """The sentences that `split` gives. There are no more `alternatives` than the beam holds."""
        found = self._results(sentences, min(1 + alternatives, self.engine.settings["num_beams"]), False)
        best = [results[0] for results in found]
        measured = confidences(self.engine, self.tokenizers, best) if confidence else [None] * len(best)
        return [
            Line(first.text, chance, in_order(first.flags), first.counts, [other.text for other in others])
            for (first, *others), chance in zip(found, measured, strict=True)
        ]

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
        return [merged(text, by_line.get(number, [])) for number, text in enumerate(written) if text is not None]

    def translate_n_best(self, lines: Iterable[str], count: int) -> list[list[Translation]]:
        """The `count` best translations of each line, best first. A line with nothing to translate has one."""
        check_list_length(self.engine.settings, count)
        layouts = self._layouts(lines)
        found = iter(self._results(sentences_in(layouts), count, True))
        lists, flags = [], []
        for parts in layouts:
            sentences = [next(found) for _ in sentences_in([parts])]
            flags.append({flag for results in sentences for flag in results[0].flags})
            best = []
            for results in list(zip(*sentences, strict=False)) or [()]:
                score = fmean([result.output.score for result in results] or [0])
                best.append(Translation(filled(parts, [result.text for result in results]), score))
            lists.append(best)
        self._count(flags)
        return lists

    def loss(self, sources: Sequence[str], references: Sequence[str]) -> tuple[float, int]:
        """The summed loss and the number of target tokens. Text past the length limits is left out."""
        encoded = self.tokenizers.truncated_pairs(list(map(normalize, sources)), list(map(normalize, references)))
        # A blank source has no tokens under some tokenizers, and so nothing to attend to.
        if not (pairs := [(source, labels) for source, labels in encoded if source]):
            return 0.0, 0
        kept, labels = zip(*pairs, strict=True)
        return sum(self.engine.losses(kept, labels)), sum(map(len, labels))

    def _layouts(self, lines: Iterable[str]) -> list[Layout]:
        if isinstance(lines, str):
            raise TypeError("Pass a list of sentences, such as [sentence], rather than one string.")
        return list(map(self.split, lines))

    def _results(self, sentences: Sequence[Sentence], count: int, scored: bool) -> list[list[Result]]:
        if not self._is_raw:
            return self._pipeline.translate(sentences, count, scored)
        texts = [sentence.text for sentence in sentences]
        return self._pipeline.translate_raw(texts, count, scored, not self._is_summariser)

    def _count(self, flags_by_line: Sequence[Iterable[str]]) -> None:
        self.stats.lines += len(flags_by_line)
        for flag in (flag for flags in flags_by_line for flag in flags if hasattr(self.stats, flag)):
            setattr(self.stats, flag, getattr(self.stats, flag) + 1)
