"""XLIFF 1.2 and 2, the files that translation tools exchange."""

from collections.abc import Iterator, Sequence
from typing import Any

from graftmt.corpus.formats.markup import XML_LANG, elements, segment_text
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.formats.units import Unit, bilingual_tags, table_of_units
from graftmt.corpus.text import Text

_UNFINISHED = ("new", "needs-", "initial")


def read_xliff(text: Text, languages: Sequence[str]) -> Table:
    """A column for each of the two languages, then `original`, the document that the unit is from."""
    return table_of_units(text.name, _units(text, languages), languages)


def _units(text: Text, languages: Sequence[str]) -> Iterator[Unit]:
    for unit in elements(text, "{*}trans-unit", "{*}unit"):
        # Files and groups pass their attributes down.
        about = {key: value for holder in [unit, *unit.iterancestors()][::-1] for key, value in holder.items()}
        if about.get("translate") == "no":
            continue
        codes = {code.get("id"): code.text or "" for code in unit.iterfind("{*}originalData/{*}data")}
        for source, target in _segments(unit):
            texts = [segment_text(side, codes) for side in (source, target) if side is not None]
            source_tag = about.get("source-language") or about.get("srcLang")
            target_tag = about.get("target-language") or about.get("trgLang")
            target_tag = target_tag or (None if target is None else target.get(XML_LANG))
            tagged = zip(bilingual_tags(source_tag, target_tag, texts[:1], languages), texts, strict=False)
            yield Unit(
                source.sourceline, [side for side in tagged if side[1].strip()], {"original": about.get("original")}
            )


def _segments(unit: Any) -> Iterator[tuple[Any, Any]]:
    """Each source with its target, which is None unless it is finished."""
    for segment in unit.findall("{*}segment") or [unit]:
        source, target = segment.find("{*}source"), segment.find("{*}target")
        if target is not None and (target.get("state") or segment.get("state", "")).startswith(_UNFINISHED):
            target = None
        # Version 1.2 marks the sentences within a paragraph.
        if target is not None and (sentences := _sentences(segment.find("{*}seg-source"))):
            translations = _sentences(target)
            if translations:
                yield from ((sentence, translations.get(key)) for key, sentence in sentences.items())
                continue
        if source is not None:
            yield source, target


def _sentences(side: Any) -> dict[str, Any]:
    return {} if side is None else {mark.get("mid"): mark for mark in side.iterfind(".//{*}mrk[@mtype='seg']")}
