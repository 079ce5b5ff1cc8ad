"""Values for the `auto` settings, from the size of the corpus and the device."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from graftmt.config import Config, ModelConfig, TrainConfig
from graftmt.config.model import RANDOM
from graftmt.config.section import SectionT
from graftmt.errors import UserError
from graftmt.model.assembly import depth_of
from graftmt.training.batching import UpdateSize
from graftmt.training.hardware import Hardware

logger = logging.getLogger(__name__)

BRIDGE_RATE = 5e-4
# Below this many pairs, most embedding rows are seen too seldom to improve on their pretrained values.
LARGE_CORPUS = 100_000
CPU_BATCH_TOKENS = 4096
GPU_BATCH_TOKENS_PER_GB = 400
SENTENCES_PER_BATCH = 32
MIN_PAIRS_PER_UPDATE = 16
BRIEF_RUN_PAIRS = 2500
# On a CPU, an evaluation takes about as long as 60 steps.
STEPS_PER_EVALUATION = 250
LARGE_VOCABULARY = 80_000


class CorpusSize(NamedTuple):
    pairs: int
    tokens_per_pair: float

    @property
    def is_small(self) -> bool:
        return self.pairs < LARGE_CORPUS


def is_new_translator(config: Config, size: CorpusSize) -> bool:
    """Whether a few pairs are all that the model will have seen of translating."""
    return size.is_small and not config.model.checkpoint and config.data.source_lang != config.data.target_lang


def resolve_defaults(config: Config, size: CorpusSize, hardware: Hardware) -> Config:
    """`config` with no `auto` left in `model` and `train`."""
    model, train, data = config.model, config.train, config.data
    _check_idle_settings(config)
    epochs = _epochs(size.pairs, hardware) if train.num_train_epochs == "auto" else train.num_train_epochs
    small_graft = size.is_small and not model.checkpoint
    is_brief = epochs * size.pairs < BRIEF_RUN_PAIRS
    # A brief run needs real pairs first. Joined ones teach a model to go on, and it barely learns to stop.
    augmented = is_new_translator(config, size) and not is_brief
    pretrained_graft = small_graft and model.decoder != RANDOM
    # With no pretrained weight, the one rate that users know is the rate of all.
    only_rate = train.learning_rate if model.weights == RANDOM and train.learning_rate != "auto" else None
    defaults = {
        "num_train_epochs": epochs,
        "learning_rate": 1e-4,
        "bridge_learning_rate": BRIDGE_RATE if only_rate is None else only_rate,
        "restricted_softmax": pretrained_graft,
        "joined_share": 0.3 if augmented else 0.0,
        "renumbered_per_pair": 0.05 if augmented else 0.0,
        "copies_per_pair": 0.3 if data.monolingual else 0.0,
        "eval_samples": 1000 if hardware.is_cuda else 200,
    }
    # A fitted bridge moves fast in its few steps, and old gradients hold it back.
    fitted_momentum = 0.5 if is_brief else 0.8
    trainer_keys = {
        "warmup_steps": 0.08,
        "adam_beta1": fitted_momentum if pretrained_graft and model.bridge == "fitted" else 0.9,
        "adam_beta2": 0.98,
        "label_smoothing_factor": 0.0 if size.is_small else 0.1,
    }
    train = _fill(train, defaults).model_copy(
        update=trainer_keys | train.trainer_keys | _batch_sizes(train, size, hardware)
    )
    return config.model_copy(update={"model": _fill(model, _model_defaults(model, size, epochs)), "train": train})


def _check_idle_settings(config: Config) -> None:
    if config.train.copies_per_pair not in ("auto", 0) and not config.data.monolingual:
        raise UserError("train.copies_per_pair needs data.monolingual, the text to copy. Set that, or remove this.")
    if config.model.checkpoint and config.model.bridge == RANDOM:
        raise UserError("model.checkpoint keeps its own bridge. Remove model.bridge, or set model.weights=random.")
    model = config.model
    has_new_weights = (
        not model.checkpoint or model.weights == RANDOM or model.source_tokenizer or model.target_tokenizer
    )
    # Not refused, since one sweep file serves every recipe.
    if not has_new_weights and config.train.bridge_learning_rate not in ("auto", BRIDGE_RATE):
        logger.warning("train.bridge_learning_rate has no effect: model.checkpoint has no new weights.")


def _fill(section: SectionT, defaults: dict[str, Any]) -> SectionT:
    return section.model_copy(update={key: value for key, value in defaults.items() if getattr(section, key) == "auto"})


def _model_defaults(model: ModelConfig, size: CorpusSize, epochs: float) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        # A model cannot overfit pairs that it sees once or twice.
        "dropout": None if model.checkpoint else 0.1 if epochs > 2 else 0.0,
        "freeze_embeddings": size.is_small,
        "encoder_layers": None,
        "frozen_encoder_layers": 0,
        "frozen_decoder_layers": 0,
    }
    if not size.is_small or model.checkpoint:
        return defaults
    assert model.encoder and model.decoder
    depth = depth_of(model.encoder, "encoder")
    frozen = model.frozen_encoder_layers if isinstance(model.frozen_encoder_layers, int) else 0
    kept = (
        max(math.ceil(depth * 3 / 4), min(frozen, depth))
        if model.encoder_layers == "auto"
        else model.encoder_layers or depth
    )
    defaults |= {"encoder_layers": kept, "frozen_encoder_layers": kept * 5 // 9}
    if model.decoder != RANDOM:
        defaults["frozen_decoder_layers"] = (model.decoder_layers or depth_of(model.decoder, "decoder")) // 3
    return defaults


def _epochs(pairs: int, hardware: Hardware) -> float:
    if hardware.is_cuda:
        return 5.0
    return float(np.clip(round(4 * (7000 / pairs) ** 0.3), 1, 5))


def with_intervals(config: Config, steps: int, vocabulary: int, *, validated: bool) -> Config:
    """`config` with how often to log, evaluate and save, in a run of `steps` whose decoder has `vocabulary` tokens."""
    given = config.train.trainer_keys
    if not validated and given.get("eval_strategy") in ("steps", "epoch"):
        raise UserError("train.eval_strategy needs a validation set. Remove it, or raise data.validation_pairs.")
    # A restricted softmax spares training the cost of a large vocabulary, which translating still pays.
    cost = max(1, vocabulary / LARGE_VOCABULARY) if config.train.restricted_softmax else 1
    evaluations = int(np.clip(steps // (STEPS_PER_EVALUATION * cost), 1, 20))
    interval = given.get("eval_steps") or math.ceil(steps / evaluations)
    intervals = {
        "logging_steps": int(np.clip(steps // 50, 1, 100)),
        "eval_strategy": "steps" if validated else "no",
        "eval_steps": interval,
        "save_strategy": given.get("eval_strategy") if given.get("eval_strategy") == "epoch" else "steps",
        "save_steps": interval,
        "save_total_limit": 2,
    }
    return config.model_copy(update={"train": config.train.model_copy(update=intervals | given)})


def update_size(train: TrainConfig, processes: int) -> UpdateSize:
    assert isinstance(train.gradient_accumulation_steps, int) and train.tokens_per_update != "auto"
    if train.per_device_train_batch_size:
        return UpdateSize(sentences=train.per_device_train_batch_size * train.gradient_accumulation_steps * processes)
    return UpdateSize(tokens=train.tokens_per_update)


def _batch_sizes(train: TrainConfig, size: CorpusSize, hardware: Hardware) -> dict[str, Any]:
    """The corpus sets the tokens in a step. The device only sets how many passes that takes."""
    tokens, batch, accumulation = train.tokens_per_update, train.max_batch_tokens, train.gradient_accumulation_steps
    if train.per_device_train_batch_size or batch is None:
        if isinstance(tokens, int) or isinstance(batch, int):
            raise UserError(
                "Batches go by sentences (train.per_device_train_batch_size) or by tokens (train.max_batch_tokens, "
                "train.tokens_per_update), but both are set. Set the other to None."
            )
        return {
            "per_device_train_batch_size": train.per_device_train_batch_size or SENTENCES_PER_BATCH,
            "gradient_accumulation_steps": 1 if accumulation == "auto" else accumulation,
            "tokens_per_update": None,
            "max_batch_tokens": None,
        }

    if not isinstance(tokens, int):
        if isinstance(batch, int):
            tokens = batch * hardware.processes * (1 if accumulation == "auto" else accumulation)
        else:
            tokens = _tokens_per_update(size)
    fits = int(hardware.memory_gb * GPU_BATCH_TOKENS_PER_GB) if hardware.memory_gb else CPU_BATCH_TOKENS
    needed = math.ceil(tokens / hardware.processes / (fits if batch == "auto" else batch))
    if accumulation == "auto":
        accumulation = needed
    elif batch != "auto" and accumulation < needed:
        raise UserError(
            f"train.tokens_per_update={tokens} takes {needed} batches of train.max_batch_tokens={batch}, but "
            f"train.gradient_accumulation_steps is {accumulation}. Set it to auto."
        )
    return {
        "tokens_per_update": tokens,
        "gradient_accumulation_steps": accumulation,
        "max_batch_tokens": math.ceil(tokens / hardware.processes / accumulation),
    }


def _tokens_per_update(size: CorpusSize) -> int:
    """About 640 for 7,000 pairs and 16,000 for a million: a small corpus needs many steps more than exact ones."""
    tokens = max(640 * (size.pairs / 7000) ** 0.65, MIN_PAIRS_PER_UPDATE * size.tokens_per_pair)
    return 64 * round(np.clip(tokens, 512, 32_768) / 64)
