"""Several checkpoints on one set of pairs: finding the pairs, translating and comparing."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.config.loading import read_yaml
from graftmt.corpus.reader import corpus_files, corpus_from_files, read_pairs
from graftmt.corpus.segments import align_segments, read_segments
from graftmt.corpus.splits import TextPairs, load_saved_split, saved_splits
from graftmt.errors import UserError
from graftmt.evaluation.overlap import find_overlaps, with_overlap
from graftmt.evaluation.scorer import evaluate_checkpoint
from graftmt.languages import language_code
from graftmt.reports.evaluation import write_evaluation_report
from graftmt.scoring.comparison import System, compare_systems
from graftmt.scoring.metrics import check_metrics, refuse_long_lines
from graftmt.store.files import user_path, write_text
from graftmt.store.runs import run_folder_of
from graftmt.tokenization.fixed import config_for
from graftmt.tokenization.loading import checkpoint_tokenizers

logger = logging.getLogger(__name__)

Checkpoints = Sequence[tuple[str, Path]]


@dataclass(frozen=True)
class EvaluationSet:
    name: str
    sources: list[str]
    references: list[list[str]]
    """One list for each set of references. The loss is taken on the first."""
    source_lang: str
    target_lang: str
    files: list[Path]
    """What the pairs were read from. Empty for a set that a run held out."""


def find_evaluation_set(
    checkpoints: Checkpoints,
    config: Config,
    files: Sequence[str],
    split: str | None,
    more_references: Sequence[str],
    use: str = "test",
) -> EvaluationSet:
    """The pairs in `files`, or else a set that the checkpoints' run held out.

    A folder or data set must have `split`. With none named, it gives the split for `use`, or its only one.
    """
    languages = _languages(checkpoints, config)
    if files:
        if split and all(user_path(file).is_file() for file in files):
            raise UserError("--split picks a set of a run, a folder or a data set. Leave it out with --data FILE.")
        data = config.data.model_copy(update={"source_lang": languages[0], "target_lang": languages[1]})
        corpus = corpus_from_files(list(files), split)
        read, paths = list(read_pairs(corpus, data, use)), corpus_files(corpus, data, use)
        name = ", ".join(Path(file).name for file in files)
        pairs = TextPairs([pair.source for pair in read], [pair.raw_target for pair in read])
        # The reader passes over lines that are blank on both sides, which further references have too.
        by_line = len(files) == 2 and len({pair.file for pair in read}) == 1
        rows = [pair.line - 1 for pair in read] if by_line else list(range(len(read)))
    else:
        name, pairs = _saved_set(checkpoints, split)
        rows, paths = list(range(len(pairs))), []

    texts = {f"the data ({name})": ["text"] * (rows[-1] + 1)} | read_segments(more_references, config.data.encoding)
    for file, lines in align_segments(texts).items():
        texts[file] = [lines[row] for row in rows]
    return EvaluationSet(
        name, pairs.sources, [pairs.references, *(texts[file] for file in more_references)], *languages, paths
    )


def compare_checkpoints(
    checkpoints: Checkpoints,
    data: EvaluationSet,
    config: Config,
    metrics: Sequence[str] | None,
    *,
    resamples: int,
    **options: Any,
) -> list[System]:
    """With no `metrics`, the runs' own are used. `options` go to `evaluate_checkpoint`."""
    chosen = metrics or [name for run in _runs(checkpoints) for name in _run_setting(run, "train", "metrics") or ()]
    check_metrics(chosen, data.target_lang)
    for lines in data.references:
        refuse_long_lines(lines, chosen, f"the references of {data.name}")

    overlaps = find_overlaps(checkpoints, data.sources, held_out=not data.files)
    pairs = TextPairs(data.sources, data.references[0])
    evaluations = []
    for name, folder in checkpoints:
        logger.info("Translating %s sentences of %s with %s", f"{len(data.sources):,}", data.name, name)
        own = config_for(folder, dict(checkpoints).values(), config)
        evaluations.append(evaluate_checkpoint(folder, pairs, own, **options))
    systems = compare_systems(
        [(name, evaluation.translations) for (name, _), evaluation in zip(checkpoints, evaluations, strict=True)],
        data.references,
        data.target_lang,
        chosen,
        resamples=resamples,
    )
    systems = [
        replace(
            system,
            scores={"data": data.name}
            | evaluation.scores
            | system.scores
            | {"sentences_per_second": evaluation.sentences_per_second},
        )
        for system, evaluation in zip(systems, evaluations, strict=True)
    ]
    return with_overlap(systems, overlaps, resamples)


def save_comparison(systems: Sequence[System], data: EvaluationSet, folder: Path, ending: str) -> None:
    """The report, and each system's translations under its number and name. `ending` tells the sets' files apart."""
    for number, system in enumerate(systems, start=1):
        name = re.sub(r"[^\w.-]+", "_", "_".join(Path(system.name).parts[-2:])).strip("._")[-60:]
        text = "".join(f"{line}\n" for line in system.outputs)
        write_text(folder / f"translations{ending}" / f"{number}-{name}.txt", text)
    about = {"target_lang": data.target_lang, "source_lang": data.source_lang, "data_name": data.name}
    write_evaluation_report(folder / f"report{ending}.html", systems, data.references, sources=data.sources, **about)


def held_out_by(run: Path, split: str | None = None) -> tuple[str, TextPairs]:
    """A set that a run saved, with its name. By default, the one that picked its best checkpoint."""
    if not split or split == "validation":
        named = _run_setting(run, "data", "validation")
        saved = [name for name in named if name in saved_splits(run)] if isinstance(named, dict) else []
        split = saved[0] if saved and split not in saved else "validation"
    return split, load_saved_split(run, split)


def _languages(checkpoints: Checkpoints, config: Config) -> tuple[str, str]:
    found: dict[tuple[str, ...], tuple[str, str, str]] = {}
    for name, folder in checkpoints:
        tokenizers = checkpoint_tokenizers(folder, config_for(folder, dict(checkpoints).values(), config))
        source, target = tokenizers.source_lang, tokenizers.target_lang
        if not (source and target):
            raise UserError(f"{name} does not record its languages. Give --data.source_lang and --data.target_lang.")
        found.setdefault((language_code(source), language_code(target)), (name, source, target))
    if len(found) > 1:
        directions = ", but ".join("{} translates {} to {}".format(*entry) for entry in found.values())
        raise UserError(f"{directions}. Evaluate them separately.")
    return next(iter(found.values()))[1:]


def _saved_set(checkpoints: Checkpoints, split: str | None) -> tuple[str, TextPairs]:
    if not (runs := _runs(checkpoints)):
        raise UserError(f"{checkpoints[0][0]} is not part of a run, so it has no saved pairs. Give --data FILE.")
    split, pairs = held_out_by(runs[0], split)
    for run in runs[1:]:
        if split not in saved_splits(run) or load_saved_split(run, split) != pairs:
            logger.warning("%s did not hold out the %s set of %s, so it may have trained on it.", run, split, runs[0])
    return f"{runs[0].resolve().name}'s {split} set", pairs


def _runs(checkpoints: Checkpoints) -> list[Path]:
    return list(dict.fromkeys(filter(None, (run_folder_of(folder) for _, folder in checkpoints))))


def _run_setting(run: Path, section: str, key: str) -> Any:
    return read_yaml(run / "config.yaml").get(section, {}).get(key)
