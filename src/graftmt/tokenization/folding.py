"""Writing the characters that a target tokenizer folds, as SentencePiece folds `，` into `,` and `…` into `...`.

The model then has one token for both forms. Decoding gives that token the form that the corpus prefers, so the ids
and the pretrained embeddings stay as they are, and stock `decode` does the same.
"""

import logging
import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa
from tokenizers import Regex, decoders

from graftmt.tokenization.side import Side

logger = logging.getLogger(__name__)

SAMPLED_TARGETS = 2000
WARN_LOST_RATE = 0.01
# Chinese keeps the narrow form in `1,000`, `10:30` and Latin phrases, so the two places are counted apart.
_PLACES = ("(?<=[A-Za-z0-9]){0}(?=[A-Za-z0-9 /])", "(?<![A-Za-z0-9]){0}|{0}(?![A-Za-z0-9 /])")


def restore_folded(side: Side, corpus: pa.ChunkedArray) -> None:
    """Make `side` decode as the corpus's targets are written, and name what it still cannot write."""
    targets = [corpus[row].as_py() for row in range(0, len(corpus), len(corpus) // SAMPLED_TARGETS + 1)]
    text, folds = "\n".join(targets), _folds(side, targets)
    rules = {
        place.format(re.escape(folded)): character
        for character, folded in folds.items()
        # Letters and digits are left folded: one full-width letter in a word would be worse than none.
        if not folded.isalnum()
        for place in _PLACES
        if _count(place, character, text) > _count(place, folded, text)
    }
    if rules and side.backend.decoder:
        steps = (decoders.Replace(Regex(pattern), character) for pattern, character in rules.items())
        side.backend.decoder = decoders.Sequence([side.backend.decoder, decoders.Fuse(), *steps])
        vars(side).pop("stock", None)
        restored = " ".join(dict.fromkeys(rules.values()))
        logger.info("The target tokenizer folds %s into other forms. Translations get them back.", restored)
    lost = [character for character in folds if character not in rules.values()]
    if (share := sum(not set(target).isdisjoint(lost) for target in targets) / max(len(targets), 1)) > WARN_LOST_RATE:
        logger.warning(
            "The target tokenizer %s cannot write %s, which %.0f%% of the targets hold. "
            "To keep them, train a tokenizer with `graftmt tokenizer` and set model.target_tokenizer.",
            side.name,
            ", ".join(f"{character} (it writes {folds[character]})" for character in lost[:5]),
            100 * share,
        )


def _folds(side: Side, texts: Sequence[str]) -> dict[str, str]:
    """Each character that comes back in another of its compatibility forms, with that form."""
    characters = sorted(set("".join(texts)))
    trips = zip(characters, side.decode(side.encode(characters, framed=False)), strict=True)
    return {
        character: back
        for character, back in trips
        if back != character and unicodedata.normalize("NFKC", back) == unicodedata.normalize("NFKC", character)
    }


def _count(place: str, form: str, text: str) -> int:
    return len(re.findall(place.format(re.escape(form)), text))
