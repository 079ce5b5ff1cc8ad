"""Pairs repeated with other numbers. A small corpus has so few that a model learns them by heart, not how to copy."""

import random
import re
from collections import Counter
from collections.abc import Sequence

import pyarrow.compute as pc
from datasets import Dataset

from graftmt.corpus.splits import TextPairs
from graftmt.dataset.examples import ExampleSource
from graftmt.dataset.synthetic.pairs import made_up_pairs
from graftmt.tokenization.pair import Tokenizers

# More than this many in an epoch would teach the sentence rather than the copying.
MOST_PER_ORIGINAL = 5
MOST_PER_EPOCH = 10_000
EPOCHS_WITHOUT_REPEATS = 5
RESIZED_SHARE, YEAR_SHARE = 0.4, 0.7
# With the letters that cling to it, as in 3rd and MP3: those do not suit every number.
_NUMBER = re.compile(r"(?<![A-Za-z])[A-Za-z]*[0-9]+(?:[.,:][0-9]+)*[A-Za-z]*")


def renumbered_pairs(
    pairs: Dataset, tokenizers: Tokenizers, share: float, held_out: Sequence[TextPairs]
) -> ExampleSource | None:
    """Up to `share` of a pair for each pair, in each epoch. None is a validation or test sentence, or over-long."""
    originals = _with_shared_numbers(pairs) if share else []
    per_epoch = min(round(share * len(pairs)), MOST_PER_ORIGINAL * len(originals), MOST_PER_EPOCH)
    if not per_epoch:
        return None
    rng = random.Random(0)
    made = [renumber(*pair, rng) for pair in rng.choices(originals, k=per_epoch * EPOCHS_WITHOUT_REPEATS)]
    return made_up_pairs("repeats with other numbers", made, per_epoch, tokenizers, held_out)


def renumber(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    new = {number: _another(number, rng) for number in _shared_numbers(source, target)}
    source, target = (_NUMBER.sub(lambda found: new.get(found[0], found[0]), text) for text in (source, target))
    return source, target


def _with_shared_numbers(pairs: Dataset) -> list[tuple[str, str]]:
    table = pairs.select_columns(["source", "target"]).with_format("arrow")[:]
    table = table.filter(pc.match_substring_regex(table["target"], "[0-9]"))
    return [pair for pair in zip(*table.to_pydict().values(), strict=True) if _shared_numbers(*pair)]


def _shared_numbers(source: str, target: str) -> list[str]:
    """Those written alike, and as often, on both sides: 3월 3일 is March 3. A 1 stays, since its noun is singular."""
    left, right = (Counter(_NUMBER.findall(text)) for text in (source, target))
    return [n for n in left if left[n] == right[n] and n != "1" and n[0].isdigit() and n[-1].isdigit()]


def _another(number: str, rng: random.Random) -> str:
    if not number.isdigit():
        return re.sub("[0-9]+", lambda group: _of_length(len(group[0]), rng), number)
    length = rng.randint(2, 4) if rng.random() < RESIZED_SHARE else len(number)
    return str(rng.randrange(1500, 2100)) if length == 4 and rng.random() < YEAR_SHARE else _of_length(length, rng)


def _of_length(digits: int, rng: random.Random) -> str:
    return rng.choice("23456789" if digits == 1 else "123456789") + "".join(rng.choices("0123456789", k=digits - 1))
