"""Placeholders, tags, links, addresses, code and emoji: the parts of a line that are never translated.

Each is taken out and leaves one mark, so that no later rule can mistake its dots and brackets for the text's own.
Every repetition here is bounded or cannot backtrack, which keeps the search linear.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

# From a private-use plane.
WORD, OPEN, CLOSE, BREAK = "\U000f0000", "\U000f0001", "\U000f0002", "\U000f0003"
MARKS = regex.compile(f"[{WORD}-{BREAK}]")
"""A span takes a word's place, or opens or closes a stretch of text, or parts one sentence from the next."""

_ASCII = "A-Za-z0-9"
_NAME = f"[A-Za-z_][{_ASCII}_]{{0,99}}+"
_URL_CHAR = rf"[{_ASCII}_~:/?#@!$&+,;=%.\-]"
_URL_PART = rf"(?:{_URL_CHAR}|\({_URL_CHAR}{{0,200}}+\))"
_PATTERNS = {
    "code": r"(?<!`)(?P<ticks>`{1,3})(?!`).{1,2000}?(?<!`)(?P=ticks)(?!`)"
    r"|<(?P<verbatim>code|kbd|samp|var|tt|script|style)\b[^<>]{0,500}+>.{0,2000}?</(?P=verbatim)>",
    "tag": r"""</?[A-Za-z\d][\w:.\-]{0,50}+(?:\s(?:[^<>"]|"[^"]{0,2000}+"){0,2000}?)?/?>""",
    # A comment, a tab, a table's rule, an escaped line break, a subtitle's style, and an ICU plural's frame.
    "break": r"<!--.{0,2000}?-->|\t++|(?<=^|\s)\|(?=\s|$)|\\[nrt](?![a-z])|\\N|\{\\[^{}]{1,100}+\}"
    r"|\{\s?\w{1,50},\s?(?:plural|select|selectordinal),\s?=?\w{1,20}\s?\{|\}\s?=?[a-z\d]{1,20}\s?\{",
    "address": rf"<[a-z]{{2,9}}:[^\s<>]{{1,2000}}+>"
    rf"|(?<![{_ASCII}])(?:[a-z]{{2,9}}://|www\.){_URL_PART}{{1,4000}}(?<![.,;:!?])"
    rf"|(?<![{_ASCII}._%+\-])[{_ASCII}._%+\-]{{1,64}}+@[{_ASCII}\-]{{1,63}}+(?:\.[{_ASCII}\-]{{1,63}}+){{1,8}}+"
    rf"|(?<![{_ASCII}])@{_NAME}",
    "placeholder": r"(?<!\d)%(?:\d{1,2}\$|\(\w{1,50}\))?[+#0\-]?\d{0,3}(?:\.\d{1,2})?l{0,2}[sdifxXu@](?![a-z]{2})"
    r"|%%|%\d(?!\d)|[$%#]?\{\{[^{}]{0,200}+\}\}\}?|\{%[^{}]{0,200}?%\}"
    r"|[$%#]?\{[^{}\s#]{0,100}+(?:(?<=,) [\w, ]{1,40}+)?\}|#(?=[^{}#]{0,100}+\})"
    rf"|\$[A-Z_][A-Z_\d]{{1,50}}+|(?<![{_ASCII}:]):[a-z_]{{2,50}}+:"
    rf"|&#?[{_ASCII}]{{1,30}}+;|\[\^\w{{1,50}}+\]|\\[*_`#|<>\[\]]",
    # Digits in three groups or more are a date, a version or a telephone number, and no quantity.
    "identifier": rf"(?<![{_ASCII}_/.\-])(?:--[a-z][a-z\d\-]{{1,50}}+|~?(?:/[{_ASCII}_.\-]{{1,99}}){{2,30}}(?<!\.)"
    rf"|(?=[{_ASCII}]{{1,99}}+_[{_ASCII}_]|__[a-z]{{1,50}}+__"
    rf"|[a-z]{{2,50}}+[A-Z]|{_NAME}\(\)|[{_ASCII}]{{2,99}}+\.[a-z_]{{2}})"
    rf"{_NAME}(?:\.{_NAME}){{0,9}}+(?:\(\))?|\d{{1,4}}+(?:-\d{{1,8}}+){{2,5}}+"
    rf"|v?\d{{1,4}}+(?!(?:\.\d{{3}}){{2,4}}(?![.\d]\d|\d))(?:\.\d{{1,4}}+){{2,4}}+)",
    "emoji": r"[#*\d]\ufe0f?\u20e3|(?![©®™])[\p{Extended_Pictographic}\p{Regional_Indicator}♩-♯]"
    r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}\ufe0f\u200d\U000e0020-\U000e007f]*+",
    "link": r"!?\[(?=[^\[\]]{0,1000}+(?:\[[^\[\]]{0,1000}+\][^\[\]]{0,1000}+)?\][(\[])",
    "link_end": r"\](?:\((?:[^()]|\([^()]{0,200}+\)){0,4000}+\)|\[[^\[\]]{0,200}+\])",
    "emphasis": r"(?<!\*)\*{1,3}+(?!\*)|~~|(?<![\w])_{1,3}+(?=[^\s_])|(?<=[^\s_])_{1,3}+(?![A-Za-z\d_])",
    # Text that happens to hold our own marks.
    "private": "[\U000f0000-\U000f0fff]++",
}
_SPAN = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()), regex.DOTALL)
_TAG_NAME = regex.compile(r"</?([\w:\-]*)")
_BLOCK_TAGS = regex.compile(
    r"br|hr|p|div|h\d|li|[uod]l|d[td]|t[rdh]|table|t(?:head|body)|blockquote|title|option|summary"
)
_INLINE_TAGS = regex.compile(r"[abiuscv]|em|strong|span|font|small|sub|sup|\d.*")


