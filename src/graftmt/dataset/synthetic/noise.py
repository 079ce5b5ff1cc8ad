"""A target-language sentence made to look like a source: what the decoder must restore, it learns to write."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import regex

from graftmt.languages import UNSPACED_SCRIPTS, is_verb_final, written_script
from graftmt.tokenization.pair import Tokenizers

FUNCTION_WORDS = 30
FUNCTION_WORD_DROP = 0.5
REVERSED_SHARE = 0.7
SHUFFLE_PLACES = 5
_SENTENCE_ENDS = ".?!。？！"

_UNSPACED = "[" + "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS) + "]"
# Names and numbers in other scripts stay whole, and a mark stays with its letter.
_POSSIBLE_CUT = regex.compile(rf"(?:(?<={_UNSPACED})|(?={_UNSPACED}))(?!\p{{M}})")
_NEEDLESS_SPACE = regex.compile(rf"(?<={_UNSPACED}) | (?={_UNSPACED})")


class Noise:
    def __init__(self, texts: Sequence[str], tokenizers: Tokenizers) -> None:
        """`texts` are a sample of those that will be scrambled."""
        self._reader = tokenizers.source_side
        self._is_unspaced = written_script(texts) in UNSPACED_SCRIPTS
        # After its subject, a verb-final language such as Korean runs roughly backwards to one such as English.
        is_backwards = is_verb_final(tokenizers.source_lang) != is_verb_final(tokenizers.target_lang)
        self._reversed_share = REVERSED_SHARE if is_backwards else 0.0
        # The commonest words, such as articles, which another language may not have.
        counts = Counter(word.lower() for text in texts for word in self._words(text))
        self._droppable = frozenset(word for word, _ in counts.most_common(FUNCTION_WORDS))

    def scramble(self, text: str, rng: random.Random) -> str:
        body = text.rstrip(_SENTENCE_ENDS) or text
        words = self._words(body)
        kept = [word for word in words if word.lower() not in self._droppable or rng.random() > FUNCTION_WORD_DROP]
        words = kept or words
        if rng.random() < self._reversed_share:
            subject = rng.randint(1, 2)
            words[subject:] = reversed(words[subject:])
        places = [index + rng.uniform(0, SHUFFLE_PLACES) for index in range(len(words))]
        shuffled = " ".join(word for _, word in sorted(zip(places, words, strict=True)))
        return (_NEEDLESS_SPACE.sub("", shuffled) if self._is_unspaced else shuffled) + text[len(body) :]

    def _words(self, text: str) -> list[str]:
        """Where a script has no spaces, the encoder's tokens stand in for words."""
        if not self._is_unspaced:
            return text.split()
        starts = {start for start, _ in self._reader.backend.encode(text, add_special_tokens=False).offsets}
        cuts = sorted({0, len(text), *(start for start in starts if _POSSIBLE_CUT.match(text, start))})
        return [word for start, end in pairwise(cuts) for word in text[start:end].split()]
