"""A tokenizer with only its likeliest tokens, and the smallest pieces, which spell whatever else it could."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import regex
from tokenizers import Tokenizer

from graftmt.languages import scripts_of
from graftmt.tokenization.side import Side

_SMALLEST_PIECE = regex.compile(r"(?:##)?.|<0x[0-9A-F]{2}>", regex.DOTALL)
# Korean and Japanese use Han, but most of a multilingual vocabulary's Han tokens are Chinese.
_LATER_SCRIPT_WEIGHT = 0.1


def ids_to_keep(
    side: Side, languages: Sequence[str | None], counts: Mapping[int, float], most: int, needed: str = ""
) -> list[int]:
    """`most` tokens for these languages and a corpus's `counts`, those of `needed`, and every smallest piece."""
    saved = json.loads(side.backend.to_str())
    chances = _prior(side, saved["model"], languages)
    chances[list(counts)] += np.array(list(counts.values())) / max(sum(counts.values()), 1)
    likeliest = (id_ for id_ in np.argsort(-chances, kind="stable")[:most].tolist() if chances[id_])
    vocabulary = side.backend.get_vocab()
    smallest = (id_ for token, id_ in vocabulary.items() if _SMALLEST_PIECE.fullmatch(token))
    roles = (vocabulary[token] for token in side.roles.values())
    controls = (*(token["id"] for token in saved["added_tokens"]), *roles)
    return _with_parts(
        [*likeliest, *smallest, *controls, *side.encode([needed])[0]], saved["model"].get("merges", []), vocabulary
    )


def trimmed(side: Side, ids: Sequence[int]) -> Side:
    """Its tokens are those of `ids`, numbered in that order."""
    saved, new = json.loads(side.backend.to_str()), {id_: index for index, id_ in enumerate(ids)}
    model, tokens = saved["model"], {side.token(id_): index for id_, index in new.items()}
    if model["type"] == "Unigram":
        # An added token may lie past the model's own, and is matched before the model is asked.
        scores = dict(model["vocab"])
        lowest = min(scores.values())
        model["vocab"] = [[token, scores.get(token, lowest)] for token in tokens]
        model["unk_id"] = new.get(model["unk_id"])
    else:
        model["vocab"] = tokens
    if "merges" in model:
        model["merges"] = [pair for pair in model["merges"] if tokens.keys() >= {*pair, "".join(pair)}]
    saved["added_tokens"] = [token | {"id": new[token["id"]]} for token in saved["added_tokens"]]
    smaller = Side(side.name, Tokenizer.from_str(json.dumps(saved | {"post_processor": None})), dict(side.roles))
    smaller.set_frame(*([new[id_] for id_ in part] for part in side.frame))
    return smaller


def _prior(side: Side, model: dict[str, Any], languages: Sequence[str | None]) -> np.ndarray:
    """Each token's chance by Zipf's law, among those in its script. Other scripts get none."""
    order = np.arange(side.size)
    if model["type"] == "Unigram":
        order = np.argsort([-score for _, score in model["vocab"]], kind="stable")
    texts = side.decode([[id_] for id_ in order.tolist()])
    chances = np.zeros(side.size)
    for language in languages:
        # A language that we do not know may use any letter.
        for place, script in enumerate(scripts_of(language or "") or ["L"]):
            spelt = regex.compile(rf"[\P{{L}}\p{{{script}}}]*")
            ranked = order[[bool(spelt.fullmatch(text)) for text in texts]]
            zipf = 1 / np.arange(1, len(ranked) + 1)
            chances[ranked] += zipf / zipf.sum() * (_LATER_SCRIPT_WEIGHT if place else 1)
    return chances


def _with_parts(ids: Iterable[int], merges: list[list[str]], vocabulary: dict[str, int]) -> list[int]:
    """BPE reaches a token only through the two that it is merged from."""
    parts = {vocabulary.get("".join(pair)): [vocabulary[part] for part in pair] for pair in reversed(merges)}
    kept, waiting = set(), list(ids)
    while waiting:
        if (id_ := waiting.pop()) not in kept:
            kept.add(id_)
            waiting += parts.get(id_, [])
    return sorted(kept)
