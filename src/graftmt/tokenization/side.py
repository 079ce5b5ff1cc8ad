"""One side's tokenizer: a `tokenizers` pipeline that holds every rule, and the names of its control tokens.

It is saved as a generic fast tokenizer. transformers loads that as written, while its model-specific classes
rebuild the pipeline from the vocabulary and drop the rest.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer, processors

from graftmt.errors import UserError
from graftmt.store.files import read_json, write_json

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

ROLES = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token", "mask_token")

_STOCK_SETTINGS = {
    "split_special_tokens": True,
    "clean_up_tokenization_spaces": False,
    "padding_side": "right",
    # `generate` rejects token_type_ids.
    "model_input_names": ["input_ids", "attention_mask"],
}


class Side:
    def __init__(self, name: str, backend: Tokenizer, roles: dict[str, str]) -> None:
        self.name = name
        self.backend = backend
        self.roles = roles
        backend.encode_special_tokens = True

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled `Tokenizer` forgets encode_special_tokens.
        return Side, (self.name, self.backend, self.roles)

    @classmethod
    def load(cls, folder: Path, name: str) -> "Side":
        """A tokenizer that `save` wrote."""
        settings = read_json(folder / "tokenizer_config.json")
        roles = {role: settings[role] for role in ROLES if role in settings}
        return cls(name, read_backend(folder / "tokenizer.json"), roles)

    def save(self, folder: Path, max_tokens: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tokenizer.json").write_text(self.backend.to_str(), encoding="utf-8")
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", "saved_by": "graftmt", "model_max_length": max_tokens}
        write_json(folder / "tokenizer_config.json", settings | _STOCK_SETTINGS | self.roles)

    @cached_property
    def stock(self) -> "PreTrainedTokenizerFast":
        """What `AutoTokenizer` makes of the saved files."""
        from transformers import PreTrainedTokenizerFast

        return PreTrainedTokenizerFast(tokenizer_object=self.backend, **_STOCK_SETTINGS, **self.roles)

    @cached_property
    def size(self) -> int:
        """The rows that an embedding table needs."""
        return max(self.backend.get_vocab().values()) + 1

    @property
    def controls(self) -> dict[str, int]:
        """The tokens that decoding drops."""
        return {token.content: id_ for id_, token in self.backend.get_added_tokens_decoder().items() if token.special}

    def token(self, id_: int) -> str:
        return self.backend.id_to_token(id_) or ""

    def role_id(self, *roles: str) -> int | None:
        """The id of the first of these roles that the tokenizer fills."""
        return next((self.backend.token_to_id(self.roles[role]) for role in roles if role in self.roles), None)

    def assign(self, role: str, id_: int) -> None:
        self.roles[role] = self.token(id_)
        if self.roles[role] not in self.controls:
            self.backend.add_special_tokens([self.roles[role]])

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        """The control ids that encoding puts before and after a text."""
        encoding = self.backend.encode("a")
        text = [index for index, added in enumerate(encoding.special_tokens_mask) if not added]
        # A vocabulary with no "a" and no unknown token leaves only the frame, which then ends in one token.
        first, end = (text[0], text[-1] + 1) if text else (-1, -1)
        return encoding.ids[:first], encoding.ids[end:]

    def set_frame(self, before: Sequence[int], after: Sequence[int]) -> None:
        # A template's own syntax would misread a token with a colon in it, so tokens go by their ids.
        tokens = [{"id": f"t{id_}", "ids": [id_], "tokens": [self.token(id_)]} for id_ in {*before, *after}]
        single = [*(f"t{id_}" for id_ in before), "$A", *(f"t{id_}" for id_ in after)]
        self.backend.post_processor = processors.TemplateProcessing(single=single, special_tokens=tokens)

    def encode(self, texts: Sequence[str], framed: bool = True) -> list[list[int]]:
        return [encoding.ids for encoding in self.backend.encode_batch_fast(list(texts), add_special_tokens=framed)]

    def decode(self, batch: Sequence[Sequence[int]]) -> list[str]:
        # Labels are padded with -100.
        return self.backend.decode_batch([[int(id_) for id_ in ids if id_ >= 0] for ids in batch])


def read_backend(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"Cannot read {path} ({error}). Copy or download it again.") from None
