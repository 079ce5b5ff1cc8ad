"""Which files in a folder a run wrote, and which it would write over. Any other file is never touched."""

import os
from collections.abc import Iterable
from pathlib import Path

from graftmt.corpus.digests import DIGESTS
from graftmt.corpus.splits import split_path
from graftmt.dataset.token_counts import TOKEN_COUNTS
from graftmt.store.hub import FROZEN_WEIGHTS, RECORD_FILE
from graftmt.store.model_files import CONFIG, saved_files
from graftmt.store.runs import FINAL, STATE, numbered
from graftmt.training.state.record import Record

RESULTS = "results.json"
REPORT = "report.html"
SAMPLES = "samples.jsonl"
SETTINGS = "config.yaml"


def translations_name(set_name: str) -> str:
    return f"translations/{set_name}.txt"


def own_files(run: Path, record: Record) -> list[Path]:
    """All that the run of this record wrote, less the record."""
    named = [*(_outcome(run, record) if has_outcome(run, record) else []), *_description(run, record)]
    in_models = [file for folder in _model_folders(run) for file in own_files_in(folder)]
    return [*(path for path in _existing(named) if not path.is_dir()), *in_models]


def own_files_in(folder: Path) -> list[Path]:
    """Of a run's `final/` or one of its checkpoints. What a link leads to lies outside the run."""
    last_written = CONFIG if folder.name == FINAL else STATE
    is_anothers = (folder / last_written).exists() and not (folder / RECORD_FILE).exists()
    return [] if is_anothers or folder.is_symlink() else saved_files(folder)


def has_outcome(run: Path, record: Record) -> bool:
    """Whether the run has ever begun to put its results in place. Until then, their names are not its own."""
    return record.stage in ("finished", "replaced") or bool(_existing([run / STATE, run / FINAL / RECORD_FILE]))


def in_the_way(run: Path, record: Record, earlier: Record | None, *, is_resumed: bool) -> list[Path]:
    """What the run of `record` would write over, and the `earlier` run in that folder did not write."""
    named = [*_outcome(run, record), *_description(run, record)]
    claimed = [*_existing(named), *(path.parent for path in named if path.parent.is_file())]
    for folder in _model_folders(run):
        if folder.is_dir() and not folder.is_symlink():
            claimed += saved_files(folder)
        elif not (is_resumed and folder.is_dir() and folder.name != FINAL):
            # A checkpoint that was moved to another disk and linked back is only ever read.
            claimed.append(folder)
    own = set(own_files(run, earlier) if earlier else [])
    return [path for path in dict.fromkeys(claimed) if path not in own]


def _description(run: Path, record: Record) -> list[Path]:
    frozen = [FROZEN_WEIGHTS] if record.settings.get("model.lora") else []
    names: list[str | Path] = [SETTINGS, "dropped.csv", DIGESTS, TOKEN_COUNTS, SAMPLES, *frozen]
    return [*(run / name for name in names), *(split_path(run, name) for name in record.sets)]


def _outcome(run: Path, record: Record) -> list[Path]:
    scored = [name for name in record.sets if name != "test" or record.settings.get("train.score_test")]
    return [run / name for name in (RESULTS, REPORT, *map(translations_name, scored), STATE)]


def _model_folders(run: Path) -> list[Path]:
    return [*numbered(run, "checkpoint"), *_existing([run / FINAL])]


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.lexists(path)]
