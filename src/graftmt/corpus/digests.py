"""Hashes of the sources that a run trained on, by which an evaluation finds them without the corpus.

Whoever has them can test whether a sentence was in the corpus. So they lie beside a run's held-out sets, and never in
a checkpoint or an export, which are what gets shared.
"""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from graftmt.corpus.pairs import Pair
from graftmt.corpus.table import to_batches
from graftmt.errors import UserError

DIGESTS = Path("data", "trained_sources.npz")


def save_digests(folder: Path, pairs: pa.Table, rows: np.ndarray, seed: int) -> None:
    """`seed` is the one that `pairs` were hashed with."""
    (folder / DIGESTS).parent.mkdir(exist_ok=True)
    np.savez(folder / DIGESTS, seed=seed, keys=pairs["source_key"].to_numpy()[rows])


def among_digests(folder: Path, sources: Sequence[str]) -> np.ndarray:
    """Which normalised sources were trained on, compared as cleaning compares sentences."""
    try:
        with np.load(folder / DIGESTS) as saved:
            seed, trained = int(saved["seed"]), saved["keys"]
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise UserError(f"{folder / DIGESTS} is damaged. Copy it again.") from None
    batches = to_batches((Pair(source, "", "", 0, None, "") for source in sources), seed)
    return np.isin(np.concatenate([batch["source_key"].to_numpy() for batch in batches]), trained)
