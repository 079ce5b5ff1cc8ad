"""The units of translation memories and catalogues, whose texts are tagged by language, as a table."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from graftmt.corpus.formats.records import table_of_records
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.tags import scripts_differ, tag_fits
from graftmt.errors import UserError
from graftmt.languages import can_be_written_in, language_code, main_script

logger = logging.getLogger(__name__)


class Unit(NamedTuple):
    line: int
    texts: list[tuple[str, str]]
    """Each text after its language's tag."""
    about: dict[str, Any]
    """Further columns, for `data.split_by`."""


def table_of_units(name: str, units: Iterable[Unit], languages: Sequence[str]) -> Table:
    """A unit with two translations gives two rows."""
    return table_of_records(name, _records(name, units, languages))


def bilingual_tags(source: str | None, target: str | None, sources: list[str], wanted: Sequence[str]) -> list[str]:
    """A file's own two tags. One that it leaves out is the wanted language that remains, and fits the script."""
    if source and target:
        return [source, target]
    declared = {language_code(tag) for tag in (source, target) if tag}
    free = [lang for lang in wanted if language_code(lang) not in declared]
    source = source or next((lang for lang in free if can_be_written_in(lang, main_script(sources))), "unknown")
    return [source, target or next((lang for lang in free if lang != source), "unknown")]


def _records(name: str, units: Iterable[Unit], languages: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    seen: set[str] = set()
    taken: dict[str, set[str]] = {lang: set() for lang in languages}
    whole = partial = 0
    for line, texts, about in units:
        texts = [(_spelling(tag), text) for tag, text in dict.fromkeys(texts)]
        present = tuple(dict.fromkeys(tag for tag, _ in texts))
        seen.update(present)
        fits = [_tags_for(lang, present) for lang in languages]
        if not all(fits) or (fits[0] == fits[1] and len(fits[0]) == 1):
            partial += 1
            continue
        whole += 1
        for lang, tags in zip(languages, fits, strict=True):
            if len(tags) > 1 or tags[0] not in taken[lang]:
                # Regional forms may be mixed across a file, but simplified and traditional Chinese may not.
                if others := [*tags[1:], *(tag for tag in taken[lang] if scripts_differ(tag, tags[0]))]:
                    example = ", ".join(found[0] for found in fits)
                    raise UserError(
                        f"{name}, line {line}: {tags[0]} and {others[0]} both fit {lang}. "
                        f'Name the two tags to read, as in --data.columns="[{example}]".'
                    )
                taken[lang].add(tags[0])
        for pair in product(*([text for tag, text in texts if tag == tags[0]] for tags in fits)):
            yield line, {**dict(zip(languages, pair, strict=True)), **about}
    if partial and not whole and len(seen) < 2:
        raise UserError(f"{name} holds no finished translation. Give a file that does, or leave it out.")
    if partial and not whole:
        raise UserError(
            f"{name} has no unit with both {' and '.join(languages)}. It has {', '.join(sorted(seen))}: "
            "set data.source_lang and data.target_lang to two of them."
        )
    if partial:
        logger.warning("%s: skipped %d units that are unfinished, or lack %s.", name, partial, " or ".join(languages))


def _spelling(tag: str) -> str:
    return tag.strip().casefold().replace("_", "-")


@lru_cache(maxsize=1024)
def _tags_for(lang: str, present: tuple[str, ...]) -> list[str]:
    """The very tag if the unit has it, else the forms of the language that do not contradict it."""
    return [exact] if (exact := _spelling(lang)) in present else [tag for tag in present if tag_fits(tag, lang)]
