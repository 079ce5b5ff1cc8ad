"""A target-language sentence made to look like a source: what the decoder must restore, it learns to write."""

import random
from collections import Counter
from collections.abc import Iterable

FUNCTION_WORDS = 30
FUNCTION_WORD_DROP = 0.5
REVERSED_SHARE = 0.7
SHUFFLE_PLACES = 5
_SENTENCE_ENDS = ".?!。？！"


def function_words(texts: Iterable[str]) -> frozenset[str]:
    """The commonest words, such as articles, which another language may not have."""
    counts = Counter(word for text in texts for word in text.lower().split())
    return frozenset(word for word, _ in counts.most_common(FUNCTION_WORDS))


def scramble(text: str, droppable: frozenset[str], rng: random.Random) -> str:
    body = text.rstrip(_SENTENCE_ENDS) or text
    words = body.split()
    words = [word for word in words if word.lower() not in droppable or rng.random() > FUNCTION_WORD_DROP] or words
    if rng.random() < REVERSED_SHARE:
        # After its subject, a verb-final language such as Korean runs roughly backwards to English.
        subject = rng.randint(1, 2)
        words[subject:] = reversed(words[subject:])
    places = [index + rng.uniform(0, SHUFFLE_PLACES) for index in range(len(words))]
    return " ".join(word for _, word in sorted(zip(places, words, strict=True))) + text[len(body) :]
