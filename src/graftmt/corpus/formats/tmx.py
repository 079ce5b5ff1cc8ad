"""Translation memories in TMX."""

import re
from collections.abc import Sequence
from typing import Any

from graftmt.corpus.formats.markup import XML_LANG, elements, segment_text
from graftmt.corpus.formats.rows import Table
from graftmt.corpus.formats.units import Unit, table_of_units
from graftmt.corpus.text import Text

# OmegaT writes its formatting codes into the text, as <g0>, </g0> and <br1/>. HTML's headings look alike.
_OMEGAT_CODE = re.compile(r"</?(?!h[1-6]>)(?:(br)|[a-z])\d+/?>")


def read_tmx(text: Text, languages: Sequence[str]) -> Table:
    """A column for each of the two languages, then `tuid` and each unit's properties."""
    return table_of_units(text.name, map(_unit, elements(text, "{*}tu")), languages)


def _unit(element: Any) -> Unit:
    texts = [
        (variant.get(XML_LANG) or variant.get("lang", ""), _without_omegat_codes(segment_text(segment)))
        for variant in element.iterchildren("{*}tuv")
        for segment in variant.iterchildren("{*}seg")
    ]
    properties = {prop.get("type", ""): prop.text or "" for prop in element.iterchildren("{*}prop")}
    return Unit(element.sourceline, texts, {"tuid": element.get("tuid", ""), "prop": properties})


def _without_omegat_codes(text: str) -> str:
    return _OMEGAT_CODE.sub(lambda code: " " if code[1] else "", text) if "<" in text else text
