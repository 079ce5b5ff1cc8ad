"""Sentences through the model until their spans, numbers and terms come out with them.

Each attempt's whole beam is looked at. What the last attempt still lacks is put back by a rule, and flagged.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from graftmt.decoding.engine import Engine
from graftmt.decoding.search import Output, Result, joined, search
from graftmt.progress import activity
from graftmt.text.direction import Direction
from graftmt.text.glossary import Glossary
from graftmt.text.items import Item, Pair, find_items, find_pairs
from graftmt.text.layout import Sentence, split_line
from graftmt.text.loops import repeats_itself
from graftmt.text.reading import Reading, lost_from, read, tally
from graftmt.text.restoring import Restorer
from graftmt.text.sentences import clauses, phrases
from graftmt.text.stand_ins import Draft, draft
from graftmt.tokenization.pair import Tokenizers

# CTranslate2 bans tokens only with renormalisation.
_AGAINST_LOOPS = {"no_repeat_ngram_size": 2, "renormalize_logits": True}
# Subword models misspell what they copy, so these get a stand-in from the first attempt.
_ALWAYS_HIDDEN = ("span", "name")
_MOST_CHOICES = 64
_BROKEN = frozenset({"loop", "capped", "empty"})


class _Way(NamedTuple):
    split: Callable[[str], list[str]]
    hides_lost: bool
    """Whether what has been lost so far gets a stand-in, as spans and names always do."""


# A model drops less of a shorter text, so later attempts cut the sentence up.
_FIRST, *_RETRIES = (
    _Way(lambda text: [text], False),
    _Way(clauses, False),
    _Way(clauses, True),
    _Way(phrases, False),
    _Way(phrases, True),
)


class _Candidate(NamedTuple):
    shown: Draft
    reading: Reading
    output: Output
    flags: frozenset[str]

    @property
    def faults(self) -> tuple[bool, int, int]:
        quotes = sum(lost.kind == "quote" for lost in self.reading.lost)
        return bool(self.flags & _BROKEN), len(self.reading.lost) - quotes, quotes


@dataclass
class _Task:
    sentence: Sentence
    items: list[Item]
    pairs: list[Pair]
    lost: set[Item] = field(default_factory=set)
    tried: set[tuple[object, ...]] = field(default_factory=set)
    candidates: list[_Candidate] = field(default_factory=list)
    """The fewest faults first, and then in the model's order."""
    hints: dict[Pair, str] = field(default_factory=dict)

    @property
    def things(self) -> list[Item | Pair]:
        return [*self.items, *self.pairs]


