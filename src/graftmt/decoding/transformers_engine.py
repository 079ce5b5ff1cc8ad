"""Decoding with transformers' `generate`, which takes every architecture and setting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel

from graftmt.decoding.batches import Batch, length_sorted_batches
from graftmt.decoding.engine import Hypothesis, end_ids
from graftmt.decoding.length_cap import hit_cap
from graftmt.decoding.settings import Settings, to_generation_config
from graftmt.decoding.teacher_forcing import teacher_forced_losses
from graftmt.families import GRAFT
from graftmt.model.inference import eval_mode, padded
from graftmt.model.weights import quietly
from graftmt.progress import advance
from graftmt.tokenization.pair import Tokenizers

# Source tokens times beams. A GPU needs wide batches to be busy; on a CPU they only wait for their slowest sentence.
_CPU_BATCH_TOKENS = 2048
_GPU_BATCH_TOKENS = 16384
_CPU_BATCH_HYPOTHESES = 96
# cuDNN's kernel is left out: it is planned anew for each shape, and every step of decoding has a new one.
_ATTENTION_KERNELS = [
    kernel for name, kernel in SDPBackend.__members__.items() if name not in ("CUDNN_ATTENTION", "ERROR")
]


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
        # Refuses invalid settings now, and not at the first sentence.
        to_generation_config(settings)
        self._batch_tokens = batch_tokens
        self._batch_sentences = batch_sentences

    @property
    def device(self) -> str:
        return str(self.model.device)

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        results: list[list[Hypothesis]] = [[] for _ in sources]
        with self._borrowed_model():
            for batch, cap in self._batches([len(source) for source in sources], count):
                for index, outputs in zip(batch, self._generate([sources[i] for i in batch], count, cap), strict=True):
                    source = sources[index]
                    results[index] = [Hypothesis(ids, self.score(source, ids) if scored else None) for ids in outputs]
                advance(len(batch))
        if scored and self.settings.get("do_sample"):
            return [sorted(samples, key=lambda sample: sample.score or 0, reverse=True) for samples in results]
        return results

    def losses(self, sources: Sequence[list[int]], labels: Sequence[list[int]]) -> list[float]:
        return teacher_forced_losses(self.model, self._tokenizers, sources, labels)

    @torch.no_grad()
    def states(self, sources: Sequence[list[int]]) -> list[np.ndarray] | None:
        if self.model.config.model_type != GRAFT:
            return None
        found: dict[int, np.ndarray] = {}
        with eval_mode(self.model):
            for batch, _ in self._batches(list(map(len, sources)), 1):
                states = self.model.encoder(**self._inputs([sources[index] for index in batch]))[0]
                found |= dict(zip(batch, states.float().cpu().numpy(), strict=True))
        return [found[index][: len(source)] for index, source in enumerate(sources)]

    @torch.no_grad()
    def score(self, source: list[int], ids: list[int]) -> float:
        """As `Hypothesis.score`. `generate` gives it only with every step's logits, which can take gigabytes."""
        labels = torch.tensor([ids], device=self.model.device)
        inputs = self._tokenizers.decoder_inputs(labels)
        decoder = {"decoder_input_ids": inputs, "decoder_attention_mask": torch.ones_like(inputs)}
        logits = self.model(**self._inputs([source]), **decoder).logits[0]
        # A forced token costs nothing.
        forced_end = "forced_eos_token_id" in self.settings and hit_cap(source, ids, self.settings)
        chosen = slice(int("forced_bos_token_id" in self.settings), len(ids) - forced_end)
        loss = torch.nn.functional.cross_entropy(logits[chosen].float(), labels[0, chosen], reduction="sum").item()
        return -loss / len(ids) ** self.settings.get("length_penalty", 1.0)

    def _batches(self, lengths: list[int], count: int) -> list[Batch]:
        on_cpu, width = self.device == "cpu", max(self.settings["num_beams"], count)
        max_tokens = self._batch_tokens or (_CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS) // width
        narrow = max(1, _CPU_BATCH_HYPOTHESES // width) if on_cpu and not self._batch_tokens else None
        return length_sorted_batches(lengths, self.settings, max_tokens, self._batch_sentences or narrow)

    def _generate(self, sources: list[list[int]], count: int, cap: int) -> list[list[list[int]]]:
        needs_text = "stop_strings" in self.settings or self.settings.get("token_healing")
        rows = self.model.generate(
            **self._inputs(sources),
            max_new_tokens=cap,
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
        self.model.generation_config = to_generation_config(self.settings)
        try:
            # GPT-2 takes its start token for padding, and warns.
            with eval_mode(self.model), quietly(), sdpa_kernel(_ATTENTION_KERNELS):
                yield
        finally:
            self.model.generation_config = own_config


class TrainingEngine(TransformersEngine):
    """For a model in training, whose dropout and shuffling must not depend on how often it is evaluated."""

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        device = self.model.device
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            return super().search(sources, count, scored)
