"""The cleaning rules that need only the text. Each gives a mask of the rows that it would drop."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config import DataConfig
from graftmt.languages import SIDES, language_code, scripts_of

logger = logging.getLogger(__name__)

# In the order of application: a pair that breaks several rules is counted under the first.
RULES = {
    "empty": "A side is empty",
    "untranslated": "The target copies the source",
    "wrong_script": "A side is not in its language's script",
    "length_ratio": "One side is far longer than the other",
    "duplicates": "The same pair came earlier",
    "overlap": "A sentence is also in a validation or test set",
    "misaligned": "The sides differ in meaning",
    "overlong": "A side has more tokens than its limit",
}
# Added to both lengths, since short sentences differ by any ratio: "네." is "Yes, that's right."
SLACK_CHARACTERS = 10
HEAVY_SHARE = 0.1
_RULE_OF_SETTING = {"max_length_ratio": "length_ratio", "min_similarity": "misaligned", "embedding_model": "misaligned"}
_ADVICE = {
    "wrong_script": "Check the languages and the order of the sides, or set data.clean.wrong_script=false.",
    "overlong": "Raise data.max_source_tokens or data.max_target_tokens, or set data.overlong=truncate.",
}


def is_enabled(rule: str, data: DataConfig) -> bool:
    if rule == "overlong":
        return data.overlong == "drop"
    switch = getattr(data.clean, rule)
    # Within one language, a summary is rightly far shorter than its text, and a correction may change nothing.
    languages = {language_code(lang or "") for lang in (data.source_lang, data.target_lang)}
    return len(languages) == 2 if switch == "auto" else switch


def warn_of_idle_settings(data: DataConfig) -> None:
    """No refusal, since a sweep may switch a rule off and leave its threshold."""
    changed = data.clean.model_dump(exclude_defaults=True)
    for key, rule in _RULE_OF_SETTING.items():
        if key in changed and not is_enabled(rule, data):
            logger.warning("data.clean.%s has no effect unless data.clean.%s is true.", key, rule)


def describe_heavy_drops(counts: dict[str, Any]) -> list[str]:
    """A warning for each rule that took so much of the corpus that a setting is the likelier fault."""
    considered = counts["read"] - counts["not_sampled"]
    return [
        f"Rule {rule} drops {size:,} of {considered:,} pairs: {RULES[rule].lower()}. "
        + _ADVICE.get(rule, f"To keep them, set data.clean.{rule}=false.")
        for rule, size in counts["dropped"].items()
        if size > HEAVY_SHARE * considered
    ]


def match_rules(pairs: pa.Table, held_out: Iterable[pa.Table], data: DataConfig) -> dict[str, np.ndarray]:
    """What each rule would drop on its own, whether or not it is switched on."""
    source_characters, target_characters = (pc.utf8_length(pairs[side]).to_numpy() for side in SIDES)
    empty = (source_characters == 0) | (target_characters == 0)
    same_text = pairs["source_key"].to_numpy() == pairs["target_key"].to_numpy()
    ratios = _length_ratios(source_characters, target_characters, pairs["corpus"].to_numpy(), ~empty & ~same_text)
    return {
        "empty": empty,
        # Numbers and symbols translate as themselves.
        "untranslated": same_text & _matches(pairs["source"], r"\pL"),
        "wrong_script": wrong_script(pairs["source"], data.source_lang)
        | wrong_script(pairs["target"], data.target_lang),
        "length_ratio": ratios > data.clean.max_length_ratio,
        "duplicates": repeats(pairs["pair_key"].to_numpy()),
        "overlap": shares_sentence(pairs, held_out),
    }


def repeats(keys: np.ndarray) -> np.ndarray:
    """Every occurrence of a key but its first."""
    repeated = np.ones(len(keys), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    return repeated


def shares_sentence(pairs: pa.Table, others: Iterable[pa.Table]) -> np.ndarray:
    """Rows whose source is a source in `others`, or whose target is a target there."""
    shared = np.zeros(len(pairs), bool)
    for other in others:
        for key in ("source_key", "target_key"):
            shared |= pc.is_in(pairs[key], other[key].combine_chunks()).to_numpy()
    return shared


def _length_ratios(source: np.ndarray, target: np.ndarray, corpus: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The longer side over the shorter, once both are scaled by their corpus's median ratio.

    English takes twice the characters of Korean and three times those of Chinese, so no fixed ratio suits every pair.
    """
    ratios = np.ones(len(source))
    for index in np.unique(corpus[usable]):
        rows = usable & (corpus == index)
        scale = np.sqrt(np.median(target[rows] / source[rows]))
        ratios[rows] = (source[rows] * scale + SLACK_CHARACTERS) / (target[rows] / scale + SLACK_CHARACTERS)
    return np.maximum(ratios, 1 / ratios)


def wrong_script(texts: pa.ChunkedArray, lang: str | None) -> np.ndarray:
    """Texts with letters but none of the language's own, or mostly of a third script.

    Latin letters are never a third script: names and terms keep them in every language.
    """
    own = "".join(rf"\p{{{script}}}" for script in (scripts_of(lang) if lang else ()))
    if not own:
        return np.zeros(len(texts), bool)
    wrong = _matches(texts, r"\pL") & ~_matches(texts, f"[{own}]")
    third_script = rf"[^\PL\p{{Latin}}\p{{Common}}{own}]"
    mixed = _matches(texts, third_script) & ~wrong
    if mixed.any():
        third, letters = (pc.count_substring_regex(texts.filter(mixed), each) for each in (third_script, r"\pL"))
        wrong[mixed] = 2 * third.to_numpy() > letters.to_numpy()
    return wrong


def _matches(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy()
