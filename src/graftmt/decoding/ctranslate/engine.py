"""Decoding with a converted model."""

import json
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import ctranslate2
import numpy as np

from graftmt.cores import usable_cores
from graftmt.corpus.buckets import length_buckets
from graftmt.decoding.ctranslate.options import translation_options
from graftmt.decoding.engine import MAX_LOGITS, EngineOptions, Hypothesis, end_ids
from graftmt.decoding.length_cap import cap_for
from graftmt.decoding.settings import Settings
from graftmt.errors import Unsupported, UserError
from graftmt.families import within_positions
from graftmt.progress import advance
from graftmt.store.files import read_json

ENCODER_FOLDER = "encoder"
# Source tokens times beams.
_CPU_BATCH_TOKENS = 4096
_GPU_BATCH_TOKENS = 32768
# Each worker holds a batch's activations, and a stream's window has only so many batches.
_MAX_WORKERS = 8
_LEAST_WIDTH = 32


class CTranslate2Engine:
    name = "ctranslate2"

    def __init__(self, folder: Path, settings: Settings, options: EngineOptions) -> None:
        """`options.device` is cpu, cuda or cuda:N."""
        self.device = options.device
        self.settings, self._folder = settings, folder
        self._source_tokens = _read_vocabulary(folder, "source")
        self._target_tokens = _read_vocabulary(folder, "target")
        self._target_ids = {token: index for index, token in enumerate(self._target_tokens)}
        self._batch_tokens = options.batch_tokens
        self._positions = within_positions(sys.maxsize, "encoder", read_json(folder / "config.json"))

        kind, _, index = self.device.partition(":")
        cores = usable_cores()
        # A batch on each core is faster than every core on one batch, and the workers share the weights.
        self._workers = 1 if options.low_latency or kind != "cpu" else _worker_count(cores)
        try:
            self._model = ctranslate2.Translator(
                str(folder),
                device=kind,
                device_index=int(index or 0),
                inter_threads=self._workers,
                # With a bounded queue, the results of the first batches would be read only after the last is sent.
                max_queued_batches=-1,
                intra_threads=cores // self._workers,
            )
            if kind != "cpu":
                # The CUDA libraries load, or fail to, on first use.
                self._model.translate_batch([self._source_tokens[:1]], max_decoding_length=1)
        except (RuntimeError, ValueError) as error:
            raise Unsupported(f"CTranslate2 cannot run {folder} on {self.device}: {error}") from error

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        """A step costs much the same for one sentence as for ten, so sentences share a batch whatever their caps."""
        caps = [cap_for(len(source), self.settings) for source in sources]
        batches = [(rows, max(caps[row] for row in rows)) for rows in self._batches(sources)]
        found: dict[int, list[Hypothesis]] = {}
        while batches:
            started = [(rows, cap, self._start([sources[row] for row in rows], cap, scored)) for rows, cap in batches]
            again: dict[int, list[int]] = {}
            for rows, cap, results in started:
                for row, result in zip(rows, results, strict=False):
                    beam = self._hypotheses(result.result())
                    # A search that ends within its own cap is the one that it would have been alone.
                    if cap == caps[row] or all(len(each.ids) < caps[row] for each in beam):
                        found[row] = beam[:count]
                        advance(1)
                    else:
                        again.setdefault(caps[row], []).append(row)
            batches = [
                ([rows[index] for index in batch], cap)
                for cap, rows in again.items()
                for batch in self._batches([sources[row] for row in rows])
            ]
        return [found[row] for row in range(len(sources))]

    def _start(self, sources: list[list[int]], cap: int, scored: bool) -> list[ctranslate2.AsyncTranslationResult]:
        forced = self.settings.get("forced_bos_token_id")
        prefixes = [[] if forced is None else [forced]] * len(sources)
        longest = max(sources, key=len)
        if (width := self._width(len(longest))) > len(longest):
            # CTranslate2 pads a batch to its longest source. This one sets that width, and ends at once.
            sources, prefixes = [*sources, longest[:1] * width], [*prefixes, end_ids(self.settings)[:1]]
        return self._model.translate_batch(
            [[self._source_tokens[token] for token in source] for source in sources],
            [[self._target_tokens[token] for token in prefix] for prefix in prefixes] if any(prefixes) else None,
            num_hypotheses=self.settings["num_beams"],
            return_scores=scored,
            asynchronous=True,
            **translation_options(self.settings | {"max_new_tokens": cap}, self._target_tokens),
        )

    def _width(self, length: int) -> int:
        """What a source is padded to, or 0 for any width.

        Padding changes the last digits of attention, and rounding to int8 makes that enough to change a word. So in
        int8, the width follows from a source's own length, and never from its neighbours'.
        """
        if not self._model.compute_type.startswith("int8"):
            return 0
        return min(max(1 << (length - 1).bit_length(), _LEAST_WIDTH), self._positions)

    def losses(self, sources: Sequence[list[int]], labels: Sequence[list[int]]) -> list[float]:
        results = self._model.score_batch(
            [[self._source_tokens[token] for token in source] for source in sources],
            # CTranslate2 adds the end token itself.
            [[self._target_tokens[token] for token in ids[:-1]] for ids in labels],
            max_batch_size=max(MAX_LOGITS // 4 // len(self._target_tokens), 1),
            batch_type="tokens",
            max_input_length=0,
            asynchronous=True,
        )
        losses = []
        for result in results:
            losses.append(-sum(result.result().log_probs))
            advance(1)
        return losses

    def states(self, sources: Sequence[list[int]]) -> list[np.ndarray] | None:
        if not self._encoder:
            return None
        found: dict[int, np.ndarray] = {}
        for batch in self._batches(sources):
            states = self._encoder.forward_batch([sources[index] for index in batch]).last_hidden_state
            found |= dict(zip(batch, np.array(states), strict=True))
        return [found[index][: len(source)] for index, source in enumerate(sources)]

    @cached_property
    def _encoder(self) -> ctranslate2.Encoder | None:
        """A translator does not give its encoder's states, so there is a second copy. It is quick enough on a CPU."""
        folder = self._folder / ENCODER_FOLDER
        return ctranslate2.Encoder(str(folder), intra_threads=usable_cores()) if is_converted(folder) else None

    def _batches(self, sources: Sequence[list[int]]) -> list[list[int]]:
        """Indices into `sources`, longest first."""
        lengths = np.array(list(map(len, sources)), dtype=int)
        default = _CPU_BATCH_TOKENS if self.device == "cpu" else _GPU_BATCH_TOKENS
        # A short input is still shared among all the workers.
        share = lengths.sum() // self._workers + lengths.max(initial=0) if self._workers > 1 else default
        max_tokens = self._batch_tokens or min(default // self.settings["num_beams"], share)
        widths = np.array(list(map(self._width, lengths.tolist())))
        groups = (np.flatnonzero(widths == width) for width in np.unique(widths))
        batches = (rows[each] for rows in groups for each in length_buckets(0 * rows, lengths[rows], max_tokens))
        return [rows[::-1].tolist() for rows in batches][::-1]

    def _hypotheses(self, result: ctranslate2.TranslationResult) -> list[Hypothesis]:
        hypotheses = []
        for rank, tokens in enumerate(result.hypotheses):
            ids = [self._target_ids[token] for token in tokens]
            score = result.scores[rank] if result.scores else None
            # The search stopped one short of the cap, to leave room for this.
            if "forced_eos_token_id" in self.settings and ids[-1] not in end_ids(self.settings):
                ids.append(end_ids(self.settings)[0])
                score = score and score * (1 - 1 / len(ids)) ** self.settings.get("length_penalty", 1.0)
            hypotheses.append(Hypothesis(ids, score))
        return hypotheses


def is_converted(folder: Path) -> bool:
    return (folder / "model.bin").is_file()


def _worker_count(cores: int) -> int:
    """As many workers as leave the fewest cores idle."""
    return max(range(1, min(cores, _MAX_WORKERS) + 1), key=lambda workers: (cores // workers * workers // 2, workers))


def _read_vocabulary(folder: Path, side: str) -> list[str]:
    shared = folder / "shared_vocabulary.json"
    path = shared if shared.is_file() else folder / f"{side}_vocabulary.json"
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise UserError(f"{path} is damaged. Copy or export it again.") from None
