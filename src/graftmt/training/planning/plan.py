"""A run's settings and batches, settled before any weights load."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.dataset.batching import Batches
from graftmt.dataset.mixture import Mixture
from graftmt.dataset.prepare import PreparedCorpus
from graftmt.dataset.synthetic.monolingual import load_monolingual
from graftmt.dataset.synthetic.renumbering import renumbered_pairs
from graftmt.languages import SIDES
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.hardware.devices import Hardware
from graftmt.training.planning.costs import scoring_costs
from graftmt.training.planning.defaults import CorpusSize, is_new_translator, resolve_defaults, size_of_run
from graftmt.training.planning.generation import with_ban_on_loops, with_length_cap
from graftmt.training.planning.intervals import with_intervals
from graftmt.training.planning.step_size import in_passes, update_size
from graftmt.training.validation import sample_of

# Of `train.minutes`, until the run has measured itself.
TRAINING_SHARE = 0.75
_MEASURED_PAIRS = 200


class Scoring(NamedTuple):
    """Estimated costs, in steps."""

    evaluation: float
    final: float


@dataclass(frozen=True)
class Plan:
    config: Config
    """With its `auto` settings resolved."""
    batches: Batches
    steps: int
    """With `train.minutes`, a first estimate."""
    scoring: Scoring
    speed: float | None

    def divided(self, accumulation: int) -> "Plan":
        """The same steps in this many passes. It changes `batches`, which the Trainer may already hold."""
        assert self.batches.size.tokens
        self.batches.accumulation = accumulation
        sizes = in_passes(self.batches.size.tokens, accumulation, self.batches.processes)
        return replace(self, config=self.config.with_settings("train", sizes))


def scored_sets(config: Config, corpus: PreparedCorpus) -> dict[str, TextPairs]:
    return corpus.held_out if config.train.score_test else corpus.validation


def plan_run(
    config: Config,
    corpus: PreparedCorpus,
    tokenizers: Tokenizers,
    hardware: Hardware,
    *,
    speed: float | None = None,
    is_resumed: bool = False,
    resumed_text: str | None = None,
) -> Plan:
    """`train.minutes` needs `speed`, in tokens a second. A resumed run brings its own settings in `config`."""
    held_out = list(corpus.held_out.values())
    monolingual = load_monolingual(config.data, tokenizers, held_out, resumed_text)
    budget_tokens = TRAINING_SHARE * 60 * config.train.minutes * speed if config.train.minutes and speed else None
    size = size_of_run(config, _size_of(corpus), hardware, budget_tokens)
    config = with_length_cap(resolve_defaults(config, size, hardware), corpus.train)
    if is_new_translator(config, size) and not is_resumed:
        config = with_ban_on_loops(config, corpus.train, size.length)
    # Default limits may have been lowered to the model's, or inherited from an earlier run.
    limits = {key: getattr(tokenizers, key) for key in ("max_source_tokens", "max_target_tokens", "overlong")}
    config = config.with_settings("data", limits)
    train, keys = config.train, config.train.trainer_keys
    assert isinstance(train.gradient_accumulation_steps, int) and isinstance(train.eval_samples, int)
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
    steps = train.step_limit or math.ceil(size.epochs * batches.updates_per_epoch)
    lengths = {name: _tokens_per_pair(pairs, tokenizers) for name, pairs in scored_sets(config, corpus).items()}
    sample = sum(lengths[name] * min(len(pairs), train.eval_samples) for name, pairs in corpus.validation.items())
    everything = sum(lengths[name] * len(pairs) for name, pairs in scored_sets(config, corpus).items())
    live, final = scoring_costs(
        hardware, tokenizers.target_side.size, restricted_softmax=bool(train.restricted_softmax)
    )
    scoring = Scoring(
        sample * live / batches.mean_tokens_per_update, everything * final / batches.mean_tokens_per_update
    )
    config = with_intervals(config, steps, scoring.evaluation)
    return Plan(config, batches, steps, scoring, speed)


def _size_of(corpus: PreparedCorpus) -> CorpusSize:
    table = corpus.train.with_format("arrow")[:]
    weights = np.array(corpus.weights)[table["corpus"].to_numpy()]
    lengths = sum(table[f"{side}_length"].to_numpy() for side in SIDES)
    return CorpusSize(max(round(weights.sum()), 1), float(np.average(lengths, weights=weights)))


def _tokens_per_pair(pairs: TextPairs, tokenizers: Tokenizers) -> float:
    sample = sample_of(pairs, _MEASURED_PAIRS)
    encoded = tokenizers.truncated_pairs(sample.sources, sample.references)
    return sum(len(source) + len(labels) for source, labels in encoded) / max(len(sample), 1)


def describe(plan: Plan, hardware: Hardware) -> str:
    model, train, size = plan.config.model, plan.config.train, plan.batches.size
    keys, mixture = train.trainer_keys, plan.batches.mixture
    every = keys["eval_steps"] if keys["eval_steps"] >= 1 else math.ceil(keys["eval_steps"] * plan.steps)
    interval = f"every {every:,.0f} steps" if keys["eval_strategy"] == "steps" else keys["eval_strategy"]
    rows = {
        "Device": hardware,
        "Length": (f"{train.minutes:g} minutes: about " if train.minutes else "")
        + f"{plan.steps / plan.batches.updates_per_epoch:.3g} epochs, {plan.steps:,} steps",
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
