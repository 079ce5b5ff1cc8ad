"""A run's settings and batches, settled before any weights load."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graftmt.config import Config
from graftmt.config.resolved import RunSettings
from graftmt.corpus.splits import TextPairs, sample_of
from graftmt.dataset.batching import Batches
from graftmt.dataset.mixture import Mixture
from graftmt.dataset.prepare import PreparedCorpus
from graftmt.dataset.sources import example_sources
from graftmt.evaluation.adaptation import earlier_sets, is_adapting
from graftmt.languages import SIDES
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.hardware.devices import Hardware
from graftmt.training.planning.costs import scoring_costs
from graftmt.training.planning.defaults import CorpusSize, is_new_translator, resolve_defaults, size_of_run
from graftmt.training.planning.generation import with_ban_on_loops, with_length_cap
from graftmt.training.planning.intervals import with_intervals
from graftmt.training.planning.step_size import in_passes, update_size

# Of `train.minutes`, until the run has measured itself.
TRAINING_SHARE = 0.75
_MEASURED_PAIRS = 200


class Scoring(NamedTuple):
    """Estimated costs, in steps."""

    evaluation: float
    final: float


@dataclass
class Plan:
    settings: RunSettings
    corpus: PreparedCorpus
    tokenizers: Tokenizers
    hardware: Hardware
    batches: Batches
    steps: int
    """With `train.minutes`, a first estimate."""
    scoring: Scoring
    speed: float | None
    is_divisible: bool
    """Whether the number of passes in a step is ours to choose."""
    has_save_limit: bool
    """Whether the user has said how many checkpoints to keep."""

    def divide(self, tokens: int, passes: int) -> None:
        self.batches.accumulation = passes
        self.settings = self.settings.with_settings("train", in_passes(tokens, passes, self.hardware.processes))


def scored_sets(config: Config, corpus: PreparedCorpus) -> dict[str, TextPairs]:
    return corpus.held_out if config.train.score_test else corpus.validation


def plan_run(
    config: Config,
    corpus: PreparedCorpus,
    tokenizers: Tokenizers,
    hardware: Hardware,
    *,
    speed: float | None = None,
    resumed_text: str | None = None,
) -> Plan:
    """`train.minutes` needs `speed`, in tokens a second. A resumed run has a `resumed_text`, and its own `config`."""
    budget_tokens = TRAINING_SHARE * 60 * config.train.minutes * speed if config.train.minutes and speed else None
    size = size_of_run(config, _size_of(corpus), hardware, budget_tokens)
    settings = with_length_cap(resolve_defaults(config, size, hardware), corpus.train)
    if is_new_translator(settings, size) and resumed_text is None:
        settings = with_ban_on_loops(settings, corpus.train, size.length)
    # Default limits may have been lowered to the model's, or inherited from an earlier run.
    limits = {key: getattr(tokenizers, key) for key in ("max_source_tokens", "max_target_tokens", "overlong")}
    settings = settings.with_settings("data", limits)
    train, keys = settings.train, settings.train.trainer_keys
    batches = Batches(
        Mixture(example_sources(settings, corpus, tokenizers, resumed_text), tokenizers, train.joined_share),
        update_size(train, hardware.processes),
        train.seed if keys.get("data_seed") is None else keys["data_seed"],
        train.gradient_accumulation_steps,
        hardware.rank,
        hardware.processes,
    )
    steps = train.step_limit or math.ceil(size.epochs * batches.updates_per_epoch)
    lengths = {name: _tokens_per_pair(pairs, tokenizers) for name, pairs in scored_sets(settings, corpus).items()}
    sample = sum(lengths[name] * min(len(pairs), train.eval_samples) for name, pairs in corpus.validation.items())
    everything = sum(lengths[name] * len(pairs) for name, pairs in scored_sets(settings, corpus).items())
    if is_adapting(settings) and lengths:
        # The starting model translates them too, and both translate the earlier run's set.
        earlier = sum(_tokens_per_pair(pairs, tokenizers) * len(pairs) for pairs in earlier_sets(settings).values())
        everything = 2 * (everything + earlier)
    live, final = scoring_costs(hardware, tokenizers.target_side.size, restricted_softmax=train.restricted_softmax)
    scoring = Scoring(
        sample * live / batches.mean_tokens_per_update, everything * final / batches.mean_tokens_per_update
    )
    settings = with_intervals(settings, steps, scoring.evaluation)
    is_divisible = config.train.max_batch_tokens == config.train.gradient_accumulation_steps == "auto"
    has_save_limit = "save_total_limit" in config.train.trainer_keys
    return Plan(settings, corpus, tokenizers, hardware, batches, steps, scoring, speed, is_divisible, has_save_limit)


def _size_of(corpus: PreparedCorpus) -> CorpusSize:
    table = corpus.train.with_format("arrow")[:]
    weights = np.array(corpus.weights)[table["corpus"].to_numpy()]
    lengths = sum(table[f"{side}_length"].to_numpy() for side in SIDES)
    for source in corpus.synthetic:
        weights = np.append(weights, source.per_epoch)
        lengths = np.append(lengths, source.mean_tokens)
    return CorpusSize(max(round(weights.sum()), 1), float(np.average(lengths, weights=weights)))


def _tokens_per_pair(pairs: TextPairs, tokenizers: Tokenizers) -> float:
    sample = sample_of(pairs, _MEASURED_PAIRS)
    encoded = tokenizers.truncated_pairs(sample.sources, sample.references)
    return sum(len(source) + len(labels) for source, labels in encoded) / max(len(sample), 1)


def describe(plan: Plan) -> str:
    model, train, size = plan.settings.model, plan.settings.train, plan.batches.size
    keys = train.trainer_keys
    every = keys["eval_steps"] if keys["eval_steps"] >= 1 else math.ceil(keys["eval_steps"] * plan.steps)
    interval = f"every {every:,.0f} steps" if keys["eval_strategy"] == "steps" else keys["eval_strategy"]
    search = ", ".join(f"{key} {value}" for key, value in plan.settings.generate.model_dump().items())
    rows = {
        "Device": plan.hardware,
        "Length": (f"{train.minutes:g} minutes: about " if train.minutes else "")
        + f"{plan.steps / plan.batches.updates_per_epoch:.3g} epochs, {plan.steps:,} steps",
        "Step": f"{size.tokens or size.sentences:,} {'tokens' if size.tokens else 'sentences'}, "
        f"accumulation {train.gradient_accumulation_steps}",
        "Rates": f"{train.learning_rate:g} for pretrained weights, {train.bridge_learning_rate:g} for new ones",
        "Epoch": ", ".join(f"{source.per_epoch:,} {source.name}" for source in plan.batches.mixture.sources)
        + f"; {train.joined_share:.0%} of the pairs are joined",
        "Encoder": f"its lowest {model.encoder_layers} layers" if model.encoder_layers else "every layer",
        "Frozen": f"{'embeddings, ' * model.freeze_embeddings}{model.frozen_encoder_layers} encoder layers, "
        f"{model.frozen_decoder_layers} decoder layers",
        "Softmax": "the corpus's tokens" if train.restricted_softmax else "every token",
        "Search": search or "default",
        "Evaluation": f"{interval}, on up to {train.eval_samples:,} pairs",
    }
    return "\n".join(f"{name:<11}{value}" for name, value in rows.items())
