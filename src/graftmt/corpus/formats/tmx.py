"""Translation memories in TMX."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree

from graftmt.corpus.formats.records import table_of_records
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.text import Text
from graftmt.errors import UserError
from graftmt.languages import language_code

logger = logging.getLogger(__name__)

# These hold the original document's formatting codes, which are not part of the sentence.
_CODE_TAGS = [f"{{*}}{tag}" for tag in ("bpt", "ept", "it", "ph", "ut")]
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(text: Text, languages: Sequence[str]) -> Table:
    """A column for each of the two languages, then `tuid` and each unit's properties."""
    return table_of_records(text.name, _records(text, languages))


def _records(text: Text, languages: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    seen: set[str] = set()
    whole = partial = 0
    for unit in _units(text):
        etree.strip_elements(unit, *_CODE_TAGS, with_tail=False)
        segments = {
            _tag(variant.get(_XML_LANG) or variant.get("lang", "")): "".join(segment.itertext())
            for variant in unit.iterchildren("{*}tuv")
            for segment in variant.iterchildren("{*}seg")
        }
        seen.update(segments)
        tags = [_tag_for(lang, segments, f"{text.name}, line {unit.sourceline}") for lang in languages]
        if None in tags or tags[0] == tags[1]:
            partial += 1
            continue
        whole += 1
        properties = {prop.get("type", ""): prop.text or "" for prop in unit.iterchildren("{*}prop")}
        sides = {lang: segments[str(tag)] for lang, tag in zip(languages, tags, strict=True)}
        yield unit.sourceline, {**sides, "tuid": unit.get("tuid", ""), "prop": properties}
    if partial and not whole:
        raise UserError(
            f"{text.name} has no unit with both {' and '.join(languages)}. It has {', '.join(sorted(seen))}: "
            "set data.source_lang and data.target_lang to two of them."
        )
    if partial:
        logger.warning("%s: skipped %d units that lack %s.", text.name, partial, " or ".join(languages))


def _tag(lang: str) -> str:
    return lang.strip().casefold().replace("_", "-")


def _tag_for(lang: str, segments: dict[str, str], place: str) -> str | None:
    """The very tag if the unit has it, else the one regional form of the language."""
    if (exact := _tag(lang)) in segments:
        return exact
    tags = [tag for tag in segments if language_code(tag) == language_code(lang)]
    if len(tags) > 1:
        raise UserError(f"{place}: {' and '.join(tags)} both fit {lang}. Name the two tags to read in data.columns.")
    return tags[0] if tags else None


def _units(text: Text) -> Iterator[Any]:
    # Only entities that the file itself defines are expanded, and libxml2 caps their size and the nesting.
    parser = etree.XMLPullParser(tag="{*}tu", encoding="utf-8", resolve_entities="internal", remove_comments=True)
    try:
        for number, block in enumerate(text.blocks()):
            parser.feed((block if number else block.lstrip()).encode())
            for _, unit in parser.read_events():
                yield unit
                unit.clear()
                while unit.getprevious() is not None:
                    del unit.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{text.name}, line {error.lineno}: not valid XML ({error.msg}). Mend the line.") from None
