"""What format a file is in, by how it begins. A suffix is weak evidence: train.ts is Tsonga, and train.doc is text."""

import re
from pathlib import Path

TMX, XLIFF, PO, JSON = "a TMX translation memory", "an XLIFF file", "a gettext PO file", "JSON"

_HEAD_CHARS = 2**14
_ZIP, _OFFICE_97 = "a zip archive", "an Office or Hangul document"
_BINARY = {
    _ZIP: rb"PK\x03\x04",
    _OFFICE_97: rb"\xd0\xcf\x11\xe0",
    "a 7z archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb".{257}ustar[\0 ][0 ]",
    "compressed": rb"\x1f\x8b|BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a PDF document": rb"%PDF-\d",
    "an RTF document": rb"\{\\rtf\d",
    "a Parquet file": rb"PAR1\x15",
    "an Arrow file": rb"ARROW1\0|\xff\xff\xff\xff..\0\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database, such as a Trados memory": rb"SQLite format 3\0",
    "a compiled gettext MO file": rb"\xde\x12\x04\x95|\x95\x04\x12\xde",
}
_CONTAINED = {
    "a Word document": ".doc .docx",
    "a PowerPoint presentation": ".ppt .pptx",
    "a Hangul document": ".hwp .hwpx",
    "an OpenDocument text": ".odt",
    "an EPUB book": ".epub",
    "a Numbers spreadsheet": ".numbers",
    "a workbook": ".xls .xlsx .xlsm .xlsb .ods",
}
_TEXT = {
    JSON: r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    PO: r'(?:#[^\n]*+\s*+)*+msg(?:id|ctxt)\s+"',
    "SubRip subtitles (SRT)": r"\d+\s+\d+:\d\d:\d\d[,.]\d+ *-->",
    "WebVTT subtitles": r"WEBVTT\b",
    "SubStation subtitles (ASS)": r"\[Script Info\]",
    "SubViewer subtitles (SBV)": r"\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+\s",
    "text within document tags, as IWSLT and WikiExtractor write it": r"<(?:doc|seg) (?:doc)?id=|<url>http",
    "an Apple strings file": r'(?:/\*.*?\*/\s*+|//[^\n]*+\s*+)*+"[^"\n]*" *= *"[^\n]*";',
    "a CoNLL-U treebank": r"(?:#[^\n]*+\s*+)++1(?:-\d+)?(?:\t[^\t\n]+){9}\r?\n",
}
_ROOTS = {
    TMX: "tmx",
    XLIFF: "xliff",
    "WMT's SGML": "srcset refset tstset",
    "WMT's XML": "dataset",
    "the XML of NIST or IWSLT": "mteval",
    "an OPUS alignment file": "cesalign",
    "an HTML page": "html",
    "SAMI subtitles": "sami",
    "a TBX term base": "martif tbx",
    "a Qt Linguist file": "ts",
    "an Android strings file": "resources",
}
_FIRST_TAG = re.compile(r"(?P<prolog>(?:<!--.*?-->\s*+|<[?!](?:[^>\[]|\[.*?\])*+>\s*+)*+)<(?:\w+:)?(?P<root>\w+)", re.S)


def binary_format(start: bytes, name: str) -> str | None:
    found = next((kind for kind, magic in _BINARY.items() if re.match(magic, start, re.S)), None)
    if found in (_ZIP, _OFFICE_97):
        return next((kind for kind, ends in _CONTAINED.items() if Path(name).suffix.lower() in ends.split()), found)
    return found


def text_format(head: str) -> str | None:
    """None for plain text and for delimited tables, whose first sentence may well begin with a tag such as <b>."""
    head = head[:_HEAD_CHARS].lstrip()
    if kind := next((kind for kind, pattern in _TEXT.items() if re.match(pattern, head, re.S)), None):
        return kind
    if tag := _FIRST_TAG.match(head):
        known = (kind for kind, roots in _ROOTS.items() if tag["root"].lower() in roots.split())
        return next(known, f"XML with the root <{tag['root'][:40]}>" if tag["prolog"] else None)
    return None
