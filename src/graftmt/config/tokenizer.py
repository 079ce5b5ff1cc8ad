"""The settings of `graftmt tokenizer`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, StringConstraints, model_validator

from graftmt.config.data import DataConfig
from graftmt.config.section import Auto, Section

CORPUS_KEYS = ("source_lang", "target_lang", "train", "columns", "encoding")
"""The keys of the `data` section that apply here."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


Files = Annotated[list[str], BeforeValidator(_listed)]
Steps = Annotated[list[str | dict[str, Any]], BeforeValidator(_listed)]
"""Classes of the `tokenizers` library, each as its name, or as `type` and its arguments."""
Token = Annotated[str, StringConstraints(pattern=r"^\S{2,}$")]


class SpecialTokens(Section):
    """Unset ones are spelled like BERT's for WordPiece, and like RoBERTa's otherwise."""

    pad: Token | None = None
    unk: Token | None = None
    bos: Token | None = None
    eos: Token | None = None
    mask: Token | None = None
    extra: Annotated[list[Token], BeforeValidator(_listed)] = Field(default_factory=list)
    """Further control tokens to reserve."""


class TokenizerConfig(Section):
    model: Literal["wordpiece", "byte_bpe", "char_bpe", "unigram"] = "unigram"
    """`unigram`, `wordpiece`, `byte_bpe` or `char_bpe`."""
    output_dir: str = "runs/tokenizer"
    """Where the tokenizer is saved."""
    text: Files = Field(default_factory=list)
    """Files or globs of text, one sentence a line."""
    side: Literal["source", "target", "both"] | None = None
    """The side of `data.train` to learn from: `source`, `target` or `both`."""
    vocab_size: PositiveInt = Field(default=16000, le=1_000_000)
    """The most tokens, special ones included."""
    min_frequency: PositiveInt = 2
    """How often a pair must occur to be merged. Not for Unigram."""
    limit_alphabet: PositiveInt | None = None
    """Keep this many of the commonest characters. For WordPiece and character BPE."""
    sample_rate: float = Field(default=1.0, gt=0, le=1)
    """The share of lines to learn from."""
    seed: NonNegativeInt = 0
    """Seeds that sample, and the choice of held-out lines."""
    morphemes: bool = False
    """Learn no token that spans two Korean morphemes."""
    num_workers: Auto | PositiveInt = "auto"
    """How many processes look for morphemes."""
    normalizers: Steps = Field(default=["NFC"])
    """Applied to all text, in order."""
    pre_tokenizer: Auto | Steps = "auto"
    """How text is cut into words. The default suits the model, and loses no spacing."""
    decoder: Auto | Steps = "auto"
    """How tokens are joined into text."""
    special_tokens: SpecialTokens = Field(default_factory=SpecialTokens)
    """`pad`, `unk`, `bos`, `eos`, `mask`, and a list of `extra` ones. By default, BERT's or RoBERTa's."""
    held_out: Files = Field(default_factory=list)
    """Files or globs of text for the report. By default, lines that are kept out of training."""
    compare_with: Files = Field(default_factory=list)
    """Existing tokenizers to report on too, by hub id or folder."""
    sample: str | None = None
    """A sentence whose tokens are shown. By default, a held-out one."""

    @model_validator(mode="after")
    def _settings_suit_the_model(self) -> Self:
        if self.model == "unigram" and "min_frequency" in self.model_fields_set:
            raise ValueError("Unigram makes no merges, so it has no min_frequency. Remove it.")
        if self.limit_alphabet and self.model not in ("wordpiece", "char_bpe"):
            raise ValueError("limit_alphabet is for wordpiece and char_bpe. Remove it.")
        return self


class TokenizerJob(Section):
    tokenizer: TokenizerConfig = Field(default_factory=TokenizerConfig)
    data: DataConfig = Field(default_factory=DataConfig)

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if unused := sorted(self.data.model_fields_set - set(CORPUS_KEYS)):
            raise ValueError(f"data.{unused[0]} has no effect on a tokenizer. Remove it.")
        if not (self.tokenizer.text or self.data.train):
            raise ValueError("Give text to learn from: --tokenizer.text=FILE, or --data.train=FILE and its side.")
        if self.data.train and not self.tokenizer.side:
            raise ValueError("Say which side of data.train to learn from: --tokenizer.side=source, target or both.")
        if self.tokenizer.side and not self.data.train:
            raise ValueError("tokenizer.side picks a side of data.train, which is not set. Set it, or remove the side.")
        return self
