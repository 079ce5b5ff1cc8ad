"""`data.synthetic`: text that a trained model translates into more pairs, by back-translation or distillation."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from graftmt.config import Config, DataConfig
from graftmt.config.data import Synthetic
from graftmt.corpus.reader import text_files
from graftmt.corpus.splits import TextPairs
from graftmt.corpus.text import read_sentences
from graftmt.dataset.examples import ExampleSource
from graftmt.dataset.synthetic.monolingual import even_sample
from graftmt.dataset.synthetic.pairs import made_up_pairs
from graftmt.decoding.remembered import model_digest, remembered_translations
from graftmt.errors import UserError
from graftmt.languages import language_code
from graftmt.store.files import digest
from graftmt.store.runs import find_checkpoint
from graftmt.text.direction import Direction
from graftmt.tokenization.pair import Tokenizers, read_record

logger = logging.getLogger(__name__)

_CHECKED_LINES = 500


def synthetic_pairs(config: Config, tokenizers: Tokenizers, held_out: Sequence[TextPairs]) -> list[ExampleSource]:
    # Every entry is checked before hours go into the first.
    jobs = [_Job(entry, config) for entry in config.data.synthetic or ()]
    return [job.examples(tokenizers, held_out) for job in jobs]


class _Job:
    def __init__(self, entry: Synthetic, config: Config) -> None:
        self._entry, self._config, data = entry, config, config.data
        self._checkpoint = find_checkpoint(entry.model, "data.synthetic")
        self._files = text_files(entry.text)
        record, run = read_record(self._checkpoint), (data.source_lang or "", data.target_lang or "")
        self._languages = record.get("source_lang"), record.get("target_lang")
        if not all(self._languages):
            self._languages = run[::-1] if self._is_mostly_translated(self._files[0], Direction(*run)) else run
        codes, wanted = (tuple(language_code(lang or "") for lang in pair) for pair in (self._languages, run))
        if codes not in (wanted, wanted[::-1]):
            raise UserError(
                f"data.synthetic: {entry.model} translates {' to '.join(codes)}, and this run {' to '.join(run)}. "
                "Give a model between the run's two languages."
            )
        self._is_backwards = codes != wanted
        for file in self._files:
            if codes[0] != codes[1] and self._is_mostly_translated(file, Direction(*codes)):
                raise UserError(
                    f"data.synthetic: {file} is in {codes[1]}, but {entry.model} translates {' to '.join(codes)}. "
                    f"Give text in {codes[0]}, or a model that translates the other way."
                )

    def examples(self, tokenizers: Tokenizers, held_out: Sequence[TextPairs]) -> ExampleSource:
        entry, data = self._entry, self._config.data
        sentences = chain.from_iterable(read_sentences(file, data.encoding) for file in self._files)
        sample, read = even_sample(sentences, entry.max_sentences)
        lines, model = list(dict.fromkeys(sample)), model_digest(self._checkpoint)
        source, target = self._languages
        config = Config(data=DataConfig(source_lang=source, target_lang=target, cache_dir=data.cache_dir))
        device = "cpu" if self._config.train.trainer_keys.get("use_cpu") else "auto"
        found = remembered_translations(self._checkpoint, model, lines, config, device)
        # A line that the model passed over has no confidence.
        sound = [
            (line.confidence, (line.text, text) if self._is_backwards else (text, line.text))
            for text, line in zip(lines, found, strict=True)
            if line.confidence is not None and not line.flags
        ]
        best = np.argsort([-confidence for confidence, _ in sound], kind="stable")[: math.ceil(entry.keep * len(sound))]
        name = "back-translated pairs" if self._is_backwards else "distilled pairs"
        made = made_up_pairs(name, [sound[row][1] for row in sorted(best)], 1, tokenizers, held_out)
        if not made:
            raise UserError(
                f"data.synthetic: no translation by {entry.model} can be used. See what it writes, with "
                f"graftmt translate {entry.model} --input {self._files[0]} --json"
            )
        used = len(made.labels)
        logger.info(
            "Synthetic text: %s lines read, %s translated, %s %s used. Left out: %s flagged, %s least confident, "
            "%s over-long or held out.",
            *(f"{count:,}" for count in (read, len(lines), used)),
            name,
            *(f"{count:,}" for count in (len(lines) - len(sound), len(sound) - len(best), len(best) - used)),
        )
        # Of what it is made from, so that a run resumes on a device that rounds otherwise.
        fingerprint = digest(model, lines, entry.keep, entry.weight)
        return replace(made, draws=[(np.arange(used), max(round(entry.weight * used), 1))], fingerprint=fingerprint)

    def _is_mostly_translated(self, file: Path, direction: Direction) -> bool:
        if not (lines := list(islice(read_sentences(file, self._config.data.encoding), _CHECKED_LINES))):
            raise UserError(f"data.synthetic: {file} holds no sentence. Give a file that does, or leave it out.")
        return 2 * sum(map(direction.is_translated, lines)) > len(lines)
