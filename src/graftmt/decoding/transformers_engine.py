"""Decoding with transformers' `generate`, which takes every architecture and setting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel

from graftmt.decoding.batches import length_sorted_batches
from graftmt.decoding.engine import Hypothesis, end_ids, hit_cap
from graftmt.decoding.settings import Settings, to_generation_config
from graftmt.model.inference import eval_mode, padded
from graftmt.model.weights import quietly
from graftmt.tokenization.pair import Tokenizers

# Source tokens times beams. A GPU needs wide batches to be busy; on a CPU they only wait for their slowest sentence.
_CPU_BATCH_TOKENS = 2048
_GPU_BATCH_TOKENS = 16384
_CPU_BATCH_HYPOTHESES = 96


class TransformersEngine:
    name = "transformers"

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizers: Tokenizers,
        settings: Settings,
        batch_tokens: int | None = None,
        batch_sentences: int | None = None,
    ) -> None:
        self.model = model
        self.settings = settings
        self._tokenizers = tokenizers
        self._generation_config = to_generation_config(settings)
        self._batch_tokens = batch_tokens
        self._batch_sentences = batch_sentences

    @property
    def device(self) -> str:
        return str(self.model.device)

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        with self._borrowed_model():
            found = self._search(sources, count)
            results = [
                [Hypothesis(ids, self.score(source, ids) if scored else None) for ids in outputs[:count]]
                for source, outputs in zip(sources, found, strict=True)
            ]
        if scored and self.settings.get("do_sample"):
            return [sorted(samples, key=lambda sample: sample.score or 0, reverse=True) for samples in results]
        return results

    @torch.no_grad()
    def score(self, source: list[int], ids: list[int]) -> float:
        """As `Hypothesis.score`. `generate` gives it only with every step's logits, which can take gigabytes."""
        shifted = [self.settings["decoder_start_token_id"], *ids[:-1]]
        inputs, mask, labels = torch.tensor([shifted, [1] * len(ids), ids], device=self.model.device)
        decoder = {"decoder_input_ids": inputs[None], "decoder_attention_mask": mask[None]}
        logits = self.model(**self._inputs([source]), **decoder).logits[0]
        # A forced token costs nothing.
        forced_end = "forced_eos_token_id" in self.settings and hit_cap(ids, self.settings)
        chosen = slice(int("forced_bos_token_id" in self.settings), len(ids) - forced_end)
        loss = torch.nn.functional.cross_entropy(logits[chosen].float(), labels[chosen], reduction="sum").item()
        return -loss / len(ids) ** self.settings.get("length_penalty", 1.0)

    def _search(self, sources: Sequence[list[int]], count: int) -> list[list[list[int]]]:
        """`generate` computes a whole batch until its last sentence ends, so one runaway would cost dearly.

        A first pass stops at a likely length. A search that had ended by then is just what the full cap would give,
        and the others start again together.
        """
        cap, beams = self.settings["max_new_tokens"], self.settings["num_beams"]
        repeatable = not self.settings.get("do_sample") and (beams == 1 or self.settings.get("early_stopping") is True)
        found: list[list[list[int]]] = [[] for _ in sources]
        slack = max(10, self.settings.get("min_length", 0), self.settings.get("min_new_tokens", 0))
        unfinished = []
        for batch in self._batches(sources, range(len(sources)), count):
            limit = min(cap, 2 * len(sources[batch[0]]) + slack) if repeatable and len(batch) > 1 else cap
            outputs = self._generate([sources[index] for index in batch], max(beams, count), limit)
            for index, hypotheses in zip(batch, outputs, strict=True):
                found[index] = hypotheses
                if limit < cap and max(map(len, hypotheses)) == limit:
                    unfinished.append(index)
        for batch in self._batches(sources, unfinished, count):
            outputs = self._generate([sources[index] for index in batch], count, cap)
            for index, hypotheses in zip(batch, outputs, strict=True):
                found[index] = hypotheses
        return found

    def _batches(self, sources: Sequence[list[int]], indices: Sequence[int], count: int) -> list[list[int]]:
        on_cpu, width = self.device == "cpu", max(self.settings["num_beams"], count)
        max_tokens = self._batch_tokens or (_CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS) // width
        narrow = max(1, _CPU_BATCH_HYPOTHESES // width) if on_cpu and not self._batch_tokens else None
        batches = length_sorted_batches(
            [len(sources[index]) for index in indices], max_tokens, self._batch_sentences or narrow
        )
        return [[indices[position] for position in batch] for batch in batches]

    def _generate(self, sources: list[list[int]], count: int, limit: int) -> list[list[list[int]]]:
        needs_text = "stop_strings" in self.settings or self.settings.get("token_healing")
        rows = self.model.generate(
            **self._inputs(sources),
            max_new_tokens=limit,
            num_return_sequences=count,
            **({"tokenizer": self._tokenizers.target} if needs_text else {}),
        )[:, 1:].tolist()
        ends = end_ids(self.settings)
        outputs = [row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)] for row in rows]
        return [outputs[start : start + count] for start in range(0, len(outputs), count)]

    def _inputs(self, sources: list[list[int]]) -> dict[str, torch.Tensor]:
        input_ids, real = padded(sources, self._tokenizers.source_pad_id, self.model.device)
        # Left to itself, `generate` would guess this mask from the decoder's pad id.
        return {"input_ids": input_ids, "attention_mask": real.long()}

    @contextmanager
    def _borrowed_model(self) -> Iterator[None]:
        """The model in eval mode under our settings, and afterwards as it was: it may be in training."""
        own_config = self.model.generation_config
        self.model.generation_config = self._generation_config
        try:
            # GPT-2 takes its start token for padding, and warns.
            with eval_mode(self.model), quietly():
                yield
        finally:
            self.model.generation_config = own_config


class TrainingEngine(TransformersEngine):
    """For a model in training, whose dropout and shuffling must not depend on how often it is evaluated."""

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        device = self.model.device
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            return super().search(sources, count, scored)
