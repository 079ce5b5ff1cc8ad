"""The vocabularies of a compact export: the tokens that it keeps, and all that names a token by its id."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctranslate2.specs import TransformerSpec

from graftmt.decoding.settings import ID_KEYS, Settings
from graftmt.text.stand_ins import LETTERS, NUMBERS, YEARS
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.trimming import ids_to_keep, trimmed

SOURCE_TOKENS, TARGET_TOKENS = 16_000, 22_000
# A source holds names and terms in the target's language too.
_QUOTED_SHARE = 0.2


class Vocabularies:
    def __init__(self, tokenizers: Tokenizers, counts: Mapping[str, Mapping[int, int]]) -> None:
        """`counts` are those of the training corpus's tokens, by side."""
        source, target = tokenizers.source_side, tokenizers.target_side
        languages = tokenizers.source_lang, tokenizers.target_lang
        read = defaultdict[int, float](float, counts["source"])
        words = source.encode(target.decode([[id_] for id_ in counts["target"]]), framed=False)
        for ids, count in zip(words, counts["target"].values(), strict=True):
            for id_ in ids:
                read[id_] += _QUOTED_SHARE * count
        needed = " ".join([tokenizers.prefix, *LETTERS, *NUMBERS, *YEARS])
        self.source_ids = ids_to_keep(source, languages, read, SOURCE_TOKENS, needed)
        self.target_ids = ids_to_keep(target, languages[1:], counts["target"], TARGET_TOKENS, needed)
        self._new_ids = {id_: index for index, id_ in enumerate(self.target_ids)}
        self.tokenizers = replace(
            tokenizers,
            source_side=trimmed(source, self.source_ids),
            target_side=trimmed(target, self.target_ids),
            start_id=self._new_ids[tokenizers.start_id],
        )

    def trim(self, spec: TransformerSpec) -> None:
        source, target, output = spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection
        source.weight = source.weight[self.source_ids]
        target.weight, output.weight = target.weight[self.target_ids], output.weight[self.target_ids]
        if output.has_bias():
            output.bias = output.bias[self.target_ids]

    def renumber(self, settings: Settings) -> Settings:
        keys = (*ID_KEYS, "bos_token_id", "decoder_start_token_id", "pad_token_id")
        return settings | {key: self._renumbered(settings[key]) for key in keys if key in settings}

    def _renumbered(self, ids: Any) -> Any:
        """What cannot be written any more needs no ban."""
        if not isinstance(ids, list):
            return self._new_ids.get(ids)
        kept = (each for each in ids if self._new_ids.keys() >= set(each if isinstance(each, list) else [each]))
        return list(map(self._renumbered, kept))
