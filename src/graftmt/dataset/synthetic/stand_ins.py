"""Pairs with stand-ins and brackets on both sides, as the text pipeline will show spans and terms to the model."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from graftmt.corpus.splits import TextPairs
from graftmt.dataset.alignment import align
from graftmt.dataset.examples import ExampleSource
from graftmt.dataset.synthetic.pairs import made_up_pairs
from graftmt.text.direction import Direction
from graftmt.text.glossary import WORD_END, WORD_START, Glossary
from graftmt.text.items import find_items, find_pairs
from graftmt.text.layout import Sentence
from graftmt.text.reading import read
from graftmt.text.spans import take_spans
from graftmt.text.stand_ins import BRACKETS, LETTERS, Draft, draft, replaced
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.side import Side

MOST_PAIRS = 10_000
MOST_ALIGNED_TOKENS = 48
EPOCHS_WITHOUT_REPEATS = 3
SURE_LINK = 0.5
FUNCTION_WORDS = 100
BRACKETED_SHARE = 0.35

Place = tuple[int, int]


def pairs_with_spans(pairs: Dataset, tokenizers: Tokenizers, held_out: Sequence[TextPairs]) -> ExampleSource | None:
    """Each real pair that has a span or a term on both sides, once more."""
    direction, glossary = Direction(tokenizers.source_lang, tokenizers.target_lang), Glossary(tokenizers.glossary)
    table = pairs.select_columns(["source", "target"]).with_format("arrow")[:]
    if not tokenizers.glossary:
        signs = r"[%{<_@*`]|://|[a-z][A-Z]" if "Latin" in direction.source_scripts else r"[%{<*`A-Za-z]"
        table = table.filter(pc.match_substring_regex(table["source"], signs))
    table = table.take(np.random.default_rng(0).permutation(len(table))[:MOST_PAIRS])
    rows = zip(*table.to_pydict().values(), strict=True)
    made = list(filter(None, (with_stand_ins(source, target, direction, glossary) for source, target in rows)))
    return made_up_pairs("repeats with stand-ins for their spans", made, len(made), tokenizers, held_out)


def with_stand_ins(source: str, target: str, direction: Direction, glossary: Glossary) -> tuple[str, str] | None:
    """None if there is nothing to stand in for, or if the two sides do not have the same spans."""
    text, spans = take_spans(source)
    sentence = Sentence(text, tuple(spans))
    items = find_items(sentence, direction, glossary)
    tags = [pair for pair in find_pairs(sentence, items) if pair.kind == "span"]
    places = read(target, items, [], Draft("", {}, {}, {}), direction.target).places
    hidden = [item for item in items if item in places and item.kind != "number"]
    shown = draft(sentence, items, tags, hidden)
    changes = [(*places[item], shown.stand_ins[item]) for item in hidden]
    for pair in tags:
        start = max([0, *(end for _, end, new in changes if target[:end].endswith(pair.opening))])
        opened = target.find(pair.opening, start)
        closed = target.find(pair.closing, opened + len(pair.opening))
        if min(opened, closed) < 0 or pair not in shown.brackets:
            return None
        opening, closing = shown.brackets[pair][0], shown.brackets[pair][1]
        changes += [(opened, opened + len(pair.opening), opening), (closed, closed + len(pair.closing), closing)]
    made = shown.text, replaced(target, changes)
    return made if changes and not any(take_spans(side)[1] for side in made) else None


def pairs_with_stand_ins(
    pairs: Dataset, tokenizers: Tokenizers, share: float, held_out: Sequence[TextPairs]
) -> ExampleSource | None:
    """For a corpus that has few spans: words that translate each other become stand-ins, or get brackets."""
    rng = random.Random(0)
    table = pairs.with_format("arrow")[:]
    short = np.flatnonzero(
        table["source_length"].to_numpy() + table["target_length"].to_numpy() <= 2 * MOST_ALIGNED_TOKENS
    )
    rows = sorted(rng.sample(short.tolist(), min(len(short), MOST_PAIRS)))
    if not rows:
        return None
    sources, targets = pairs.select_columns(["source", "target"])[rows].values()
    linked = [row for row in zip(sources, targets, _links(sources, targets, tokenizers), strict=True) if row[2]]
    per_epoch = min(round(share * len(pairs)), len(linked))
    chosen = rng.choices(linked, k=min(per_epoch * EPOCHS_WITHOUT_REPEATS, MOST_PAIRS)) if linked else []
    made = [_marked(*row, rng) for row in chosen]
    return made_up_pairs("repeats with a stand-in for a word", made, per_epoch, tokenizers, held_out)


def _links(sources: list[str], targets: list[str], tokenizers: Tokenizers) -> Iterator[list[tuple[Place, Place]]]:
    """For each pair, the places of the words that surely translate each other, and are one token each."""
    left, right = (_encoded(*side) for side in ((sources, tokenizers.source_side), (targets, tokenizers.target_side)))
    counts = Counter(id_ for ids, _ in right for id_ in ids)
    common = {id_ for id_, _ in counts.most_common(min(FUNCTION_WORDS, len(counts) // 10))}
    posteriors = align([ids for ids, _ in left], [ids for ids, _ in right])
    for source, target, (_, starts), (ids, ends), posterior in zip(
        sources, targets, left, right, posteriors, strict=True
    ):
        sure = posterior > SURE_LINK
        places = [
            (_word_at(source, *starts[row]), _word_at(target, *ends[column]))
            for row, column in zip(*np.nonzero(sure & (sure.sum(1, keepdims=True) == 1)), strict=True)
            if ids[column] not in common
        ]
        yield [(one, other) for one, other in places if one and other]


def _encoded(texts: list[str], side: Side) -> list[tuple[list[int], list[Place]]]:
    return [(each.ids, each.offsets) for each in side.backend.encode_batch(texts, add_special_tokens=False)]


def _word_at(text: str, start: int, end: int) -> Place | None:
    start += len(text[start:end]) - len(text[start:end].lstrip())
    ending = WORD_END.match(text, end)
    is_word = text[start:end].isalpha() and WORD_START.match(text, start) and ending and ending.end() == end
    return (start, end) if is_word else None


def _marked(source: str, target: str, links: list[tuple[Place, Place]], rng: random.Random) -> tuple[str, str]:
    letters = [letter for letter in LETTERS[: rng.choice([3, 3, len(LETTERS)])] if letter not in source + target]
    brackets = [both for both in BRACKETS[:3] if not set(both) & set(source + target)]
    changes: tuple[list, list] = ([], [])
    for link in rng.sample(links, min(len(links), rng.randint(1, 3))):
        has_brackets = rng.random() < BRACKETED_SHARE
        if choices := brackets if has_brackets else letters:
            mark = choices.pop(rng.randrange(len(choices)))
            for text, (start, end), side in zip((source, target), link, changes, strict=True):
                side.append((start, end, mark[0] + text[start:end] + mark[1] if has_brackets else mark))
    return replaced(source, changes[0]), replaced(target, changes[1])
