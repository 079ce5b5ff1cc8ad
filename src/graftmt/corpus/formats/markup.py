"""What TMX and XLIFF share: XML as translation tools write it, and the codes within a segment."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from graftmt.corpus.text import Text
from graftmt.errors import UserError

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"

# XML forbids these, raw or by number, yet tools copy them from Word, whose own two hyphens are among them.
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]|&#x0*(1?[\da-fA-F]);|&#0*([12]?\d|3[01]);")
_WORD_HYPHENS = {0x1E: "-", 0x1F: ""}
_CUT_REFERENCE = re.compile(r"&#?\w{0,8}\Z")
# These elements hold or stand for a code of the original document. Any other, such as <g> or <hi>, wraps text.
_FORMATTING = {"bpt", "ept", "it", "ut", "bx", "ex", "sc", "ec"}
_STANDALONE = {"ph", "x"}
_BREAK_TYPE = re.compile(r"\b(?:[lp]b|br|break|tab|newline)\b", re.IGNORECASE)
_BREAK_CODE = re.compile(
    r"</?(?:\w+:)?(?:br|tab|p|li|div|td|line-break)\d*\b|\\(?:[nrt]|tab|line|par)\b|^\s+$", re.IGNORECASE
)
_MARKUP = re.compile(r"\s*(?:<|\{?\\|\}\s*$)")


def elements(text: Text, *tags: str) -> Iterator[Any]:
    # Only entities that the file itself defines are expanded, and libxml2 caps their size and the nesting.
    parser = etree.XMLPullParser(tag=tags, encoding="utf-8", resolve_entities="internal", remove_comments=True)
    rest = ""
    try:
        for number, block in enumerate(text.blocks()):
            block = rest + block if number else block.lstrip()
            # A block may end within a character reference.
            cut = match.start() if (match := _CUT_REFERENCE.search(block, max(0, len(block) - 10))) else len(block)
            block, rest = block[:cut], block[cut:]
            parser.feed(_without_controls(block).encode())
            for _, unit in parser.read_events():
                yield unit
                unit.clear()
                while unit.getprevious() is not None:
                    del unit.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{text.name}, line {error.lineno}: not valid XML ({error.msg}). Mend the line.") from None


def _without_controls(xml: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
        return match[0] if chr(code) in "\t\n\r" else _WORD_HYPHENS.get(code, " ")

    return _CONTROL.sub(replacement, xml)


def segment_text(segment: Any, codes: Mapping[str, str] | None = None) -> str:
    """A break is a space, a placeholder stays and formatting goes. XLIFF 2 keeps its `codes` apart, by id."""
    parts = [segment.text or ""]
    for child in segment:
        if isinstance(child.tag, str):
            tag = child.tag.rpartition("}")[2]
            is_code = tag in _FORMATTING or tag in _STANDALONE
            parts.append(_code_text(child, tag, codes or {}) if is_code else segment_text(child, codes))
        parts.append(child.tail or "")
    return "".join(parts)


def _code_text(element: Any, tag: str, codes: Mapping[str, str]) -> str:
    spellings = (element.text, codes.get(element.get("dataRef")), element.get("equiv-text"), element.get("equiv"))
    code = next(filter(None, spellings), "")
    kind = " ".join(element.get(key, "") for key in ("type", "ctype", "subType"))
    if _BREAK_TYPE.search(kind) or _BREAK_CODE.search(code):
        return " "
    return html.unescape(code) if tag in _STANDALONE and not _MARKUP.match(code) else ""
