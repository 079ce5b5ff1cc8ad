"""Halves with random weights in the shapes of ko2en.yaml, and a corpus of random words. Only speeds mean anything."""

import string
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertModel, GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

# paraphrase-multilingual-MiniLM-L12-v2 and distilgpt2.
ENCODER = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 1536}
SOURCE_ROWS, TARGET_ROWS = 250_037, 50_257
MEDIAN_WORDS = 19


def _spell(letters: str, length: int, count: int) -> list[str]:
    return ["".join(word) for word in islice(product(letters, repeat=length), count)]


ENGLISH = _spell(string.ascii_lowercase, 4, TARGET_ROWS - 2)
KOREAN = _spell("".join(map(chr, range(ord("가"), ord("가") + 500))), 2, SOURCE_ROWS - len(ENGLISH) - 4)


def save_encoder(folder: Path) -> Path:
    controls = {"pad_token": "<pad>", "unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>"}
    return _save(folder, BertModel(BertConfig(vocab_size=SOURCE_ROWS, **ENCODER)), ENGLISH + KOREAN, **controls)


def save_decoder(folder: Path, rows: int = TARGET_ROWS) -> Path:
    controls = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<unk>"}
    config = GPT2Config(vocab_size=rows, n_layer=6, bos_token_id=0, eos_token_id=0)
    return _save(folder, GPT2LMHeadModel(config), ENGLISH, **controls)


def _save(folder: Path, model: Any, words: list[str], **controls: str) -> Path:
    vocabulary = {token: id_ for id_, token in enumerate(dict.fromkeys([*controls.values(), *words]))}
    backend = Tokenizer(models.WordLevel(vocabulary, controls["unk_token"]))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if "cls_token" in controls:
        backend.post_processor = processors.BertProcessing(*((word, vocabulary[word]) for word in ("</s>", "<s>")))
    PreTrainedTokenizerFast(tokenizer_object=backend, **controls).save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def make_pairs(count: int) -> pa.Table:
    """Word for word, by Zipf's law, at about 40 tokens a pair."""
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(MEDIAN_WORDS), 0.5, count).clip(3, 100).astype(int)
    odds = 1 / np.arange(1, len(ENGLISH) + 1)
    words = random.choice(len(ENGLISH), lengths.sum(), p=odds / odds.sum())
    sentence = np.repeat(np.arange(count), lengths)
    # Real sides differ in length, which costs padding.
    dropped = np.arange(len(words)) - (np.cumsum(lengths) - lengths)[sentence] < random.integers(lengths // 3)[sentence]

    def side(vocabulary: list[str], kept: np.ndarray) -> pa.Array:
        offsets = np.append(0, np.cumsum(np.bincount(sentence[kept], minlength=count)))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(vocabulary).take(words[kept])), " ")

    return pa.table({"ko": side(KOREAN, ~dropped), "en": side(ENGLISH, np.ones_like(dropped))})


def save_pairs(path: Path, pairs: pa.Table) -> Path:
    csv.write_csv(pairs, path)
    return path
