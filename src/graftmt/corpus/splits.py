"""Held-out sets: choosing one from the training pairs, and keeping it with a run."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graftmt.errors import UserError

VALIDATION_SHARE = 0.05
MOST_VALIDATION_PAIRS = 2000


@dataclass(frozen=True)
class TextPairs:
    """Pairs to score. References are NFC and otherwise as they were written."""

    sources: list[str]
    references: list[str]

    def __len__(self) -> int:
        return len(self.sources)


def sample_of(pairs: TextPairs, count: int) -> TextPairs:
    """The same rows in every run, so that runs and sweep trials can be compared."""
    rows = np.sort(np.random.default_rng(0).permutation(len(pairs.sources))[:count])
    return TextPairs([pairs.sources[row] for row in rows], [pairs.references[row] for row in rows])


def automatic_validation_size(pairs: int) -> int:
    return min(MOST_VALIDATION_PAIRS, max(1, round(pairs * VALIDATION_SHARE)))


def choose_validation(units: np.ndarray, size: int, costly: np.ndarray) -> np.ndarray:
    """Which rows to hold out: whole units, until there are `size` rows, and never every unit.

    `units` holds a seeded hash for each row, so its order is a shuffle that does not depend on the order of the rows.
    Units with a `costly` row, and then those larger than `size`, are taken only when the others run out.
    """
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    is_costly = np.bincount(unit_of_row, weights=costly) > 0
    order = np.lexsort((is_costly, np.maximum(sizes, size)))
    needed = int(np.searchsorted(np.cumsum(sizes[order]), size)) + 1
    return np.isin(unit_of_row, order[: min(needed, len(order) - 1)])


def save_split(run_folder: Path, name: str, pairs: TextPairs) -> None:
    path = split_path(run_folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for source, reference in zip(pairs.sources, pairs.references, strict=True):
            print(json.dumps({"source": source, "target": reference}, ensure_ascii=False), file=file)


def load_saved_split(run_folder: Path | str, name: str) -> TextPairs:
    path = split_path(Path(run_folder), name)
    if not path.is_file():
        saved = ", ".join(saved_splits(Path(run_folder))) or "none"
        raise UserError(f"{run_folder} has no {name} set (it has: {saved}). Give the pairs to score with --data FILE.")
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    except ValueError:
        raise UserError(f"{path} is damaged. Copy it again, or give the pairs to score with --data FILE.") from None
    return TextPairs([row["source"] for row in rows], [row["target"] for row in rows])


def saved_splits(run_folder: Path) -> list[str]:
    pattern = split_path(run_folder, "*")
    return sorted(file.stem for file in pattern.parent.glob(pattern.name))


def split_path(run_folder: Path, name: str) -> Path:
    return run_folder / "data" / f"{name}.jsonl"
