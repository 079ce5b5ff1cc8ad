"""The four algorithms, each set up so that decoding restores the text."""

import re
import sys
from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from graftmt.config.tokenizer import TokenizerConfig
from graftmt.errors import UserError
from graftmt.tokenization.side import Side
from graftmt.tokenization.training.morphemes import BOUNDARY
from graftmt.tokenization.training.steps import Step, build_steps, step_name
from graftmt.tokenization.training.unigram import count_words, learn_unigram

_BERT_TOKENS = {"pad": "[PAD]", "unk": "[UNK]", "bos": "[CLS]", "eos": "[SEP]", "mask": "[MASK]"}
_ROBERTA_TOKENS = {"pad": "<pad>", "unk": "<unk>", "bos": "<s>", "eos": "</s>", "mask": "<mask>"}
_WORD_START = "▁"
_CONTINUATION = "##"


def special_tokens(settings: TokenizerConfig) -> dict[str, str]:
    """Each role's token."""
    chosen = settings.special_tokens.model_dump(exclude_none=True, exclude={"extra"})
    return (_BERT_TOKENS if settings.model == "wordpiece" else _ROBERTA_TOKENS) | chosen


class Learner:
    """Making one checks the settings, before any text is read."""

    def __init__(self, settings: TokenizerConfig) -> None:
        self._settings = settings
        self._roles = special_tokens(settings)
        self._reserved = list(dict.fromkeys([*self._roles.values(), *settings.special_tokens.extra]))
        splitting, joining = self._default_steps()
        self._splitting = splitting if settings.pre_tokenizer == "auto" else list(settings.pre_tokenizer)
        if not self._splitting:
            raise UserError("tokenizer.pre_tokenizer is empty, so each line would be one word. Name a step, or `auto`.")
        self._reads_bytes = "ByteLevel" in map(step_name, self._splitting)
        if self._reads_bytes != (settings.model == "byte_bpe"):
            raise UserError("tokenizer.pre_tokenizer must include ByteLevel for byte_bpe, and for no other model.")
        self._normalizer = build_steps("normalizers", settings.normalizers)
        self._pre_tokenizer = build_steps("pre_tokenizer", self._splitting)
        self._decoder = build_steps("decoder", joining if settings.decoder == "auto" else settings.decoder)

    def learn(self, batches: Iterable[list[str]]) -> Tokenizer:
        """With `morphemes` set, the lines hold BOUNDARY marks."""
        tokenizer = Tokenizer(self._learn_model(batches))
        tokenizer.normalizer, tokenizer.pre_tokenizer = self._normalizer, self._pre_tokenizer
        tokenizer.decoder = self._decoder
        tokenizer.add_special_tokens(self._reserved)
        if (size := tokenizer.get_vocab_size()) > self._settings.vocab_size:
            can_limit = self._settings.model in ("wordpiece", "char_bpe")
            raise UserError(
                f"tokenizer.vocab_size is {self._settings.vocab_size:,}, but the text's characters alone need "
                f"{size:,} tokens. Raise it{', or set tokenizer.limit_alphabet' if can_limit else ''}."
            )
        bos, eos = (self._reserved.index(self._roles[role]) for role in ("bos", "eos"))
        Side(self._settings.output_dir, tokenizer, {}).set_frame([bos], [eos])
        return tokenizer

    def _default_steps(self) -> tuple[list[Step], list[Step]]:
        """The pre-tokenizer's and the decoder's."""
        if self._settings.model == "byte_bpe":
            # The first word gets a space too, so that it has the tokens that it has elsewhere.
            return [{"type": "ByteLevel", "add_prefix_space": True}], ["ByteLevel", {"type": "Strip", "left": 1}]
        if self._settings.model != "wordpiece":
            return ["Metaspace", "Punctuation"], ["Metaspace"]
        # BERT's own pre-tokenizer forgets whether punctuation had a space before it. Without its cuts, a word that
        # spells a control token would match it, so such a word is cut after its first character.
        spelled = "|".join(f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in self._reserved)
        cut = {"type": "Split", "pattern": {"regex": f"^(?:{spelled})"}, "behavior": "isolated"}
        return ["WhitespaceSplit", cut], [{"type": "WordPiece", "cleanup": False}]

    def _learn_model(self, batches: Iterable[list[str]]) -> Any:
        settings, unknown = self._settings, self._roles["unk"]
        student = Tokenizer(models.BPE(unk_token=unknown))
        student.normalizer = self._normalizer
        student.pre_tokenizer = build_steps("pre_tokenizer", self._training_steps())
        if settings.model == "unigram":
            return learn_unigram(count_words(student, batches), self._reserved, unknown, settings.vocab_size)
        trainer = trainers.BpeTrainer(
            vocab_size=settings.vocab_size,
            min_frequency=settings.min_frequency,
            special_tokens=self._reserved,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if self._reads_bytes else [],
            show_progress=sys.stderr.isatty(),
            limit_alphabet=settings.limit_alphabet or sys.maxunicode,
        )
        student.train_from_iterator(batches, trainer)
        return self._as_wordpiece(student) if settings.model == "wordpiece" else student.model

    def _training_steps(self) -> list[Step]:
        steps = list(self._splitting)
        if self._settings.model == "wordpiece":
            steps += [{"type": "Metaspace", "replacement": _WORD_START}, "Punctuation"]
        if self._settings.morphemes:
            # This comes last, so that a word's later morphemes get no mark for the start of a word.
            as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str(BOUNDARY)[0][0]
            steps.append(
                {"type": "Split", "pattern": as_bytes if self._reads_bytes else BOUNDARY, "behavior": "removed"}
            )
        return steps

    def _as_wordpiece(self, bpe: Tokenizer) -> Any:
        """The library's own WordPiece trainer is BPE too, but takes every morpheme for the start of a word."""
        vocabulary = bpe.get_vocab()
        learned = [
            token
            for token in sorted(vocabulary, key=vocabulary.__getitem__)
            if token not in (*self._reserved, _WORD_START)
        ]
        # One missing character makes its whole word unknown, so each comes in both forms.
        letters = [form for token in learned if len(token) == 1 for form in (token, _CONTINUATION + token)]
        pieces = [token[1:] if token.startswith(_WORD_START) else _CONTINUATION + token for token in learned]
        tokens = list(dict.fromkeys([*self._reserved, *letters, *pieces]))
        size = max(self._settings.vocab_size, len(self._reserved) + len(letters))
        return models.WordPiece(
            {token: index for index, token in enumerate(tokens[:size])}, unk_token=self._roles["unk"]
        )
