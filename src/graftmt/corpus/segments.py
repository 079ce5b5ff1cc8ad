"""Systems' outputs and their references: text files that match line for line."""

from collections.abc import Mapping, Sequence

from graftmt.corpus.text import read_lines
from graftmt.errors import UserError


def read_segments(files: Sequence[str], encoding: str | None = None) -> dict[str, list[str]]:
    """Each file's lines. `-` is standard input."""
    return {file: list(read_lines("/dev/stdin" if file == "-" else file, encoding)) for file in dict.fromkeys(files)}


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
