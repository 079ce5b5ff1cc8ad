"""How alike the two sides of a pair are in meaning, by multilingual sentence embeddings."""

import numpy as np
import pyarrow as pa

from graftmt.corpus.buckets import length_buckets
from graftmt.corpus.table import take_rows
from graftmt.errors import UserError
from graftmt.progress import activity, advance
from graftmt.store.hub import model_folder

# Sentence encoders are trained on no more, and the start of a text is enough to tell what it is about.
MAX_TOKENS = 128
BATCH_TOKENS = 2048
CHUNK_PAIRS = 2048


class SentenceSimilarity:
    def __init__(self, name: str) -> None:
        import torch
        from transformers import AutoModel, AutoTokenizer

        folder = model_folder(name, "data.clean.embedding_model")
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model = AutoModel.from_pretrained(folder, trust_remote_code=False, use_kernels=False, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot load data.clean.embedding_model, {name}. {error}") from None
        self._model = model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()

    def of_rows(self, pairs: pa.Table, rows: np.ndarray) -> np.ndarray:
        """The cosine similarity of each row, for ascending indices."""
        cosines = []
        with activity("Comparing meanings", len(rows)):
            for start in range(0, len(rows), CHUNK_PAIRS):
                chunk = take_rows(pairs.select(["source", "target"]), rows[start : start + CHUNK_PAIRS])
                sources, targets = (self._embed(side.to_pylist()) for side in chunk.columns)
                cosines.append((sources * targets).sum(axis=1))
                advance(len(chunk))
        return np.concatenate(cosines)

    def _embed(self, texts: list[str]) -> np.ndarray:
        """Unit vectors, of shape (texts, width)."""
        import torch

        ids = self._tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
        lengths = np.array([len(row) for row in ids])
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        for bucket in length_buckets(lengths, np.zeros_like(lengths), BATCH_TOKENS):
            batch = self._tokenizer.pad({"input_ids": [ids[row] for row in bucket]}, return_tensors="pt")
            with torch.inference_mode():
                states = self._model(**batch.to(self._model.device)).last_hidden_state
                summed = (states * batch["attention_mask"].unsqueeze(-1)).sum(dim=1)
                vectors[bucket] = torch.nn.functional.normalize(summed).cpu().numpy()
        return vectors
