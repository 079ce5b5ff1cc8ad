"""From a request's texts to sentences, and from their translations to the reply."""

import re
from collections.abc import Sequence
from typing import Any

from graftmt.decoding.results import Line, joined_line
from graftmt.decoding.translator import Translator
from graftmt.text.flags import doubts
from graftmt.text.layout import Layout, sentences_in

_LINE_BREAK = re.compile(r"(\r\n|[\r\n])")


def layout_of(text: str, format: str, translator: Translator) -> Layout:
    """A line break ends a sentence in plain text, and is only a space in HTML."""
    pieces = [text] if format == "html" else _LINE_BREAK.split(text)
    return [part for piece in pieces for part in (translator.split(piece) if piece.strip() else [piece])]


def replies(layouts: Sequence[Layout], translations: Sequence[Line], alternatives: int) -> list[dict[str, Any]]:
    remaining = iter(translations)
    return [_reply(layout, [next(remaining) for _ in sentences_in([layout])], alternatives) for layout in layouts]


def _reply(layout: Layout, sentences: list[Line], alternatives: int) -> dict[str, Any]:
    line, remaining = joined_line(layout, iter(sentences)), iter(sentences)
    parts = [{"text": part} if isinstance(part, str) else _sentence(next(remaining)) for part in layout if part]
    reply = {"translatedText": line.text, "confidence": line.confidence, "flags": line.flags, "parts": parts}
    others = [text for text in dict.fromkeys(line.alternatives[:alternatives]) if text != line.text]
    return reply | ({"alternatives": others} if alternatives else {})


def _sentence(line: Line) -> dict[str, Any]:
    confidence = line.confidence and round(line.confidence, 3)
    return {"text": line.text, "confidence": confidence, "flags": line.flags, "doubts": doubts(line.flags, confidence)}
