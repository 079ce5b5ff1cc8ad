"""Systems' outputs and their references: text files that match line for line."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from graftmt.corpus.formats.files import TABLE_SUFFIXES, suffix_of
from graftmt.corpus.text import not_plain_text, open_plain_text
from graftmt.errors import UserError


def read_segments(files: Sequence[str], encoding: str | None = None) -> dict[str, list[str]]:
    """Each file's lines. `-` is standard input."""
    return {file: _lines(Path("/dev/stdin" if file == "-" else file), encoding) for file in dict.fromkeys(files)}


def _lines(path: Path, encoding: str | None) -> list[str]:
    with open_plain_text(path, encoding) as text:
        # A table's header, ids and quotes would be scored as words.
        if suffix_of(path) in TABLE_SUFFIXES:
            raise not_plain_text(text.name, f"a {suffix_of(path)[1:].upper()} file")
        return list(text.lines())


def align_segments(texts: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Equally long lists. A blank line is a segment, unless it and all that follow are blank in every file."""
    filled = {
        name: max((number for number, line in enumerate(lines, start=1) if line.strip()), default=0)
        for name, lines in texts.items()
    }
    longest = max(filled, key=filled.__getitem__)
    if not filled[longest]:
        raise UserError(f"There is no text to score in {' or '.join(texts)}.")
    for name, lines in texts.items():
        if len(lines) < filled[longest]:
            raise UserError(
                f"{name} has {len(lines):,} lines, but {longest} has {filled[longest]:,}. "
                "They must match line for line, with a blank line for an empty translation."
            )
    return {name: lines[: filled[longest]] for name, lines in texts.items()}
