"""Which split a name stands for, and which files of a folder make up each split."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from graftmt.corpus.formats.files import TABLE_SUFFIXES, suffix_of, unpacked_name
from graftmt.corpus.hub import UNSPLIT

_USES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
    **dict.fromkeys(("test", "devtest"), "test"),
}
_FILLERS = {"data", "dataset", "set", "split", "part", "of", "v"}


def use_of(split: str) -> str:
    return _USES.get(split, split)


def matching_splits(split: str, available: Collection[str]) -> list[str]:
    """Every name for one use, such as train and training. `dev` and the like mean just themselves, if they exist."""
    if split != use_of(split) and split in available:
        return [split]
    # Beside a test set, devtest is another benchmark.
    other = "devtest" if "test" in available else None
    return [name for name in available if use_of(name) == use_of(split) and name != other]


def split_word(file: Path) -> str | None:
    return next((word for word in _words(file.name) if word in _USES), None)


def files_by_split(files: Sequence[Path], is_side: Callable[[str], bool]) -> dict[str, list[Path]]:
    """A word such as `test` can be a topic too, as in blood_test.xlsx, so it names a split only with more evidence."""
    # Each file's words between dots, less those that say nothing of its content.
    parts = {
        file: [[word for word in _words(part) if word not in _FILLERS and not is_side(word)] for part in _parts(file)]
        for file in files
    }
    words = {file: [word for part in parts[file] for word in part] for file in files}
    topics = {file: tuple(word for word in words[file] if word not in _USES) for file in files}
    uses: dict[tuple[str, ...], set[str]] = {}
    for file in files:
        uses.setdefault(topics[file], set()).add(use_of(split_word(file) or "train"))

    splits: dict[Path, str] = {}
    for file in files:
        if alone := [part[0] for part in parts[file] if len(part) == 1 and part[0] in _USES]:
            splits[file] = alone[-1]
        elif (word := split_word(file)) and len(uses[topics[file]]) > 1:
            # news_test.csv beside news_train.csv or news.csv.
            splits[file] = word
    if "train" in map(use_of, splits.values()):
        for file in files:
            if (word := split_word(file)) and (word == words[file][0] or use_of(word) == "train"):
                splits.setdefault(file, word)

    by_split: dict[str, list[Path]] = {}
    for file in files:
        by_split.setdefault(splits.get(file, UNSPLIT), []).append(file)
    return by_split


def _parts(file: Path) -> list[str]:
    parts = unpacked_name(file).split(".")
    return parts[:-1] if suffix_of(file) in {*TABLE_SUFFIXES, ".txt"} else parts


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())
