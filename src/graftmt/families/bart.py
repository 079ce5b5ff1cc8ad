"""BART, mBART and Pegasus, which translates but has not been tried in training."""

from typing import Any

from graftmt.families.base import Seq2Seq
from graftmt.families.parts import Frames


class Bart(Seq2Seq):
    name = "BART"
    norms_embeddings = summarises = True

    def converter_settings(self) -> dict[str, Any]:
        return {"normalize_before": self.pre_norm, "normalize_embedding": self.norms_embeddings}


class MBart(Bart):
    name = "mBART"
    pre_norm, summarises = True, False
    language_tokens = ("source", "target")

    def with_languages(self, frames: Frames, ids: dict[str, int], eos_id: int) -> Frames:
        """Its config may lack the start id, or hold another language's."""
        # The first mBART, of 25 languages, closes a source with its token and starts the decoder from the target's.
        if len(closing := frames.source[1]) > 1:
            return Frames(([], [closing[0], ids["source"]]), frames.target, ids["target"])
        return super().with_languages(frames, ids, eos_id)._replace(start_id=eos_id)


class Pegasus(Bart):
    name, roles = "Pegasus", ()
    pre_norm, norms_embeddings = True, False
