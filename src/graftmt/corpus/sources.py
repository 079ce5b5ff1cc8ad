"""From a corpus setting to what it names: table files, line-aligned files and data sets."""

import glob
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from graftmt.config.data import Corpus, CorpusSetting, entries_of, names_of
from graftmt.corpus.columns import BOTH_SIDES
from graftmt.corpus.formats.files import TABLE_SUFFIXES, suffix_of, unpacked_name
from graftmt.corpus.hub import UNSPLIT, is_saved_dataset, open_dataset
from graftmt.corpus.split_names import files_by_split, matching_splits, split_word, use_of
from graftmt.errors import UserError
from graftmt.languages import is_language, language_code
from graftmt.store.files import user_path

logger = logging.getLogger(__name__)

STARTER = "starter"
_STARTER_FOLDER = Path(__file__).parent / "starter"
_NAMED_FILES = 5
_SIDE_NAMES = {"source": 0, "src": 0, "target": 1, "tgt": 1, "trg": 1}
# What Excel, macOS and Windows leave beside the files that they open or copy.
_LITTER = ("~$", "._", ".~lock.", ".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Source:
    """One table file, two line-aligned files, or one split of a data set."""

    name: str
    files: tuple[Path, ...]
    corpus: Corpus = field(compare=False)
    dataset: Any = field(default=None, compare=False)

    @property
    def is_starter(self) -> bool:
        return self.dataset is None and self.files[0].parent == _STARTER_FOLDER

    @property
    def is_aligned(self) -> bool:
        return self.dataset is None and len(self.files) == 2


def corpora_of(setting: CorpusSetting | None) -> Iterator[Corpus]:
    """Neighbouring plain entries make one corpus, since they may be the two sides of line-aligned files."""
    for is_plain, entries in groupby(entries_of(setting), key=lambda entry: isinstance(entry, str)):
        if is_plain:
            yield Corpus(path=list(map(str, entries)))
        else:
            yield from (entry for entry in entries if isinstance(entry, Corpus))


def find_sources(corpus: Corpus, languages: tuple[str, str], split: str, own_split_only: bool = False) -> list[Source]:
    """With `own_split_only`, just what a folder or data set holds under that split's name, which may be nothing."""
    if corpus.source and corpus.target:
        return [] if own_split_only else _explicitly_aligned(corpus, corpus.source, corpus.target)
    finder = _Finder(corpus, languages, split, own_split_only)
    if corpus.dataset:
        return finder.in_dataset(corpus.dataset)
    sources: list[Source] = []
    files: list[Path] = []
    faults = []
    for name in names_of(corpus.path):
        try:
            if _is_dataset(name):
                sources += finder.in_dataset(name)
            else:
                files += finder.in_path(name)
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))
    return _paired(list(dict.fromkeys(files)), corpus, languages) + sources


def expand(pattern: str) -> list[Path]:
    """The file at a path, or the files in a folder or matching a glob, in order of name."""
    path = user_path(pattern)
    if path.exists() and not path.is_dir():
        if not path.name.startswith(_LITTER):
            return [path]
        # A shell expands `*.xlsx` before we see it.
        _warn_once(f"Skipped {path}, which is a lock or metadata file.")
        return []
    matches = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if files := sorted(file for file in matches if file.is_file() and not file.name.startswith((".", *_LITTER))):
        return files
    raise UserError(f"No file matches {pattern}. Check the path; a relative one starts from {Path.cwd()}.")


def side_of(path: Path, languages: tuple[str, str]) -> tuple[str, int | None] | None:
    """For `train.de`, `train.source` or `train_de.txt`: the path without its side, and 0, 1 or None for a third one."""
    if suffix_of(path) in TABLE_SUFFIXES:
        return None
    codes = list(map(language_code, languages))
    pieces = re.split(r"([\W_]+)", unpacked_name(path))
    for position in reversed(range(len(pieces))):
        word = pieces[position].casefold()
        rest = str(path.parent / "".join([*pieces[:position], "*", *pieces[position + 1 :]]))
        if word in _SIDE_NAMES:
            return rest, _SIDE_NAMES[word]
        if language_code(word) in codes:
            return rest, codes.index(language_code(word))
        if is_language(word):
            return rest, None
    return None


