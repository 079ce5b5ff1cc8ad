"""What a run from `model.checkpoint` has gained on its own data, and lost on what the model knew before."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from graftmt.config import Config
from graftmt.config.model import RANDOM
from graftmt.config.resolved import RunSettings
from graftmt.corpus.splits import TextPairs, sample_of
from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.evaluation.comparison import held_out_by
from graftmt.evaluation.overlap import stages_of
from graftmt.evaluation.scorer import Evaluation, Scorer
from graftmt.languages import language_code
from graftmt.scoring.comparison import compare_systems
from graftmt.store.runs import find_checkpoint, run_folder_of
from graftmt.tokenization.pair import read_record

logger = logging.getLogger(__name__)


def is_adapting(config: Config) -> bool:
    """Whether the run starts from a model that already does its task."""
    if not config.model.checkpoint or config.model.weights == RANDOM:
        return False
    record = read_record(find_checkpoint(config.model.checkpoint, "model.checkpoint", weights=False))
    languages = ((record.get(key), getattr(config.data, key)) for key in ("source_lang", "target_lang"))
    if not record and (config.model.source_tokenizer or config.model.target_tokenizer):
        return False
    return all(language_code(old) == language_code(new) for old, new in languages if old and new)


def earlier_sets(config: RunSettings) -> dict[str, TextPairs]:
    """The validation set of the first run that the starting model comes from, while that run can be found."""
    for run in stages_of(run_folder_of(config.model.checkpoint or ""))[::-1]:
        with suppress(UserError, OSError):
            name, pairs = held_out_by(run)
            return {f"{run.name}'s {name}": sample_of(pairs, config.train.eval_samples)}
    return {}


def before_and_after(
    config: Config, sets: Mapping[str, TextPairs], after: Mapping[str, Evaluation], device: str
) -> dict[str, dict[str, Any]]:
    """`after` has the trained model's evaluation on each of `sets`. A fault here must not cost the run."""
    name = config.model.checkpoint or ""
    # The run's tokenizers and limits may be new, and one of our checkpoints knows its own.
    is_ours = bool(read_record(find_checkpoint(name)))
    own = Config(generate=config.generate) if is_ours else config
    logger.info("Scoring %s, to compare with.", name)
    try:
        scorer = Scorer(Translator.load(name, own, device=device), confidence=False)
        before = {key: scorer.evaluate(pairs, (), loss=False) for key, pairs in sets.items()}
    except UserError as error:
        logger.warning("The scores before adapting are left out. %s", error)
        return {}
    changes = {}
    for key, pairs in sets.items():
        both = {"before": before[key], "after": after[key]}
        outputs = [(when, evaluation.translations) for when, evaluation in both.items()]
        systems = compare_systems(outputs, [pairs.references], scorer.translator.tokenizers.target_lang or "")
        changes[key] = {system.name: _shares(both[system.name]) | system.scores for system in systems}
    return changes


def _shares(evaluation: Evaluation) -> dict[str, float]:
    return {key: value for key, value in evaluation.scores.items() if key.endswith("_kept")}
