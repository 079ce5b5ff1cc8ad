"""Which pairs of an evaluation its checkpoints were trained on, and the scores without them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from graftmt.config import load_config
from graftmt.config.loading import read_yaml
from graftmt.corpus.digests import DIGESTS, among_digests
from graftmt.corpus.reader import check_corpora
from graftmt.errors import UserError
from graftmt.scoring.comparison import System
from graftmt.scoring.significance import paired_bootstrap
from graftmt.store.files import read_json
from graftmt.store.runs import find_checkpoint, run_folder_of
from graftmt.tokenization.loading import checkpoint_tokenizers

logger = logging.getLogger(__name__)


def find_overlaps(
    checkpoints: Sequence[tuple[str, Path]], sources: Sequence[str], *, held_out: bool
) -> list[np.ndarray | None]:
    """For each checkpoint, a mask of the sources that it was trained on, or None if that cannot be known.

    `held_out` says that the sources are a run's own saved set, for which no corpus is worth reading again.
    """
    runs = [run_folder_of(folder) for _, folder in checkpoints]
    masks = {run: _in_any_stage(run, sources, held_out) for run in dict.fromkeys(runs) if run}
    for (name, _), run in zip(checkpoints, runs, strict=True):
        if not run:
            logger.info("%s is not in a run's folder, so its overlap with the training data is not checked.", name)
    return [masks[run] if run else None for run in runs]


def with_overlap(systems: Sequence[System], masks: Sequence[np.ndarray | None], resamples: int) -> list[System]:
    """Adds `overlap` and, if there is any, `without_overlap`, for which every system loses the same pairs."""
    systems = [
        replace(system, scores=system.scores | {"overlap": None if mask is None else int(mask.sum())})
        for system, mask in zip(systems, masks, strict=True)
    ]
    unseen = ~np.any([mask for mask in masks if mask is not None], axis=0)
    if unseen.all():
        return systems
    rest: list[dict[str, float]] = [{} for _ in systems]
    if unseen.any():
        subsets = [
            replace(system.statistics, rows={name: rows[unseen] for name, rows in system.statistics.rows.items()})
            for system in systems
        ]
        tests = paired_bootstrap(subsets, resamples) if resamples else rest
        rest = [subset.summary() | test for subset, test in zip(subsets, tests, strict=True)]
    return [
        replace(system, scores=system.scores | {"without_overlap": {"sentences": int(unseen.sum()), **scores}})
        for system, scores in zip(systems, rest, strict=True)
    ]


def stages_of(run: Path | None) -> list[Path]:
    """A run that began from another run's model has learnt that run's pairs too."""
    stages = []
    while run and run not in stages:
        stages.append(run)
        start = read_yaml(run / "config.yaml").get("model", {}).get("checkpoint")
        run = run_folder_of(start) if start else None
    return stages


def _in_any_stage(run: Path, sources: Sequence[str], held_out: bool) -> np.ndarray | None:
    masks = [_in_run(stage, sources, held_out) for stage in stages_of(run)]
    known = [mask for mask in masks if mask is not None]
    # Finding none proves nothing unless every stage could be checked.
    return np.any(known, axis=0) if len(known) == len(masks) or np.any(known) else None


def _in_run(run: Path, sources: Sequence[str], held_out: bool) -> np.ndarray | None:
    try:
        if (run / DIGESTS).is_file():
            return among_digests(run, sources)
        return None if held_out else among_digests(_prepare_again(run), sources)
    except (UserError, OSError) as error:
        logger.warning("The overlap with the training data of %s is not checked. %s", run, error)
        return None


def _prepare_again(run: Path) -> Path:
    """The cache entry of the corpus that a run's config names, for a run that kept no digests."""
    data = load_config(str(run / "config.yaml"), []).data
    check_corpora(data)
    from graftmt.dataset.prepare import prepare_corpus

    logger.info("%s has no digests of its training data, so that is read again to find any overlap.", run)
    # Embedding the corpus again could take hours.
    clean = data.clean.model_copy(update={"misaligned": False})
    data = data.model_copy(update={"clean": clean, "cache_dir": None})
    corpus = prepare_corpus(data, checkpoint_tokenizers(find_checkpoint(run)))
    if corpus.fingerprint != read_json(run / "run.json").get("data", {}).get("pairs"):
        logger.warning("These are not exactly the pairs that %s trained on, so its overlap is an estimate.", run)
    return corpus.folder
