"""Whether a translation goes round in circles."""

import regex

_TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\p{L}[\p{L}\p{M}]*+|\d++")
_LONGEST_PHRASE = 12


def repeats_itself(translation: str, source: str) -> bool:
    """A word three times in a row, or a phrase twice with four words in the repeat, unless the source repeats too."""
    return _has_repeat(translation, 2, 4) and not _has_repeat(source, 1, 2)


def _has_repeat(text: str, single_words: int, phrase_words: int) -> bool:
    words = _TOKEN.findall(text.lower())
    if len(set(words)) > len(words) - single_words:
        return False
    for period in range(1, min(_LONGEST_PHRASE, len(words) // 2) + 1):
        needed, run = single_words if period == 1 else max(period, phrase_words), 0
        for word, earlier in zip(words[period:], words, strict=False):
            run = run + 1 if word == earlier else 0
            if run >= needed:
                return True
    return False