class Pipeline:
    def __init__(self, engine: Engine, tokenizers: Tokenizers, direction: Direction, glossary: Glossary) -> None:
        self._engine, self._tokenizers, self._direction, self._glossary = engine, tokenizers, direction, glossary
        self._search = partial(search, engine, tokenizers)

    def translate(self, sentences: Sequence[Sentence], count: int, scored: bool) -> list[list[Result]]:
        """The `count` best for each."""
        tasks = pending = list(map(self._task, sentences))
        self._attempt(tasks, _FIRST, 0, count, scored)
        for turn, way in enumerate(_RETRIES, 1):
            # Lost quotes are not worth the time.
            pending = [task for task in pending if any(task.candidates[0].faults[:2])]
            with activity("Trying again", len(pending)):
                looping = [task for task in pending if task.candidates[0].faults[0]]
                others = [task for task in pending if not task.candidates[0].faults[0]]
                self._attempt(others, way, turn // 2, count, scored)
                self._attempt(looping, way, turn // 2, count, scored, **_AGAINST_LOOPS)
        self._find_hints(tasks, count)
        return [[self._result(task, candidate) for candidate in task.candidates[:count]] for task in tasks]

    def translate_raw(self, lines: Sequence[str], count: int, scored: bool, checked: bool) -> list[list[Result]]:
        """The model's own outputs. If `checked`, they are flagged for what they lack, and nothing is put back."""
        results = []
        for line, outputs in zip(lines, self._search(lines, count, scored), strict=True):
            parts = split_line(line, self._direction) if checked else []
            tasks = [self._task(part) for part in parts if isinstance(part, Sentence)]
            things = [thing for task in tasks for thing in task.things]
            text = outputs[0].text
            lost = [each for task in tasks for each in lost_from(text, task.items, task.pairs, self._direction.target)]
            flags = _flags_of(outputs[0], line) | _flags_for(lost)
            results.append([Result(line, output.text, line, output, flags, tally(things, lost)) for output in outputs])
        return results

    def _task(self, sentence: Sentence) -> _Task:
        items = find_items(sentence, self._direction, self._glossary)
        return _Task(sentence, items, find_pairs(sentence, items))

    def _attempt(self, tasks: list[_Task], way: _Way, turn: int, count: int, scored: bool, **changes: object) -> None:
        todo = []
        for task in tasks:
            lost_so_far = task.lost if way.hides_lost else ()
            hidden = [item for item in task.items if item.kind in _ALWAYS_HIDDEN or item in lost_so_far]
            shown = draft(task.sentence, task.items, task.pairs, hidden, turn)
            pieces = [piece.strip() for piece in way.split(shown.text) if piece.strip()] or [shown.text]
            if (key := (*pieces, *changes)) not in task.tried:
                task.tried.add(key)
                todo.append((task, shown, pieces))
        width = max(count, self._engine.settings["num_beams"])
        found = iter(self._search([piece for *_, pieces in todo for piece in pieces], width, scored, **changes))
        for task, shown, pieces in todo:
            new = list(self._candidates(task, shown, self._combined([next(found) for _ in pieces]), count))
            task.candidates = sorted([*task.candidates, *new], key=lambda candidate: candidate.faults)
            lost = min(new, key=lambda candidate: candidate.faults).reading.lost
            task.lost |= {item for item in lost if isinstance(item, Item) and not item.is_month}

    def _combined(self, pieces: list[list[Output]]) -> list[Output]:
        """The likeliest choices of one output for each piece."""
        choices = list(enumerate(pieces[0]))
        for outputs in pieces[1:]:
            longer = (
                (total + rank, (so_far, output)) for total, so_far in choices for rank, output in enumerate(outputs)
            )
            kept = sorted(longer, key=lambda choice: choice[0])[:_MOST_CHOICES]
            choices = [(total, joined(both, self._direction.target)) for total, both in kept]
        return [output for _, output in choices]

    def _candidates(self, task: _Task, shown: Draft, outputs: list[Output], count: int) -> Iterable[_Candidate]:
        for output in outputs:
            reading = read(output.text, task.items, task.pairs, shown, self._direction.target)
            yield (found := _Candidate(shown, reading, output, _flags_of(output, shown.text)))
            if count == 1 and not any(found.faults):
                return

    def _find_hints(self, tasks: list[_Task], count: int) -> None:
        """What a lost pair enclosed is translated alone, to find it in the sentence's translation."""
        wanted = {}
        for index, task in enumerate(tasks):
            for shown, reading, *_ in task.candidates[:count]:
                for pair in (lost for lost in reading.lost if isinstance(lost, Pair)):
                    wanted[index, pair] = shown.enclosed[pair]
        wanted = {key: text for key, text in wanted.items() if text.strip()}
        for (index, pair), (best, *_) in zip(wanted, self._search(list(wanted.values()), 1, False), strict=True):
            tasks[index].hints[pair] = best.text

    def _result(self, task: _Task, candidate: _Candidate) -> Result:
        shown, reading, output, flags = candidate
        flags |= _flags_for(reading.lost) | ({"language"} if self._direction.is_foreign(task.sentence.text) else set())
        text = Restorer(reading, shown, self._direction.target).restore(partial(self._likeliest, shown), task.hints)
        return Result(str(task.sentence), text, shown.text, output, flags, tally(task.things, reading.lost))

    def _likeliest(self, shown: Draft, translations: list[str]) -> int:
        pairs = self._tokenizers.truncated_pairs([shown.text] * len(translations), translations)
        losses = self._engine.losses(*zip(*pairs, strict=True))
        return losses.index(min(losses))


def _flags_of(output: Output, source: str) -> frozenset[str]:
    raised = {"loop": repeats_itself(output.text, source), "empty": not output.text.strip()}
    return output.flags | {flag for flag in raised if raised[flag]}


def _flags_for(lost: list[Item | Pair]) -> set[str]:
    return {"span" if thing.kind == "name" else thing.kind for thing in lost}
