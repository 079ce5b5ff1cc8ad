"""How often a run's corpus uses each token, by which a compact export chooses its vocabularies."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.errors import UserError
from graftmt.store.files import atomic_file

TOKEN_COUNTS = Path("data", "token_counts.npz")
_COLUMNS = {"source": "input_ids", "target": "labels"}


def save_token_counts(run: Path, pairs: pa.Table) -> None:
    counted = (pc.value_counts(pc.list_flatten(pairs[column])) for column in _COLUMNS.values())
    source, target = (np.stack([each.field(0), each.field(1)], 1) for each in counted)
    with atomic_file(run / TOKEN_COUNTS) as new, new.open("wb") as file:
        np.savez(file, source=source, target=target)


def read_token_counts(run: Path | None) -> dict[str, dict[int, int]]:
    """By side and id. They are empty where there is no run, or it recorded none."""
    if not (run and (run / TOKEN_COUNTS).exists()):
        return {side: {} for side in _COLUMNS}
    try:
        with np.load(run / TOKEN_COUNTS) as saved:
            return {side: dict(saved[side].tolist()) for side in _COLUMNS}
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise UserError(f"{run / TOKEN_COUNTS} is damaged. Copy it again, or delete it.") from None
