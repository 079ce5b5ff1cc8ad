"""The one way from a corpus setting to text pairs, for every command."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

from graftmt.config.data import Corpus, CorpusSetting, DataConfig, names_of
from graftmt.corpus.columns import NoSentenceColumn, Wanted
from graftmt.corpus.formats.files import TABLE_SUFFIXES, read_tables, suffix_of
from graftmt.corpus.hub import read_dataset
from graftmt.corpus.packing import too_large, unpacked_limit
from graftmt.corpus.pairs import Pair, pairs_of_aligned_files, pairs_of_table
from graftmt.corpus.sources import Source, corpora_of, expand, find_sources, side_of
from graftmt.errors import UserError
from graftmt.languages import SIDES

logger = logging.getLogger(__name__)


def read_pairs(corpus: CorpusSetting, data: DataConfig, split: str = "train") -> Iterator[Pair]:
    """Streams the pairs in file order. `split` is their use, which picks the part of a folder or data set.

    A faulty file does not stop the pass: one error at the end reports every file.
    """
    faults: list[str] = []
    for source in _sources(corpus, data, split):
        try:
            pairs = _read_source(source, data, split)
            if (first := next(pairs, None)) is None:
                raise UserError(f"{source.name} holds no pairs. Give a file that does, or leave it out.")
            if faults:
                for _ in pairs:
                    pass
            else:
                yield first
                yield from pairs
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))


def corpus_from_files(files: list[str], split: str | None = None) -> CorpusSetting:
    """A command's `FILE [FILE]`: two text files are the source and the target, and anything else is a list."""
    if split:
        return Corpus(path=files, split=split)
    if len(files) == 2 and not any(suffix_of(Path(file)) in TABLE_SUFFIXES or Path(file).is_dir() for file in files):
        return Corpus(source=files[0], target=files[1])
    return files[0] if len(files) == 1 else list(files)


def corpus_files(corpus: CorpusSetting, data: DataConfig, split: str = "train") -> list[Path]:
    """Every file that `read_pairs` would read; for a data set, its Arrow files."""
    return [file for source in _sources(corpus, data, split) for file in source.files]


def text_files(patterns: str | list[str] | None, fix: str = "Save its sentences as text, one a line.") -> list[Path]:
    """The files that paths and globs name, each once. `fix` is the advice for one that is a table."""
    files = list(dict.fromkeys(file for pattern in names_of(patterns) for file in expand(pattern)))
    if tables := [file for file in files if suffix_of(file) in TABLE_SUFFIXES]:
        raise UserError("\n".join(f"{file} is a table, not plain text. {fix}" for file in tables))
    return files


def plain_texts(data: DataConfig) -> dict[str, list[str]]:
    """The paths and globs of unpaired text, by setting."""
    synthetic = [name for entry in data.synthetic or () for name in names_of(entry.text)]
    return {"data.monolingual": names_of(data.monolingual)} | ({"data.synthetic": synthetic} if synthetic else {})


def weighted_corpora(data: DataConfig) -> list[tuple[CorpusSetting, float]]:
    """The entries of `data.train`. Neighbours that are plain names count as one corpus, of weight 1."""
    return [(corpus, corpus.weight) for corpus in corpora_of(data.train)]


def validation_corpora(data: DataConfig) -> dict[str, CorpusSetting]:
    """The sets by name, of which the first decides the best checkpoint. Empty if one has to be split off."""
    if isinstance(data.validation, dict) and data.validation:
        return dict(data.validation)
    corpus = data.validation or (data.validation_pairs == "auto" and _supplied_by_train(data, "validation"))
    return {"validation": corpus} if corpus and not isinstance(corpus, dict) else {}


def held_out_test_corpus(data: DataConfig) -> CorpusSetting | None:
    return data.test or _supplied_by_train(data, "test")


def check_corpora(data: DataConfig) -> None:
    """Refuses missing languages and files, all at once and without reading any."""
    _languages(data)
    faults = [] if data.train else ["data.train is not set. Give your pairs, as in --data.train=pairs.csv."]
    named = data.validation if isinstance(data.validation, dict) else {"": data.validation}
    settings = [
        ("data.train", data.train, "train"),
        *((f"data.validation.{name}".rstrip("."), corpus, "validation") for name, corpus in named.items()),
        ("data.test", data.test, "test"),
    ]
    for key, setting, split in settings:
        try:
            if setting:
                _sources(setting, data, split)
        except UserError as error:
            faults.append(f"{key}: {error}")
    for key, patterns in plain_texts(data).items():
        try:
            text_files(patterns)
        except UserError as error:
            faults.append(f"{key}: {error}")
    if faults:
        raise UserError("\n".join(faults))


