"""How well a tokenizer suits some text."""

from collections.abc import Sequence
from typing import Any

from tokenizers import decoders

from graftmt.tokenization.side import Side


def measure_quality(side: Side, lines: Sequence[str]) -> dict[str, Any]:
    """The unknown rate is a share of tokens. The round-trip rate is the share of lines that come back exactly."""
    rows, unknown_id = side.encode(lines, framed=False), side.role_id("unk_token")
    tokens = sum(map(len, rows))
    restored = sum(text.strip() == line for text, line in zip(side.decode(rows), lines, strict=True))
    return {
        "vocab_size": side.size,
        "tokens_per_word": tokens / sum(len(line.split()) for line in lines),
        "unknown_rate": sum(id_ == unknown_id for row in rows for id_ in row) / max(tokens, 1),
        "round_trip_rate": restored / len(lines),
    }


def readable_tokens(side: Side, sentence: str) -> list[str]:
    """Byte-level tokens are shown as the text that they spell, with � for part of a character."""
    tokens = [str(side.backend.id_to_token(id_)) for id_ in side.encode([sentence], framed=False)[0]]
    if "ByteLevel" not in str(side.backend.pre_tokenizer):
        return tokens
    return [decoders.ByteLevel().decode([token]).replace(" ", "▁") for token in tokens]
