"""Fast tokenizers for SentencePiece models whose pieces are numbered by another file: KoBERT, Marian and M2M100."""

from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from graftmt.errors import UserError
from graftmt.store.files import read_json
from graftmt.tokenization.side import Side

# So low that a token which is in the vocabulary, but not in this side's model, is never part of a split.
_UNUSED_SCORE = -1e4


def read_kobert(folder: Path, name: str) -> Side:
    if not (model := next(folder.glob("*.model"), None)):
        raise UserError(
            f"The vocab.txt of {name} lists SentencePiece pieces, but their .model file is missing. "
            "For KoBERT, copy tokenizer_78b3253a26.model from monologg/kobert into the folder."
        )
    tokens = (folder / "vocab.txt").read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "pad", "cls", "sep", "mask")}
    side = _convert(name, model, {token: id_ for id_, token in enumerate(tokens)}, roles)
    side.set_frame([tokens.index("[CLS]")], [tokens.index("[SEP]")])
    return side


def read_marian(folder: Path, name: str, target: bool) -> Side:
    separate = target and read_json(folder / "tokenizer_config.json").get("separate_vocabs")
    vocabulary = read_json(folder / ("target_vocab.json" if separate else "vocab.json"))
    roles = {"unk_token": "<unk>", "pad_token": "<pad>", "eos_token": "</s>"}
    side = _convert(name, folder / ("target.spm" if target else "source.spm"), vocabulary, roles)
    side.backend.add_special_tokens([token for token in vocabulary if token.startswith(">>") and token.endswith("<<")])
    side.set_frame([], [vocabulary["</s>"]])
    return side


def read_m2m100(folder: Path, name: str) -> Side:
    from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

    vocabulary = read_json(folder / "vocab.json")
    roles = {"unk_token": "<unk>", "pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    side = _convert(name, folder / "sentencepiece.bpe.model", vocabulary, roles)
    languages = FAIRSEQ_LANGUAGE_CODES[read_json(folder / "tokenizer_config.json").get("language_codes", "m2m100")]
    side.backend.add_special_tokens([f"__{language}__" for language in languages])
    side.set_frame([], [vocabulary["</s>"]])
    return side


def _convert(name: str, model_file: Path, vocabulary: dict[str, int], roles: dict[str, str]) -> Side:
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    try:
        proto = ModelProto.FromString(model_file.read_bytes())
    except DecodeError:
        raise UserError(f"{model_file} is not a SentencePiece model. Copy or download it again.") from None
    if missing := [token for token in roles.values() if token not in vocabulary]:
        raise UserError(f"The vocabulary of {name} lacks {', '.join(missing)}. Copy or download it again.")
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type in (piece.NORMAL, piece.USER_DEFINED)}
    is_bpe = proto.trainer_spec.model_type == proto.trainer_spec.BPE
    backend = Tokenizer((_bpe if is_bpe else _unigram)(scores, vocabulary, roles["unk_token"]))

    charsmap = proto.normalizer_spec.precompiled_charsmap
    steps = [normalizers.Precompiled(charsmap)] if charsmap else []
    backend.normalizer = normalizers.Sequence([*steps, normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")])
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    backend.add_special_tokens(list(roles.values()))
    return Side(name, backend, roles)


def _unigram(scores: dict[str, float], vocabulary: dict[str, int], unknown: str) -> models.Model:
    tokens = {id_: token for token, id_ in vocabulary.items()}
    # SentencePiece passes a character that it lacks through, and the vocabulary may still number it.
    lone_character = min(scores.values()) - 10
    pieces = [tokens.get(id_, f"<unused_{id_}>") for id_ in range(max(tokens) + 1)]
    scored = [(piece, scores.get(piece, lone_character if len(piece) == 1 else _UNUSED_SCORE)) for piece in pieces]
    return models.Unigram(scored, unk_id=vocabulary[unknown])


def _bpe(scores: dict[str, float], vocabulary: dict[str, int], unknown: str) -> models.Model:
    """SentencePiece keeps no merges: it joins whichever neighbours make the piece with the best score."""
    known = {piece: score for piece, score in scores.items() if piece in vocabulary}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(known, key=lambda piece: -known[piece])
        for cut in range(1, len(piece))
        if piece[:cut] in known and piece[cut:] in known
    ]
    return models.BPE(vocabulary, merges, unk_token=unknown, fuse_unk=True)
