"""T5 and mT5, whose positions are relative. The first is told its task by a prefix."""

from typing import Any

from graftmt.errors import UserError
from graftmt.families.base import Seq2Seq
from graftmt.languages import language_code

# The languages that T5 was taught to translate. Any other goes by its code.
_NAMES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian"}


class MT5(Seq2Seq):
    name = "mT5"
    layers = "block"

    def position_limit(self, config: dict[str, Any]) -> None:
        return None


class T5(MT5):
    name = "T5"

    def task_prefix(self, config: dict[str, Any], source_lang: str | None, target_lang: str | None) -> str:
        if not config.get("task_specific_params"):
            return ""
        if not (source_lang and target_lang):
            raise UserError(
                "T5 is told its task by a prefix. Set data.source_lang and data.target_lang, or model.prefix."
            )
        if source_lang == target_lang:
            return "summarize: "
        source, target = (_NAMES.get(language_code(lang), lang) for lang in (source_lang, target_lang))
        return f"translate {source} to {target}: "
