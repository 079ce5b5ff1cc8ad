"""The text that a tokenizer learns from, streamed, and the text that is held out to judge it."""

import heapq
import random
from collections.abc import Iterator
from itertools import islice

import xxhash

from graftmt.config.tokenizer import TokenizerJob
from graftmt.corpus.reader import read_pairs, text_files
from graftmt.corpus.splits import MOST_VALIDATION_PAIRS, automatic_validation_size
from graftmt.corpus.text import read_sentences
from graftmt.errors import UserError

_BATCH_LINES = 1000
_HASHES = 2**64


class TrainingText:
    """Reads the corpus once to hold lines out, and again to train."""

    def __init__(self, job: TokenizerJob) -> None:
        self._settings, self._data = job.tokenizer, job.data
        self.lines_read = self.lines_used = 0
        candidates = self._distinct_sample(self._all_lines())
        if self.lines_read < 2:
            raise UserError(f"The text has {self.lines_read} lines, too few to learn a tokenizer from.")
        if self._settings.held_out:
            self.held_out = self._distinct_sample(self._file_lines(self._settings.held_out))
            if not self.held_out:
                raise UserError(f"tokenizer.held_out has no text: {', '.join(self._settings.held_out)}.")
        else:
            distinct = len(candidates)
            if distinct == MOST_VALIDATION_PAIRS:
                # Hashes are uniform, so the range that the sample spans tells how many distinct lines there are.
                distinct = distinct * _HASHES // (_HASHES - self._hash(candidates[-1]))
            self.held_out = candidates[: automatic_validation_size(distinct)]

    def batches(self) -> Iterator[list[str]]:
        """A seeded sample of the lines, without any copy of a held-out one."""
        generator, held_out = random.Random(self._settings.seed), set(self.held_out)
        rate = self._settings.sample_rate
        lines = (line for line in self._all_lines() if generator.random() < rate and line not in held_out)
        self.lines_used = 0
        while batch := list(islice(lines, _BATCH_LINES)):
            self.lines_used += len(batch)
            yield batch
        if not self.lines_used:
            raise UserError("No line is left to learn from. Give more text, or raise tokenizer.sample_rate.")

    def _all_lines(self) -> Iterator[str]:
        self.lines_read = 0
        for lines in (self._file_lines(self._settings.text), self._corpus_lines()):
            for line in lines:
                self.lines_read += 1
                yield line

    def _file_lines(self, patterns: list[str]) -> Iterator[str]:
        for file in text_files(patterns, "Give it as data.train, and set tokenizer.side."):
            yield from read_sentences(file, self._data.encoding)

    def _corpus_lines(self) -> Iterator[str]:
        if self._data.train:
            sides = {"source": slice(0, 1), "target": slice(1, 2), "both": slice(0, 2)}[str(self._settings.side)]
            for pair in read_pairs(self._data.train, self._data):
                yield from filter(None, (pair.source, pair.target)[sides])

    def _distinct_sample(self, lines: Iterator[str]) -> list[str]:
        """The lines with the highest seeded hashes: a sample from all over the text, in bounded memory."""
        heap: list[tuple[int, str]] = []
        kept: set[str] = set()
        for line in lines:
            entry = (self._hash(line), line)
            if line not in kept and (len(heap) < MOST_VALIDATION_PAIRS or entry > heap[0]):
                kept.add(line)
                heapq.heappush(heap, entry)
                if len(heap) > MOST_VALIDATION_PAIRS:
                    kept.remove(heapq.heappop(heap)[1])
        return [line for _, line in sorted(heap, reverse=True)]

    def _hash(self, line: str) -> int:
        return xxhash.xxh3_64_intdigest(line.encode(), self._settings.seed)
