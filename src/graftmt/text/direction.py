"""The two languages of a translation, and which of them a text is in."""

from functools import cache
from typing import Any

import regex

from graftmt.languages import language_code, scripts_of

_NOT_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")
# Between two languages of one script, a text must be this long, and the classifier this sure.
_LEAST_LETTERS, _SURE = 12, 0.999


class Direction:
    def __init__(self, source: str | None, target: str | None) -> None:
        self.source, self.target = source, target
        self.source_scripts, self.target_scripts = scripts_of(source or ""), scripts_of(target or "")
        self._source_letter, self._target_letter = map(_letter_of, (self.source_scripts, self.target_scripts))

    def is_translated(self, text: str) -> bool:
        """Whether it is plainly in the target language already."""
        if not (self.source_scripts and self.target_scripts and self._target_letter.search(text)):
            return False
        if set(self.source_scripts) & set(self.target_scripts):
            return self._is_classified_as_target(text)
        if "Latin" not in self.source_scripts:
            return not self._source_letter.search(text)
        # Latin words turn up in every language.
        return 2 * len(self._target_letter.findall(text)) > len(self._source_letter.findall(text))

    def is_foreign(self, text: str) -> bool:
        """Whether over a third of its letters are in a script that the source language lacks, Latin aside."""
        others = [letter for letter in _NOT_LATIN.findall(text) if not self._source_letter.match(letter)]
        return bool(self.source_scripts) and 3 * len(others) > sum(map(str.isalpha, text))

    def _is_classified_as_target(self, text: str) -> bool:
        if sum(map(str.isalpha, text[:200])) < _LEAST_LETTERS:
            return False
        ranked = rank_languages(text, frozenset(language_code(lang or "") for lang in (self.source, self.target)))
        return len(ranked) == 2 and ranked[0][0] == language_code(self.target or "") and ranked[0][1] > _SURE


def rank_languages(text: str, codes: frozenset[str]) -> list[tuple[str, float]]:
    """Those of `codes` that the classifier knows, each with its probability, the likeliest first."""
    classifier = _classifier(codes)
    return [(code, float(chance)) for code, chance in classifier.rank(text[:1000])] if classifier else []


@cache
def _classifier(codes: frozenset[str]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    classifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    if not (known := sorted(codes & set(classifier.nb_classes))):
        return None
    classifier.set_languages(known)
    return classifier


def _letter_of(scripts: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile("|".join(rf"\p{{Script={script}}}" for script in scripts) or "(?!)")
