"""Which of sacrebleu's tokenizers finds the words of a text, for BLEU and ROUGE."""

import copy
import logging
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from sacrebleu.metrics import BLEU

from graftmt.errors import UserError
from graftmt.languages import UNSPACED_SCRIPTS, language_code, scripts_of, written_script

logger = logging.getLogger(__name__)

SPACES = "13a"
"""The default. It leaves particles attached in Korean, and whole clauses in a script without spaces."""
_OF_SCRIPT = {**dict.fromkeys(UNSPACED_SCRIPTS, "char"), "Hangul": "ko-mecab", "Han": "zh"}
# Less text than this may be a name or a term, which can be in Latin letters in any language.
_TELLING_CHARACTERS = 40


def tokenizer_for(target_lang: str, references: Sequence[str] = ()) -> str:
    """The language's tokenizer, unless the references are not in its script, or it is not a listed language."""
    code, scripts = language_code(target_lang), scripts_of(target_lang)
    own = "ja-mecab" if code == "ja" else _OF_SCRIPT.get(next(iter(scripts_of(code)), ""), SPACES)
    script = written_script(references)
    if not script or script in scripts or (script == "Latin" and sum(map(len, references)) < _TELLING_CHARACTERS):
        return own
    if (fitting := _OF_SCRIPT.get(script, SPACES)) != own:
        _warn_once(target_lang, script, fitting)
    return fitting


def bleu_with(tokenizer: str) -> BLEU:
    """A scorer of its own, which counts its references, around the process's one tokenizer."""
    return copy.copy(_shared_bleu(tokenizer))


@cache
def _shared_bleu(tokenizer: str) -> BLEU:
    """sacrebleu never frees a tokenizer, and each MeCab maps its dictionary anew until the system refuses."""
    if tokenizer == "ja-mecab" and not (find_spec("MeCab") and find_spec("ipadic")):
        raise UserError("Scoring Japanese needs its morphological analyser. Run: pip install 'sacrebleu[ja]'")
    # `force` silences a warning about tokenized text, which would be repeated for every chunk of lines.
    return BLEU(tokenize=tokenizer, force=True)


@cache
def _warn_once(target_lang: str, script: str, tokenizer: str) -> None:
    logger.warning(
        "The references are in the %s script, so BLEU uses the %s tokenizer. Check that the target language is %s.",
        script,
        tokenizer,
        target_lang,
    )
