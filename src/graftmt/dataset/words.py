"""Tokenizing a corpus by its distinct words, which gives the same ids several times faster.

Most tokenizers never look across a space, so a sentence's ids are its words' ids in a row, and words repeat.
"""

from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

Encode = Callable[[list[str]], list[list[int]]]

IDS = pa.list_(pa.int32())
# Frequent words turn up early, so the first words seen are the ones worth remembering.
REMEMBERED_WORDS = 400_000
# Each text's encoding is large, and this many still fit in the processor's cache.
TEXTS_PER_CALL = 512
# A later word is encoded after this one, since the first word of a text may be tokenized differently.
LEAD_IN = "a"

_KEEP_SPACES = (normalizers.NFC, normalizers.NFD, normalizers.Lowercase)
_IGNORE_NEIGHBOURS = (
    *_KEEP_SPACES,
    normalizers.NFKC,
    normalizers.NFKD,
    normalizers.BertNormalizer,
    normalizers.Precompiled,
    normalizers.StripAccents,
)
_DISCARD_SPACES = (pre_tokenizers.BertPreTokenizer, pre_tokenizers.Whitespace, pre_tokenizers.WhitespaceSplit)
# Two ways to end a normalizer that leave exactly one space before each word: SentencePiece's, and a GPT-2 target's.
_FOLD_SPACES = (normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " "))
_LEADING_SPACE = (normalizers.Strip(), normalizers.Prepend(" "))


def corpus_encoder(encode: Encode, backend: Tokenizer) -> Callable[[pa.Array], pa.ListArray]:
    """`encode` for an array of texts whose whitespace is folded. Threads may share it."""
    if never_looks_across_spaces(backend):
        return _WordEncoder(encode)
    return lambda texts: pa.array(list(_in_small_calls(encode, texts.to_pylist())), IDS)


def never_looks_across_spaces(backend: Tokenizer) -> bool:
    """True only of pipelines that are known not to; any other is given whole sentences."""
    if getattr(backend.model, "dropout", None):
        return False
    added = [token for token in backend.get_added_tokens_decoder().values() if not token.special]
    if any(token.lstrip or token.rstrip or " " in token.content for token in added):
        return False
    splitter, steps = next(_steps(backend.pre_tokenizer), None), tuple(_steps(backend.normalizer))
    ending: tuple[Any, ...] = ()
    if isinstance(splitter, _DISCARD_SPACES):
        allowed: tuple[type, ...] = (*_IGNORE_NEIGHBOURS, normalizers.Strip)
    elif isinstance(splitter, pre_tokenizers.Metaspace) and splitter.split:
        allowed, ending = _IGNORE_NEIGHBOURS, _FOLD_SPACES if splitter.prepend_scheme == "always" else ()
    elif isinstance(splitter, pre_tokenizers.ByteLevel) and splitter.use_regex:
        # Its pattern joins runs of spaces, which other normalizers can make.
        allowed, ending = _KEEP_SPACES, _LEADING_SPACE
    else:
        return False
    # Around an added token, stripping depends on the neighbouring words.
    if repr(steps[-2:]) == repr(ending) and not added:
        steps = steps[:-2]
    return all(isinstance(step, allowed) for step in steps)


def _steps(component: Any) -> Iterator[Any]:
    if isinstance(component, normalizers.Sequence | pre_tokenizers.Sequence):
        for step in component:  # type: ignore[union-attr]
            yield from _steps(step)
    elif component is not None:
        yield component


def _in_small_calls(encode: Encode, texts: list[str]) -> Iterator[list[int]]:
    for start in range(0, len(texts), TEXTS_PER_CALL):
        yield from encode(texts[start : start + TEXTS_PER_CALL])


class _WordEncoder:
    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        alone, followed = encode([LEAD_IN, f"{LEAD_IN} b"])
        differences = (index for index, (one, other) in enumerate(zip(alone, followed, strict=False)) if one != other)
        self._lead_in_length = next(differences, len(alone))
        self._closing_ids = alone[self._lead_in_length :]
        # Ids are held as bytes, which are small and join quickly. Every text is given a last word, "\t".
        self._known = {"\t": array("i", self._closing_ids).tobytes()}

    def __call__(self, texts: pa.Array) -> pa.ListArray:
        # "I am here" becomes "I", " am", " here", "\t".
        # A text that holds SentencePiece's own sign for a space stays whole.
        marked = pc.if_else(pc.match_substring_regex(texts, "▁"), texts, pc.replace_substring(texts, " ", "\n "))
        sentences = pc.split_pattern(pc.binary_join_element_wise(marked, "\t", "\n"), "\n")
        words = sentences.values.dictionary_encode()
        word_ids = self._look_up(words.dictionary.to_pylist()).take(words.indices)
        return pa.ListArray.from_arrays(word_ids.offsets.take(sentences.offsets), word_ids.values)

    def _look_up(self, words: list[str]) -> pa.ListArray:
        found = list(map(self._known.get, words))
        new = [index for index, ids in enumerate(found) if ids is None]
        texts = [LEAD_IN + words[index] if words[index][:1] == " " else words[index] for index in new]
        encoded = _in_small_calls(self._encode, texts)
        remember = len(self._known) < REMEMBERED_WORDS
        for index, ids in zip(new, encoded, strict=True):
            start = self._lead_in_length if words[index][:1] == " " else 0
            found[index] = packed = array("i", ids[start : len(ids) - len(self._closing_ids)]).tobytes()
            if remember:
                self._known[words[index]] = packed
        _, byte_offsets, content = pa.array(found, pa.binary()).buffers()
        offsets = np.frombuffer(byte_offsets, np.int32, len(words) + 1) // 4
        return pa.ListArray.from_arrays(offsets, np.frombuffer(content, np.int32, offsets[-1]))
