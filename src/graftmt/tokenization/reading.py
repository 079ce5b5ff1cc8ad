"""A tokenizer's files, read as their author meant them, with the rules that every tokenizer gets."""

import json
import re
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers

from graftmt.errors import UserError
from graftmt.store.files import read_json
from graftmt.store.hub import has_tokenizer, lists_sentencepieces, tokenizer_folder
from graftmt.tokenization.languages import LANGUAGE_TOKEN
from graftmt.tokenization.pieces import read_kobert, read_m2m100, read_marian
from graftmt.tokenization.side import ROLES, Side, read_backend

# Older repositories leave these names to the tokenizer's class.
_USUAL_TOKENS = {
    "eos_token": ("</s>", "<|endoftext|>"),
    "pad_token": ("<pad>", "[PAD]"),
    "unk_token": ("<unk>", "[UNK]"),
    "cls_token": ("[CLS]",),
    "sep_token": ("[SEP]",),
    "mask_token": ("<mask>", "[MASK]"),
}
_CONTROL_SHAPE = re.compile(rf"<[/|]?\w[\w|-]*>|\[\w+\]|{LANGUAGE_TOKEN.pattern}", re.ASCII)


def read_side(name: str | Path, key: str, target: bool = False, trust_remote_code: bool = False) -> Side:
    """The tokenizer at a hub id or folder, which the setting `key` gave. Only Marian's differs by `target`."""
    folder = tokenizer_folder(name, key, trust_remote_code)
    side = _read_files(folder, str(name), key, target, trust_remote_code)
    side.backend.no_truncation()
    side.backend.no_padding()
    side = _with_emoticons_as_text(side)
    # A normalised token is renamed by the normalizer: GPT-2's EOS would gain the leading space.
    controls = dict.fromkeys([*side.controls, *side.roles.values()])
    side.backend.add_special_tokens([AddedToken(token, normalized=False, special=True) for token in controls])
    _compose_characters(side.backend)
    _keep_spelt_controls_as_text(side)
    _tidy_spaces(side.backend)
    return side


def add_leading_space(side: Side) -> None:
    """Give a byte-level tokenizer's first word the space that words have inside a sentence."""
    if "ByteLevel" in str(side.backend.pre_tokenizer):
        steps = [*_steps(side.backend.normalizer), normalizers.Strip(), normalizers.Prepend(" ")]
        side.backend.normalizer = normalizers.Sequence(steps)


def _read_files(folder: Path, name: str, key: str, target: bool, trust_remote_code: bool) -> Side:
    settings = read_json(folder / "special_tokens_map.json") | read_json(folder / "tokenizer_config.json")
    if "saved_by" in settings:
        return Side.load(folder, name)
    if lists_sentencepieces(folder / "vocab.txt"):
        return read_kobert(folder, name)
    if (folder / "source.spm").is_file():
        return read_marian(folder, name, target)
    if (folder / "sentencepiece.bpe.model").is_file() and (folder / "vocab.json").is_file():
        return read_m2m100(folder, name)
    if not has_tokenizer(folder):
        raise UserError(
            f"{key}: {name} holds no tokenizer. Name one in model.{'target' if target else 'source'}_tokenizer."
        )
    if (folder / "tokenizer.json").is_file() and not (trust_remote_code and "auto_map" in settings):
        # AutoTokenizer would pick a class by the model's type, and so turn KoGPT2 into a byte-level tokenizer.
        backend = read_backend(folder / "tokenizer.json")
    else:
        if "auto_map" in settings and not trust_remote_code:
            raise UserError(
                f"{key}: the tokenizer of {name} needs its own Python code. "
                "Read that code, and set model.trust_remote_code=true to run it."
            )
        backend, settings = _convert_with_transformers(folder, name, key, trust_remote_code)
    return Side(name, backend, _roles(backend, settings))


def _convert_with_transformers(folder: Path, name: str, key: str, trust: bool) -> tuple[Tokenizer, dict[str, str]]:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"{key}: cannot load the tokenizer of {name}: {error}") from None
    if not tokenizer.is_fast:
        raise UserError(
            f"{key}: the tokenizer of {name} ({type(tokenizer).__name__}) exists only as Python code, so a checkpoint "
            "cannot hold it. Choose a model that has a tokenizer.json."
        )
    return tokenizer.backend_tokenizer, tokenizer.special_tokens_map


def _roles(backend: Tokenizer, settings: dict) -> dict[str, str]:
    roles = {}
    for role in ROLES:
        declared = settings.get(role)
        candidates = [declared["content"] if isinstance(declared, dict) else declared, *_USUAL_TOKENS.get(role, ())]
        if known := [token for token in candidates if token and backend.token_to_id(token) is not None]:
            roles[role] = known[0]
    return roles


def _with_emoticons_as_text(side: Side) -> Side:
    """KoGPT2 marks emoji, `^^` and `BI` as special, so decoding would drop them with the control tokens."""
    text = {
        token for token in side.controls if token not in side.roles.values() and not _CONTROL_SHAPE.fullmatch(token)
    }
    if not text:
        return side
    pipeline = json.loads(side.backend.to_str())
    for token in pipeline["added_tokens"]:
        token["special"] &= token["content"] not in text
    # Metaspace would start a new word after each of them, and "BIG" would come back as "BI G".
    splitters = (pipeline["pre_tokenizer"] or {}).get("pretokenizers", [pipeline["pre_tokenizer"] or {}])
    if splitters[0].get("prepend_scheme") == "always":
        splitters[0]["prepend_scheme"] = "first"
    return Side(side.name, Tokenizer.from_str(json.dumps(pipeline)), side.roles)


def _compose_characters(backend: Tokenizer) -> None:
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), *_steps(backend.normalizer)])


def _keep_spelt_controls_as_text(side: Side) -> None:
    """Control tokens are not looked for in text, but a Unigram model also has them as pieces. Cut those in two."""
    controls = {token: id_ for token, id_ in sorted(side.controls.items()) if len(token) > 1}
    spelt = side.encode(list(controls), framed=False)
    if found := [token for (token, id_), ids in zip(controls.items(), spelt, strict=True) if id_ in ids]:
        pattern = "|".join(f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in found)
        cut = pre_tokenizers.Split(Regex(pattern), behavior="merged_with_previous")
        side.backend.pre_tokenizer = pre_tokenizers.Sequence([*_steps(side.backend.pre_tokenizer), cut])


def _tidy_spaces(backend: Tokenizer) -> None:
    """A translation is one line with no space at its ends, from stock `decode` too."""
    if backend.decoder is None:
        return
    steps = [backend.decoder, decoders.Fuse(), decoders.Replace(Regex(r"\s+"), " ")]
    if isinstance(backend.decoder, decoders.WordPiece):
        steps.append(decoders.Replace(Regex(r"(?<=\w) ' (?=(?:s|t|d|m|re|ve|ll)\b)"), "'"))
    backend.decoder = decoders.Sequence([*steps, decoders.Replace(Regex(r"\A | \z"), "")])


def _steps(step: object) -> list:
    return [] if step is None else [step]
