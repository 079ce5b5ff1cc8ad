"""gettext's PO files."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from translate.storage.pypo import pofile

from graftmt.corpus.formats.rows import HEAD_ROWS, Table
from graftmt.corpus.formats.units import Unit, bilingual_tags, table_of_units
from graftmt.corpus.text import Text
from graftmt.errors import UserError
from graftmt.languages import language_code, main_script

_CHARSET = re.compile(r'(?<=^"Content-Type:)[^"\n]*charset=[\w-]+', re.MULTILINE)


def read_po(text: Text, languages: Sequence[str]) -> Table:
    return table_of_units(text.name, _units(text, languages), languages)


def _units(text: Text, languages: Sequence[str]) -> Iterator[Unit]:
    # The parser takes bytes, which it decodes as the header says, and knows only the first line's kind of line end.
    content = _CHARSET.sub(" text/plain; charset=UTF-8", re.sub("\r+\n?", "\n", text.whole()), count=1).encode()
    try:
        catalogue = pofile.parsestring(content)
    except ValueError as error:
        raise UserError(f"{text.name} is not a valid PO file ({error}). Mend the line.") from None
    entries = [entry for entry in catalogue.units if entry.istranslatable()]
    header = catalogue.parseheader()
    sources = [str(entry.source) for entry in entries[:HEAD_ROWS]]
    source_tag, target_tag = header.get("X-Source-Language"), header.get("Language")
    # By gettext's convention a msgid is English, and the header names only the other language.
    if not source_tag and main_script(sources) == "Latin" and language_code(target_tag or "") != "en":
        source_tag = "en"
    source_tag, target_tag = bilingual_tags(source_tag, target_tag, sources, languages)
    for entry in entries:
        for source, target in _forms(entry):
            translations = [(target_tag, target)] if target and not entry.isfuzzy() else []
            yield Unit(entry.line_number, [(source_tag, source), *translations], {})


def _forms(entry: Any) -> list[tuple[str, str]]:
    """Korean's one form translates both singular and plural. Of Russian's three, only the first has a counterpart."""
    sources, targets = (list(map(str, getattr(side, "strings", [side]))) for side in (entry.source, entry.target))
    return list(zip(sources, targets * 2 if len(targets) < 3 else targets[:1], strict=False))
