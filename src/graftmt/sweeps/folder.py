"""The names that a sweep writes in its folder. Whatever else has one of them is the user's, and is never replaced."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from graftmt.errors import UserError

DATABASE = "sweep.db"
TRIALS = "trials.json"
BEST = "best.yaml"
RESULT_FILES = (TRIALS, BEST)
LOGS = "logs"
LOCKS = "locks"


def trial_name(index: int) -> str:
    return f"trial-{index + 1}"


def names_taken(folder: Path) -> list[Path]:
    """What a new sweep in this folder would write over."""
    results = [folder / name for name in RESULT_FILES if os.path.lexists(folder / name)]
    # Ours are empty, and taking a lock empties its file.
    locks = [lock for lock in folder.glob(f"{LOCKS}/sweep.lock") if lock.stat().st_size]
    return [*results, *locks, *later_trials(folder, 0)]


def later_trials(folder: Path, begun: int) -> list[Path]:
    """What has the name of a trial's folder, log or lock, past the trials that have begun."""
    paths = (
        path for pattern in ("trial-*", f"{LOGS}/trial-*.log", f"{LOCKS}/trial-*.lock") for path in folder.glob(pattern)
    )
    numbered = ((path, re.fullmatch(r"trial-(\d+)(\.log|\.lock)?", path.name)) for path in paths)
    return sorted(path for path, match in numbered if match and int(match[1]) > begun)


def in_the_way(paths: Sequence[Path]) -> UserError:
    return UserError(
        f"The sweep would write over what it did not write: {', '.join(map(str, paths))}. "
        "Move that away, or give the sweep another `name`."
    )
