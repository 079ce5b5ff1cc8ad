"""An epoch's examples as optimiser steps, and each step as one process's padded batches."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler
from transformers import Seq2SeqTrainingArguments

from graftmt.corpus.buckets import length_buckets
from graftmt.dataset.collator import unscored
from graftmt.dataset.examples import Example
from graftmt.dataset.mixture import Draw, Mixture


@dataclass(frozen=True)
class UpdateSize:
    """Of one optimiser step over all processes, in padded tokens or else in sentences."""

    tokens: int | None = None
    sentences: int | None = None


def plan_updates(draw: Draw, size: UpdateSize, rng: np.random.Generator, count: int | None = None) -> list[np.ndarray]:
    """Every example of a shuffled draw once, in `count` steps if that is given."""
    if size.sentences:
        updates = np.split(np.arange(len(draw)), range(size.sentences, len(draw), size.sentences))
        # Sorted within the step, which then splits into batches with little padding.
        return [update[np.argsort(draw.target_lengths[update], kind="stable")] for update in updates]

    assert size.tokens
    tokens = float(size.tokens)
    updates = length_buckets(draw.source_lengths, draw.target_lengths, tokens)
    # The Trainer reads the count once, but an epoch that samples its examples draws other lengths.
    while count and len(updates) > count:
        tokens *= 1.01
        updates = length_buckets(draw.source_lengths, draw.target_lengths, tokens)
    if count and len(updates) < count:
        for index in heapq.nlargest(count - len(updates), range(len(updates)), key=lambda index: len(updates[index])):
            updates[index], half = np.array_split(updates[index], 2)
            updates.append(half)
    return [updates[index] for index in rng.permutation(len(updates))]


class Batches(Dataset):
    """One process's batches, by (epoch, number).

    Steps are planned for the whole job and then divided, so neither the number of processes nor the accumulation
    changes what a step learns from, and any batch can be rebuilt from the seed when a run resumes.
    """

    def __init__(
        self, mixture: Mixture, size: UpdateSize, seed: int, accumulation: int = 1, rank: int = 0, processes: int = 1
    ) -> None:
        self.mixture, self.size, self.seed = mixture, size, seed
        self.accumulation, self.rank, self.processes = accumulation, rank, processes
        self._planned: dict[int, tuple[Draw, list[np.ndarray]]] = {}
        self.updates_per_epoch = 0
        draw, updates = self._plan(0)
        self.updates_per_epoch = len(updates)
        self.mean_tokens_per_update = float(np.sum(draw.source_lengths + draw.target_lengths)) / len(updates)

    def __len__(self) -> int:
        return self.updates_per_epoch * self.accumulation

    def __getitem__(self, key: tuple[int, int]) -> list[Example]:
        epoch, number = key
        step, part = divmod(number, self.accumulation)
        draw, updates = self._plan(epoch)
        share = np.array_split(updates[step], self.accumulation * self.processes)[part * self.processes + self.rank]
        if len(share):
            return self.mixture.examples(draw, share)
        # Every process must take every backward pass, so a step with too few examples is filled with unscored ones.
        return [unscored(self.mixture.examples(draw, updates[0][:1])[0])]

    def heaviest_step(self) -> list[Example]:
        """The examples of the first epoch's step that needs the most memory, longest first."""
        draw, updates = self._plan(0)
        rows = np.array([len(update) for update in updates])
        order, starts = np.concatenate(updates), np.cumsum(rows) - rows
        source, target = (
            np.maximum.reduceat(side[order], starts) for side in (draw.source_lengths, draw.target_lengths)
        )
        # The decoder is the wider stack, and attention grows with the square of the length.
        weights = rows * (source + 2 * target) * (1 + np.maximum(source, target) / 512)
        heaviest = updates[weights.argmax()]
        lengths = draw.source_lengths[heaviest] + draw.target_lengths[heaviest]
        return self.mixture.examples(draw, heaviest[np.argsort(-lengths, kind="stable")])

    def totals(self, epoch: int, step: int) -> tuple[int, int]:
        """The real pairs, and the unpadded tokens, of one step over all processes."""
        draw, updates = self._plan(epoch)
        update = updates[step]
        return int(draw.pair_counts[update].sum()), int((draw.source_lengths + draw.target_lengths)[update].sum())

    def _plan(self, epoch: int) -> tuple[Draw, list[np.ndarray]]:
        if epoch not in self._planned:
            draw = self.mixture.draw(self.seed, epoch)
            rng = np.random.default_rng([self.seed, epoch])
            self._planned = {epoch: (draw, plan_updates(draw, self.size, rng, self.updates_per_epoch))}
        return self._planned[epoch]


class _BatchKeys(Sampler):
    def __init__(self, count: int) -> None:
        self.count, self.epoch, self.first = count, 0, 0

    def __len__(self) -> int:
        return self.count - self.first

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.epoch, number) for number in range(self.first, self.count))


class BatchLoader(DataLoader):
    """An epoch's batches from number `first`. They are already this process's share, so accelerate leaves it alone."""

    def __init__(self, batches: Batches, collator: Any, args: Seq2SeqTrainingArguments, first: int = 0) -> None:
        self._keys = _BatchKeys(len(batches))
        self._keys.first = first
        super().__init__(
            batches,
            batch_size=None,
            sampler=self._keys,
            collate_fn=collator,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
            # Starting an epoch would otherwise draw from the generator that dropout uses.
            generator=torch.Generator(),
        )

    def set_epoch(self, epoch: int) -> None:
        self._keys.epoch = epoch