@cache
def _warn_once(message: str) -> None:
    """A setting is resolved several times in a run: to check it, to key the cache and to read it."""
    logger.warning(message)


def _is_dataset(name: str) -> bool:
    path = user_path(name)
    # A mistyped path should not be looked up on the hub, where a dot comes in version numbers only.
    is_hub_id = re.fullmatch(r"\w[\w.-]*/\w(?:[\w-]|\.\d)*", name) and not path.parent.exists()
    return bool(is_hub_id) or is_saved_dataset(path)


@dataclass(frozen=True)
class _Finder:
    corpus: Corpus
    languages: tuple[str, str]
    use: str
    own_split_only: bool

    def in_dataset(self, name: str) -> list[Source]:
        splits = open_dataset(name, self.corpus.subset, self.languages)
        return [
            Source(
                name if split == UNSPLIT else f"{name}[{split}]",
                tuple(Path(file["filename"]) for file in splits[split].cache_files),
                self.corpus,
                splits[split],
            )
            for split in self._choose_splits(name, splits)
        ]

    def in_path(self, name: str) -> list[Path]:
        path = user_path(name)
        if name == STARTER:
            if sorted(map(language_code, self.languages)) != ["en", "ko"]:
                raise UserError("The starter corpus is Korean and English. For other languages, give your own pairs.")
            by_split = {UNSPLIT: sorted(_STARTER_FOLDER.glob("*.tsv"))}
        elif path.is_dir():
            by_split = self._folder_by_split(path)
        else:
            # Toolkits name line-aligned files by their prefix: `train` for train.de and train.en.
            siblings = () if path.exists() else path.parent.glob(f"{glob.escape(path.name)}.*")
            sides = sorted(file for file in siblings if side_of(file, self.languages))
            by_split = {UNSPLIT: sides or expand(name)}
        chosen = self._choose_splits(name, by_split)
        if path.is_dir() and not self.own_split_only:
            _warn_of_unsplit(by_split.get(UNSPLIT, []), UNSPLIT in chosen, self.use)
        return [file for split in chosen for file in by_split[split]]

    def _folder_by_split(self, folder: Path) -> dict[str, list[Path]]:
        files = [
            file
            for file in expand(str(folder))
            if suffix_of(file) in {*TABLE_SUFFIXES, ".txt"} or side_of(file, self.languages)
            if not file.name.upper().startswith(("README", "LICENSE", "LICENCE"))
        ]
        if not files:
            raise UserError(f"{folder} holds no corpus files. Give a file, or a glob such as {folder}/**/*.csv.")
        return files_by_split(files, self._is_side)

    def _is_side(self, word: str) -> bool:
        return word in _SIDE_NAMES or is_language(word) or word in map(language_code, self.languages)

    def _choose_splits(self, name: str, available: Collection[str]) -> list[str]:
        if self.own_split_only:
            # A split that is trained on cannot be held out too.
            trained = replace(self, use="train", own_split_only=False)._choose_splits(name, available)
            return [split for split in matching_splits(self.use, available) if split not in trained]
        wanted = self.corpus.split or self.use
        if chosen := matching_splits(wanted, available):
            return chosen
        # A lone split serves any use: hub sets call theirs train, whatever it is for.
        if len(set(map(use_of, available))) == 1 and not self.corpus.split:
            if wanted != "train" and matching_splits("train", available):
                _warn_once(f"{name} has only a train split, which is read as the {wanted} set.")
            return matching_splits(use_of(next(iter(available))), available)
        if UNSPLIT in available and not self.corpus.split and wanted == "train":
            return [UNSPLIT]
        listed = ", ".join(split for split in available if split != UNSPLIT)
        fix = f"Set `split` to one of {listed}, or give the files themselves." if listed else "Remove `split`."
        raise UserError(f"{name} has no {wanted} split. {fix}")


