"""Values for the `auto` settings, from the tokens that a run will see and from its device."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedConfig

from graftmt.config import Config, ModelConfig, TrainConfig
from graftmt.config.model import RANDOM
from graftmt.config.resolved import ModelSettings, RunSettings, TrainSettings
from graftmt.config.section import Section
from graftmt.corpus.sources import STARTER
from graftmt.errors import UserError
from graftmt.evaluation.adaptation import is_adapting
from graftmt.families import GRAFT, family_of
from graftmt.model.assembly import config_of
from graftmt.training.hardware.devices import Hardware
from graftmt.training.planning.step_size import batch_sizes, given_step_tokens, step_tokens

logger = logging.getLogger(__name__)

BRIDGE_RATE, PRETRAINED_RATE = 5e-4, 1e-4
# The step that those rates suit. A larger one is less noisy, and takes a higher rate.
BASE_STEP_TOKENS, MAX_RATE_GAIN = 640, 3.0
# From the first to the second, a run goes from adapting the top layers to training them all.
SHORT_RUN_TOKENS, LONG_RUN_TOKENS = 4e6, 2e8
# Further passes over the same pairs teach little that is new, and do not make a run long.
COUNTED_EPOCHS = 5
BRIEF_RUN_PAIRS = 2500
# An adapter starts at zero, and a step changes its product far less than it would the matrix.
ADAPTER_RATE_GAIN = 10
STAND_IN_SHARE = 0.05
ANCHOR_STRENGTH = 30


class CorpusSize(NamedTuple):
    pairs: int
    """In an epoch."""
    tokens_per_pair: float

    @property
    def tokens(self) -> float:
        return self.pairs * self.tokens_per_pair


class RunSize(NamedTuple):
    corpus: CorpusSize
    epochs: float

    @property
    def counted_tokens(self) -> float:
        return min(self.epochs, COUNTED_EPOCHS) * self.corpus.tokens

    @property
    def length(self) -> float:
        """0 for a short run and 1 for a long one. Every default moves along this, each at its own point."""
        ratio = math.log(self.counted_tokens / SHORT_RUN_TOKENS) / math.log(LONG_RUN_TOKENS / SHORT_RUN_TOKENS)
        return min(max(ratio, 0.0), 1.0)


def size_of_run(config: Config, corpus: CorpusSize, hardware: Hardware, budget_tokens: float | None = None) -> RunSize:
    """`budget_tokens` is an estimate of what `train.minutes` allows."""
    train = config.train
    if budget_tokens:
        return RunSize(corpus, budget_tokens / corpus.tokens)
    epochs = _epochs(config, corpus.pairs, hardware) if train.num_train_epochs == "auto" else train.num_train_epochs
    size = RunSize(corpus, epochs)
    if steps := train.step_limit:
        # The step's size follows the run's, and the run's follows the step's. From the least of both, they soon agree.
        size = RunSize(corpus, 1 / corpus.tokens)
        for _ in range(30):
            size = RunSize(corpus, steps * _tokens_per_step(train, size, hardware) / corpus.tokens)
    return size


def _tokens_per_step(train: TrainConfig, size: RunSize, hardware: Hardware) -> float:
    tokens_per_pair = size.corpus.tokens_per_pair
    given = given_step_tokens(train, tokens_per_pair, hardware.processes)
    return given or step_tokens(size.counted_tokens, tokens_per_pair, hardware)


def is_new_translator(config: Config, size: RunSize) -> bool:
    """Whether this run is all that the model will have seen of translating, and that is little."""
    return size.length < 1 and not config.model.checkpoint and config.data.source_lang != config.data.target_lang


def resolve_defaults(config: Config, size: RunSize, hardware: Hardware) -> RunSettings:
    model, train, data = config.model, config.train, config.data
    _check_idle_settings(config)
    step = _tokens_per_step(train, size, hardware)
    graft = _graft_to_adapt(config)
    pretrained_graft = not model.checkpoint and model.decoder != RANDOM
    own_gain = family_of(config_of(model.decoder or "", "decoder").to_dict()).rate_gain if pretrained_graft else 1.0
    rate_gain = 1.0 if model.checkpoint else min(max(step / BASE_STEP_TOKENS, own_gain), MAX_RATE_GAIN)
    # The anchor keeps a high rate from taking a graft's weights far.
    rate_gain = ADAPTER_RATE_GAIN * own_gain if model.lora else MAX_RATE_GAIN if graft else rate_gain
    # Its pull in a step is the strength times the rate.
    anchor = ANCHOR_STRENGTH * min(1, MAX_RATE_GAIN / rate_gain)
    is_brief = size.epochs * size.corpus.pairs < BRIEF_RUN_PAIRS
    # A brief run needs real pairs first. Joined ones teach a model to go on, and it barely learns to stop.
    augmented = 1 - size.length if is_new_translator(config, size) and not is_brief else 0.0
    # With no pretrained weight, the one rate that users know is the rate of all.
    only_rate = train.learning_rate if model.weights == RANDOM and train.learning_rate != "auto" else None
    defaults = {
        "num_train_epochs": _epochs(config, size.corpus.pairs, hardware),
        "learning_rate": round(PRETRAINED_RATE * rate_gain, 5),
        "bridge_learning_rate": BRIDGE_RATE * own_gain if only_rate is None else only_rate,
        "restricted_softmax": (pretrained_graft or bool(graft)) and size.length < 0.9,
        "joined_share": round(0.3 * augmented, 2),
        "renumbered_per_pair": round(0.05 * augmented, 3),
        "copies_per_pair": 0.3 if data.monolingual else 0.0,
        "stand_ins_per_pair": 0.0
        if (is_brief and not model.checkpoint) or data.source_lang == data.target_lang
        else STAND_IN_SHARE,
        # A long run has the data to move far.
        "anchor_strength": round(anchor * (1 - size.length)) if is_adapting(config) else 0.0,
        "eval_samples": 1000 if hardware.is_cuda else 200,
    }
    # A fitted bridge moves fast in its few steps, and old gradients hold it back.
    fitted_momentum = 0.5 if is_brief else round(0.8 + 0.1 * size.length, 2)
    trainer_keys: dict[str, Any] = {
        "warmup_steps": 0.08,
        "adam_beta1": fitted_momentum if pretrained_graft and model.bridge == "fitted" else 0.9,
        "adam_beta2": 0.98,
        "label_smoothing_factor": round(0.1 * size.length, 2),
    }
    sizes = batch_sizes(train, round(step), hardware)
    return RunSettings(
        model=ModelSettings(**_filled(model, _model_defaults(model, size, graft))),
        data=data,
        train=TrainSettings(**trainer_keys | _filled(train, defaults) | train.trainer_keys | sizes),
        generate=config.generate,
        wandb=config.wandb,
    )


def _check_idle_settings(config: Config) -> None:
    if config.train.copies_per_pair not in ("auto", 0) and not config.data.monolingual:
        raise UserError("train.copies_per_pair needs data.monolingual, the text to copy. Set that, or remove this.")
    if config.model.checkpoint and config.model.bridge == RANDOM:
        raise UserError("model.checkpoint keeps its own bridge. Remove model.bridge, or set model.weights=random.")
    if config.train.anchor_strength not in ("auto", 0) and not config.model.checkpoint:
        raise UserError("train.anchor_strength keeps a run near model.checkpoint. Set that, or remove this.")
    model = config.model
    has_new_weights = (
        not model.checkpoint or model.weights == RANDOM or model.source_tokenizer or model.target_tokenizer
    )
    # Not refused, since one sweep file serves every recipe.
    if not has_new_weights and config.train.bridge_learning_rate not in ("auto", BRIDGE_RATE):
        logger.warning("train.bridge_learning_rate has no effect: model.checkpoint has no new weights.")


def _filled(section: Section, defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: defaults.get(key, value) if value == "auto" else value for key, value in section}


def _model_defaults(model: ModelConfig, size: RunSize, graft: PreTrainedConfig | None) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        # A model cannot overfit pairs that it sees once or twice.
        "dropout": None if model.checkpoint else 0.1 if size.epochs > 2 else 0.0,
        # Until then, most rows are seen too seldom to improve on their pretrained values.
        "freeze_embeddings": size.length < 0.7 or bool(model.lora),
        "encoder_layers": None,
        "frozen_encoder_layers": 0,
        "frozen_decoder_layers": 0,
    }
    if graft:
        encoder = model.encoder_layers if isinstance(model.encoder_layers, int) else graft.encoder.num_hidden_layers
        defaults["frozen_encoder_layers"] = _frozen(encoder, "encoder", size)
        defaults["frozen_decoder_layers"] = _frozen(
            model.decoder_layers or graft.decoder.num_hidden_layers, "decoder", size
        )
    if model.checkpoint:
        return defaults
    assert model.encoder and model.decoder
    depth = config_of(model.encoder, "encoder").num_hidden_layers
    frozen = model.frozen_encoder_layers if isinstance(model.frozen_encoder_layers, int) else 0
    kept = (
        max(math.ceil(depth * 3 / 4) + int(depth // 4 * size.length), min(frozen, depth))
        if model.encoder_layers == "auto"
        else model.encoder_layers or depth
    )
    defaults |= {"encoder_layers": kept, "frozen_encoder_layers": _frozen(kept, "encoder", size)}
    if model.decoder != RANDOM:
        depth = model.decoder_layers or config_of(model.decoder, "decoder").num_hidden_layers
        defaults["frozen_decoder_layers"] = _frozen(depth, "decoder", size)
    return defaults


def _frozen(layers: int, stack: str, size: RunSize) -> int:
    return round((layers * 5 // 9 if stack == "encoder" else layers // 3) * (1 - size.length))


def _graft_to_adapt(config: Config) -> PreTrainedConfig | None:
    """A graft adapts fastest with the shortcuts that it was trained with."""
    found = config_of(config.model.checkpoint or "", "checkpoint") if is_adapting(config) else None
    return found if found and found.model_type == GRAFT else None


def _epochs(config: Config, pairs: int, hardware: Hardware) -> float:
    # It is there for a first try, and its validation loss rises after the second pass.
    if config.data.train == STARTER and not config.model.checkpoint:
        return 2.0
    if hardware.is_cuda:
        return 5.0
    return float(np.clip(round(4 * (7000 / pairs) ** 0.3), 1, 5))
