"""Which encoding a file is decoded in. Decoding is strict, so a file that does not fit is refused by line."""

import codecs
import re

_MARKS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}
# Any bytes are valid text in a single-byte code page, so nothing would show that a guess at one was wrong.
_MULTI_BYTE = ("cp949", "cp932", "cp950", "euc", "shift_jis", "gb", "big5", "iso2022", "utf-16", "utf-32")
_DECLARATION = re.compile(rb'(?:<\?xml[^>]*encoding=["\']|"Content-Type:[^"]*charset=)([\w-]+)')
_FAULTS_OF_ONE_BYTE = 3
_PAGE_BYTES = 1024


def is_plain_ascii(block: bytes) -> bool:
    """Whether the bytes say nothing of their encoding. UTF-16 and ISO 2022 are spelt in ASCII and control codes."""
    return block.isascii() and b"\0" not in block and b"\x1b$" not in block


def choose_encoding(sample: bytes, given: str | None) -> str:
    """`sample` is the first block that is not plain ASCII. `given` yields to Unicode, so it can serve mixed files."""
    if marked := [name for name, marks in _MARKS.items() if sample.startswith(marks)]:
        return marked[0]
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    faults = text.count("\ufffd") - sample.count("\ufffd".encode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - faults
    if given:
        return "utf-8" if sound and not faults else given
    if not sample.isascii() and faults <= max(sound, _FAULTS_OF_ONE_BYTE):
        return "utf-8"
    return _detected(sample)


def declared_encoding(start: bytes) -> str | None:
    """What an XML or PO file says of itself. A claim to be Unicode is often stale, and the bytes show that anyway."""
    try:
        name = codecs.lookup(match[1].decode()).name if (match := _DECLARATION.search(start)) else "utf-8"
        "".encode(name)
    except (LookupError, UnicodeError):
        return None
    # Windows writes its superset under the standard's name.
    return None if name.startswith("utf") else {"euc_kr": "cp949", "iso8859-1": "cp1252"}.get(name, name)


def _detected(sample: bytes) -> str:
    import chardet

    # A short sample, so that a damaged byte further on is reported by its line and does not sway the choice.
    pages = (sample[start : start + _PAGE_BYTES] for start in range(0, len(sample), _PAGE_BYTES))
    telling = b"".join([page for page in pages if not is_plain_ascii(page)][:4])
    found = chardet.detect(telling, prefer_superset=True, compat_names=False)["encoding"] or ""
    return found if found.startswith(_MULTI_BYTE) else "utf-8"