class Span(NamedTuple):
    text: str
    kind: str


def take_spans(line: str) -> tuple[str, list[Span]]:
    """The line with a mark in place of each span, and those spans in order. Its OPEN and CLOSE marks are balanced."""
    found = list(_SPAN.finditer(line))
    pieces, spans, position = [], [], 0
    for match, mark in zip(found, _marks(found), strict=True):
        if mark:
            pieces += [line[position : match.start()], mark]
            spans.append(Span(match[0], match.lastgroup or ""))
            position = match.end()
    return "".join([*pieces, line[position:]]), spans


def span_places(line: str) -> list[tuple[int, int]]:
    return [match.span() for match in _SPAN.finditer(line)]


def put_spans(text: str, spans: Iterator[Span]) -> str:
    return MARKS.sub(lambda _: next(spans).text, text)


def _marks(found: list[regex.Match[str]]) -> list[str]:
    """An empty mark leaves a match as plain text, such as an asterisk that closes nothing."""
    marks: list[str] = []
    unclosed: list[tuple[int, str]] = []
    waiting: dict[str, list[int]] = {}
    for index, match in enumerate(found):
        name, may_open, may_close, alone = _role(match)
        marks.append(alone)
        if may_close and waiting.get(name):
            marks[opener := waiting[name][-1]], marks[index] = OPEN, CLOSE
            # Whatever was opened since stays unclosed, or the two would cross.
            while unclosed and unclosed[-1][0] >= opener:
                waiting[unclosed.pop()[1]].pop()
        elif may_open:
            waiting.setdefault(name, []).append(index)
            unclosed.append((index, name))
    return marks


def _role(match: regex.Match[str]) -> tuple[str, bool, bool, str]:
    """The name that it shares with a partner, whether it may open and may close, and its mark if it has no partner."""
    text, kind = match[0], match.lastgroup
    if kind == "emphasis":
        before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
        return text, bool(after.strip()), bool(before.strip()), ""
    if kind in ("link", "link_end"):
        return "[", kind == "link", kind == "link_end", ""
    if kind != "tag":
        return "", False, False, BREAK if kind == "break" else WORD
    name, closes = _TAG_NAME.match(text)[1].lower(), text.startswith("</")
    if _BLOCK_TAGS.fullmatch(name):
        return name, False, False, BREAK
    # Formatting may go on from line to line. Any other lone tag, such as <img> or <name>, stands for something.
    is_empty = text.endswith("/>")
    return name, not (closes or is_empty), closes, BREAK if closes or _INLINE_TAGS.fullmatch(name) else WORD
