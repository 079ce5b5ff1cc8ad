"""The models of a server, by their pair of languages."""

from collections.abc import Collection, Mapping
from typing import Any

from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.languages import english_name, language_code
from graftmt.server.batcher import Batcher
from graftmt.server.queries import refusal
from graftmt.text.direction import rank_languages


class Models:
    def __init__(self, translators: Mapping[str, Translator], max_requests: int) -> None:
        """`translators` go by the names that the user gave."""
        self.batchers: dict[tuple[str, str], Batcher] = {}
        for name, translator in translators.items():
            source, target = translator.tokenizers.source_lang, translator.tokenizers.target_lang
            if not (source and target):
                raise UserError(f"{name} records no languages. Set --data.source_lang and --data.target_lang.")
            if (source, target) in self.batchers:
                raise UserError(f"{name} is a second model from {source} to {target}. Serve it on another port.")
            self.batchers[source, target] = Batcher(translator, max_requests)
        self.codes = sorted({code for pair in self.batchers for code in pair})

    def languages(self) -> list[dict[str, Any]]:
        return [{"code": code, "name": english_name(code), "targets": self._targets(code)} for code in self.codes]

    def find(self, asked: str) -> str:
        """`ko-KR` finds a model's `ko`, but `zh-Hant` does not find its `zh-Hans`."""
        same = [code for code in self.codes if code.casefold() == asked.casefold().replace("_", "-")]
        same += [code for code in self.codes if language_code(asked) == code or language_code(code) == asked]
        if not same:
            raise refusal(f"{asked} is not supported")
        return same[0]

    def batcher(self, source: str, target: str) -> Batcher:
        if (source, target) not in self.batchers:
            names = (f"{english_name(code)} ({code})" for code in (target, source))
            raise refusal(" is not available as a target language from ".join(names))
        return self.batchers[source, target]

    def detect(self, text: str, target: str | None = None) -> dict[str, Any]:
        """The likeliest of the server's languages, or of those that it translates into `target`."""
        codes: Collection[str] = [source for source, into in self.batchers if into == target] or self.codes
        chances = dict(rank_languages(text, frozenset(map(language_code, self.codes))))
        best = max(codes, key=lambda code: chances.get(language_code(code), 0))
        return {"confidence": round(100 * chances.get(language_code(best), 0.0), 1), "language": best}

    def _targets(self, code: str) -> list[str]:
        return sorted(target for source, target in self.batchers if source == code)
