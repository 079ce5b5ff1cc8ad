"""The `data.clean` section: a switch for each rule. Rules drop training pairs only."""

from pydantic import Field

from graftmt.config.section import Auto, Section


class CleanConfig(Section):
    empty: bool = True
    """Drop pairs with an empty side."""
    untranslated: Auto | bool = "auto"
    """Drop pairs whose target copies the source. Auto: only if the two languages differ."""
    wrong_script: bool = True
    """Drop pairs with a side that is hardly written in its language's script."""
    length_ratio: Auto | bool = "auto"
    """Drop pairs with one side far longer than the other. Auto: only if the two languages differ."""
    max_length_ratio: float = Field(default=3.0, gt=1)
    """How many times longer a side may be than is usual in its corpus."""
    duplicates: bool = True
    """Keep only the first of identical pairs."""
    overlap: bool = True
    """Drop pairs that share a sentence with `data.validation` or `data.test`."""
    misaligned: bool = False
    """Drop pairs whose sides differ in meaning, by their multilingual sentence embeddings."""
    min_similarity: float = Field(default=0.4, ge=-1, le=1)
    """The cosine similarity under which a pair is misaligned."""
    embedding_model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A hub id or folder of a multilingual encoder whose mean-pooled states are sentence embeddings."""
