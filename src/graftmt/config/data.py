"""The `data` section."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from graftmt.config.cleaning import CleanConfig
from graftmt.config.section import Auto, Section


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name} is not a text encoding. Use a name such as utf-8, cp949 or utf-16.") from None
    return codecs.lookup(name).name


def _language_tag(tag: str) -> str:
    if not (match := re.fullmatch(r"([A-Za-z]{2,})((?:[-_][A-Za-z0-9]+)*)", tag.strip())):
        raise ValueError(f"{tag!r} is not a language code. Use one such as ko, en or pt-BR.")
    return match[1].lower() + match[2]


def _columns_by_side(value: Any) -> Any:
    """`[a, b]` and `a,b` are short for `{source: a, target: b}`."""
    if isinstance(value, str):
        value = [int(part) if part.strip().isdecimal() else part.strip() for part in value.split(",")]
    if isinstance(value, list | tuple) and len(value) == 2:
        value = {"source": value[0], "target": value[1]}
    if not isinstance(value, dict):
        raise ValueError("give the source's column and the target's, by name or number, such as [Korean, English].")
    if any(isinstance(column, int) and column < 1 for column in value.values()):
        raise ValueError("columns are numbered from 1.")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value or None


Language = Annotated[str, AfterValidator(_language_tag)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Columns = Annotated[dict[str, int | str], BeforeValidator(_columns_by_side)]
"""A column's name, or its number from 1, under `source`, `target` or a language."""


class Corpus(Section):
    """A corpus with settings of its own. It takes `path`, or `source` and `target`, or `dataset`."""

    path: str | list[str] | None = None
    """Files, globs or folders, or `starter`."""
    source: str | None = None
    """The source side of line-aligned files: a file or a glob."""
    target: str | None = None
    """The target side of line-aligned files: a file or a glob."""
    dataset: str | None = None
    """The hub id of a data set, or a local copy of its repository."""
    subset: str | None = None
    """The data set's subset, such as de-en. By default, the one that is named after the two languages."""
    split: str | None = None
    """The split of a data set or folder. By default, the one that matches the corpus's use."""
    columns: Columns | None = None
    """In place of `data.columns`."""
    encoding: Encoding | None = None
    """In place of `data.encoding`."""
    weight: PositiveFloat = 1.0
    """In `data.train`: how often each of these pairs is sampled, relative to a pair of weight 1."""

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        places = {key for key in ("path", "source", "target", "dataset") if getattr(self, key)}
        if places not in ({"path"}, {"source", "target"}, {"dataset"}):
            raise ValueError("a corpus takes `path`, or both `source` and `target`, or `dataset`.")
        if self.subset and not self.dataset:
            raise ValueError("`subset` goes with `dataset`.")
        if self.source and (self.columns or self.split):
            raise ValueError("line-aligned files have no `columns` or `split`.")
        return self


class Synthetic(Section):
    """Text that a trained model translates, to make more pairs."""

    text: str | list[str]
    """Files or globs in one language, one sentence a line."""
    model: str
    """A run, a checkpoint, an export or a hub id that translates that language into the other."""
    keep: float = Field(0.8, gt=0, le=1)
    """The share to keep of the translations that have no flag, the most confident first."""
    weight: PositiveFloat = 1.0
    """How often each of these pairs is sampled, relative to a real pair of weight 1."""
    max_sentences: PositiveInt = 1_000_000
    """Of a longer text, an even sample is translated."""


CorpusSetting = str | Corpus | list[str | Corpus]
"""A file, glob, folder, hub id or `starter`; a corpus with its own settings; or a list of them."""


def _validation_form(value: Any) -> str:
    is_named = isinstance(value, dict) and not value.keys() & {"path", "source", "target", "dataset"}
    return "named sets" if is_named else "one set"


ValidationSetting = Annotated[
    Annotated[CorpusSetting, Tag("one set")] | Annotated[dict[str, CorpusSetting], Tag("named sets")],
    Discriminator(_validation_form),
]


class DataConfig(Section):
    source_lang: Language | None = None
    """The language to translate from, as a code such as ko."""
    target_lang: Language | None = None
    """The language to translate into. For summaries, the same as `source_lang`."""
    train: CorpusSetting | None = None
    """The training pairs: a file, a glob, a folder, a hub data set, `starter`, or a list of them."""
    validation: ValidationSetting | None = None
    """One corpus, or several by name, of which the first picks the best checkpoint. By default, split from `train`."""
    test: CorpusSetting | None = None
    """Pairs that are scored once, after training."""
    monolingual: str | list[str] | None = None
    """Files or globs of target-language text, one sentence a line."""
    synthetic: Annotated[list[Synthetic] | None, BeforeValidator(_listed)] = None
    """Texts, each with a model that translates it into more pairs: back-translation or distillation."""
    glossary: str | None = None
    """A file of terms and their translations, in two columns. It is saved with the model, which then uses it."""
    columns: Columns | None = None
    """The source's and the target's column, by name or by number from 1. By default, found in each file."""
    encoding: Encoding | None = None
    """The encoding of text files that are not Unicode. Korean, Japanese and Chinese ones are found without it."""
    max_source_tokens: PositiveInt = 256
    """The longest source, in tokens."""
    max_target_tokens: PositiveInt = 256
    """The longest target, in tokens."""
    overlong: Literal["drop", "truncate"] = "drop"
    """What happens to a training pair past either limit."""
    clean: CleanConfig = Field(default_factory=CleanConfig)
    """The rules that drop training pairs."""
    validation_pairs: Auto | NonNegativeInt = "auto"
    """How many pairs are split from `train` when there is no validation set."""
    split_seed: NonNegativeInt = 0
    """Seeds the choice of those pairs, apart from the training seed."""
    split_by: str | PositiveInt | None = None
    """A column, such as a document or speaker, whose rows stay on one side of that split; or `file`."""
    max_train_pairs: PositiveInt | None = None
    """Train on at most this many pairs."""
    cache_dir: str | None = None
    """Where prepared corpora are kept. By default, $GRAFTMT_CACHE, $XDG_CACHE_HOME/graftmt or ~/.cache/graftmt."""
    num_workers: Auto | PositiveInt = "auto"
    """How many cores prepare the corpus."""

    @model_validator(mode="after")
    def _held_out_sets_are_plain(self) -> Self:
        named = self.validation if isinstance(self.validation, dict) else {"validation": self.validation}
        for name in named:
            # The name becomes a file's and a metric's.
            if name in ("train", "test") or not re.fullmatch(r"\w[\w-]*", name):
                raise ValueError(
                    f"a validation set cannot be named {name}. Use letters, digits, _ and -, other than train and test."
                )
        for setting in (*named.values(), self.test):
            if any(isinstance(entry, Corpus) and entry.weight != 1 for entry in entries_of(setting)):
                raise ValueError("`weight` applies to data.train only. Remove it from the validation and test sets.")
        return self


def entries_of(setting: CorpusSetting | None) -> list[str | Corpus]:
    return setting if isinstance(setting, list) else [setting] if setting else []


def names_of(setting: str | list[str] | None) -> list[str]:
    return [setting] if isinstance(setting, str) else setting or []