def _warn_of_unsplit(files: list[Path], are_read: bool, use: str) -> None:
    if files and not are_read:
        names = ", ".join(file.name for file in files[:_NAMED_FILES]) + ", ..." * (len(files) > _NAMED_FILES)
        _warn_once(f"{files[0].parent}: these files are not named after a split, and are not read: {names}")
    elif use == "train":
        for file in files:
            if (word := split_word(file)) and use_of(word) != "train":
                _warn_once(f"{file} is trained on. If it is the {use_of(word)} split, begin its name with `{word}.`.")


def _explicitly_aligned(corpus: Corpus, source: str, target: str) -> list[Source]:
    sources, targets = expand(source), expand(target)
    if len(sources) != len(targets):
        raise UserError(f"{source} matches {len(sources)} files and {target} {len(targets)}. Each needs its partner.")
    return [Source(str(pair[0]), pair, corpus) for pair in zip(sources, targets, strict=True)]


def _paired(files: list[Path], corpus: Corpus, languages: tuple[str, str]) -> list[Source]:
    """Files whose names differ only in the side are line-aligned. Any other file is a table."""
    sides = {file: found for file in files if (found := side_of(file, languages))}
    by_side = {found: file for file, found in sides.items()}
    paired = {stem for stem, _ in by_side if (stem, 0) in by_side and (stem, 1) in by_side}
    sources = []
    unpaired: dict[str, list[Path]] = {}
    for file in files:
        stem, side = sides.get(file, ("", None))
        if stem in paired:
            if side == 0:
                sources.append(Source(str(file), (file, by_side[stem, 1]), corpus))
        elif suffix_of(file) in {*TABLE_SUFFIXES, ".txt"}:
            sources.append(Source(str(file), (file,), corpus))
        elif _any_suffix(file) in paired:
            # OPUS ships Demo.en-ko.xml and Demo.en-ko.ids with Demo.en-ko.en and Demo.en-ko.ko.
            _warn_once(f"Skipped {file}, which comes with line-aligned files and is neither of their sides.")
        else:
            sources.append(Source(str(file), (file,), corpus))
            unpaired.setdefault(_any_suffix(file), []).append(file)
    if faults := [fault for siblings in unpaired.values() for fault in _why_unpaired(siblings, languages)]:
        raise UserError("\n".join(faults))
    return sources


def _any_suffix(file: Path) -> str:
    """The file's path as `side_of` gives it for a side that is named by its suffix."""
    return str(file.parent / f"{Path(unpacked_name(file)).stem}.*")


def _why_unpaired(siblings: list[Path], languages: tuple[str, str]) -> list[str]:
    """`siblings` differ only in their suffixes."""
    lone = [file for file in siblings if (suffix := suffix_of(file)[1:]) in _SIDE_NAMES or is_language(suffix)]
    if len(by_language := [file for file in lone if is_language(suffix_of(file)[1:])]) > 1:
        return [other_languages(by_language, languages)]
    return [f"{file} is one side of line-aligned files. Give the other with it: {BOTH_SIDES}." for file in lone]


def other_languages(files: Sequence[Path], languages: tuple[str, str]) -> str:
    """The message for line-aligned files whose names contradict the settings."""
    named = [language_code(suffix_of(file)[1:]) for file in files]
    codes = list(map(language_code, languages))
    others = iter([code for code in named if code not in codes and is_language(code)] + list(languages))
    source, target = (lang if code in named else next(others) for lang, code in zip(languages, codes, strict=True))
    return (
        f"By their names, {' and '.join(map(str, files))} are not {languages[0]} and {languages[1]}, which the "
        f"settings ask for. Set the languages, as in --data.source_lang={source} --data.target_lang={target}."
    )