def _languages(data: DataConfig) -> tuple[str, str]:
    if not (data.source_lang and data.target_lang):
        key, example = ("target_lang", "en") if data.source_lang else ("source_lang", "ko")
        raise UserError(f"data.{key} is not set. Give a language code, as in --data.{key}={example}.")
    return data.source_lang, data.target_lang


def _sources(setting: CorpusSetting, data: DataConfig, split: str) -> list[Source]:
    languages = _languages(data)
    sources, faults = [], []
    for corpus in corpora_of(setting):
        try:
            sources += find_sources(corpus, languages, split)
        except UserError as error:
            faults.append(str(error))
    if faults or not sources:
        raise UserError("\n".join(faults) or "No corpus file is left to read. Give one.")
    return sources


def _supplied_by_train(data: DataConfig, split: str) -> CorpusSetting | None:
    """The held-out split that comes with the folders and data sets in `data.train`."""
    supplied: list[str | Corpus] = []
    for corpus in corpora_of(data.train):
        for path in names_of(corpus.path) or [""]:
            one = corpus.model_copy(update={"path": path or None})
            if find_sources(one, _languages(data), split, own_split_only=True):
                supplied.append(one.model_copy(update={"split": split, "weight": 1.0}))
    return supplied or None


def _read_source(source: Source, data: DataConfig, split: str) -> Iterator[Pair]:
    languages = _languages(data)
    split_by = data.split_by if split == "train" else None
    group = source.name if split_by == "file" else None
    wanted = Wanted(languages, _columns_by_side(source, data), None if group else split_by)
    encoding = source.corpus.encoding or data.encoding
    if source.is_starter:
        # Settings that describe the user's files do not describe ours.
        wanted, encoding = Wanted(languages, {}), "utf-8"
    if source.dataset is not None:
        return pairs_of_table(read_dataset(source.name, source.dataset), wanted, group)
    if not source.is_aligned:
        return _read_file(source, encoding, wanted, group)
    if wanted.group:
        raise UserError(f"{source.name} is line-aligned, with no column for data.split_by. Unset it, or use `file`.")
    if wanted.columns:
        logger.warning("%s is line-aligned text, so data.columns does not apply to it.", source.name)
    return pairs_of_aligned_files(_source_first(source, languages), encoding, languages, group)


def _columns_by_side(source: Source, data: DataConfig) -> dict[str, int | str]:
    sides = {**dict(zip(_languages(data), SIDES, strict=True)), **{side: side for side in SIDES}}
    columns = source.corpus.columns or data.columns or {}
    if unknown := columns.keys() - sides.keys():
        raise UserError(f"data.columns has no key {min(unknown)}. Use {', '.join(sides)}.")
    return {sides[key]: column for key, column in columns.items()}


def _source_first(source: Source, languages: tuple[str, str]) -> tuple[Path, Path]:
    first, second = source.files
    sides = [side_of(file, languages) for file in source.files]
    if [side and side[1] for side in sides] == [1, 0] and suffix_of(first) not in (".target", ".tgt", ".trg"):
        logger.warning("By their names, %s is the source and %s the target.", second, first)
        return second, first
    return first, second


def _read_file(source: Source, encoding: str | None, wanted: Wanted, group: str | None) -> Iterator[Pair]:
    """Beside sheets with pairs, a sheet with no sentence columns is a cover page or notes."""
    tags = [str(wanted.columns.get(side, lang)) for side, lang in zip(SIDES, wanted.languages, strict=True)]
    unfit: dict[str, UserError] = {}
    (path,) = source.files
    # A format that stores a text once can use it any number of times.
    chars, max_chars = 0, unpacked_limit(path.stat().st_size) if path.is_file() else math.inf
    for table in read_tables(path, encoding, tags):
        try:
            for pair in pairs_of_table(table, wanted, group, is_ours=source.is_starter):
                chars += len(pair.source) + len(pair.raw_target)
                if chars > max_chars:
                    raise too_large(source.name)
                yield pair
        except NoSentenceColumn as error:
            unfit[table.name] = error
    if unfit and not chars:
        raise UserError("\n".join(map(str, unfit.values())))
    for name in unfit:
        logger.warning("Skipped %s, which has no columns of %s and %s sentences.", name, *wanted.languages)
