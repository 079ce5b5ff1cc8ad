"""A run's settings and batches, settled before any weights load."""

import logging
import math
from dataclasses import dataclass

from graftmt.config import Config
from graftmt.languages import SIDES
from graftmt.tokenization.monolingual import load_monolingual
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.prepare import PreparedCorpus
from graftmt.training.batching import Batches
from graftmt.training.defaults import CorpusSize, is_new_translator, resolve_defaults, update_size, with_intervals
from graftmt.training.generation import with_ban_on_loops
from graftmt.training.hardware import Hardware
from graftmt.training.mixture import Mixture
from graftmt.training.renumbering import renumbered_pairs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    config: Config
    """With no `auto` left in `model` and `train`."""
    batches: Batches
    steps: int


def plan_run(config: Config, corpus: PreparedCorpus, tokenizers: Tokenizers, hardware: Hardware) -> Plan:
    held_out = [*corpus.validation.values(), *([corpus.test] if corpus.test else [])]
    monolingual = load_monolingual(config.data, tokenizers, held_out)
    size = _size_of(corpus)
    config = resolve_defaults(config, size, hardware)
    if is_new_translator(config, size):
        config = with_ban_on_loops(config, corpus.train)
    train, keys = config.train, config.train.trainer_keys
    assert isinstance(train.gradient_accumulation_steps, int) and isinstance(train.num_train_epochs, float)
    batches = Batches(
        Mixture(
            corpus.train,
            tokenizers,
            corpus.weights,
            float(train.joined_share),
            monolingual,
            float(train.copies_per_pair),
            renumbered_pairs(corpus.train, tokenizers, float(train.renumbered_per_pair), held_out),
        ),
        update_size(train, hardware.processes),
        train.seed if keys.get("data_seed") is None else keys["data_seed"],
        train.gradient_accumulation_steps,
        hardware.rank,
        hardware.processes,
    )
    steps = (
        keys["max_steps"]
        if keys.get("max_steps", -1) > 0
        else math.ceil(train.num_train_epochs * batches.updates_per_epoch)
    )
    config = with_intervals(config, steps, tokenizers.target_side.size, validated=bool(corpus.validation))
    plan = Plan(config, batches, steps)
    logger.info("%s", _describe(plan, hardware))
    return plan


def _size_of(corpus: PreparedCorpus) -> CorpusSize:
    table = corpus.train.with_format("arrow")[:]
    return CorpusSize(len(table), sum(table[f"{side}_length"].to_numpy().mean() for side in SIDES))


def _describe(plan: Plan, hardware: Hardware) -> str:
    model, train, size = plan.config.model, plan.config.train, plan.batches.size
    keys, mixture = train.trainer_keys, plan.batches.mixture
    interval = f"every {keys['eval_steps']:,g} steps" if keys["eval_strategy"] == "steps" else keys["eval_strategy"]
    rows = {
        "Device": hardware,
        "Length": f"{plan.steps / plan.batches.updates_per_epoch:.3g} epochs, {plan.steps:,} steps",
        "Step": f"{size.tokens or size.sentences:,} {'tokens' if size.tokens else 'sentences'}, "
        f"accumulation {train.gradient_accumulation_steps}",
        "Rates": f"{train.learning_rate:g} for pretrained weights, {train.bridge_learning_rate:g} for new ones",
        "Epoch": f"{mixture.pairs_per_epoch:,} pairs, {train.joined_share:.0%} of them joined"
        + f", {mixture.renumbered_per_epoch:,} repeats with other numbers" * bool(mixture.renumbered_per_epoch)
        + f", and {train.copies_per_pair:g} noisy copies for each" * bool(plan.config.data.monolingual),
        "Encoder": f"its lowest {model.encoder_layers} layers" if model.encoder_layers else "every layer",
        "Frozen": f"{'embeddings, ' * bool(model.freeze_embeddings)}{model.frozen_encoder_layers} encoder layers, "
        f"{model.frozen_decoder_layers} decoder layers",
        "Softmax": "the corpus's tokens" if train.restricted_softmax else "every token",
        "Search": ", ".join(f"{key} {value}" for key, value in plan.config.generate.model_dump().items()) or "default",
        "Evaluation": f"{interval}, on up to {train.eval_samples:,} pairs",
    }
    return "\n".join(f"{name:<11}{value}" for name, value in rows.items())
