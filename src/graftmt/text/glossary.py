"""Terms that must be translated in one way, and where they stand in a sentence."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import regex

from graftmt.config import DataConfig
from graftmt.corpus.reader import read_pairs
from graftmt.corpus.text import normalize
from graftmt.errors import UserError
from graftmt.languages import UNSPACED_SCRIPTS

MAX_TERM_CHARS = 200
_PARTICLES = """이 가 은 는 을 를 의 에 에서 에게 께 께서 한테 로 으로 로서 로써 와 과 도 만
부터 까지 보다 처럼 같이 마다 조차 마저 밖에 뿐 나 이나 랑 이랑 하고 든 든지 라 라고 라는 라면 라서 란
야 요 예요 에요 다 인 일 임 며 고 면 지만 니까 므로 죠 었 였 어요 입니다 입니까 습니다 인데 인가요 인지
들 님 별 용 당"""
_UNSPACED = "[" + "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS) + "]"
WORD_START = regex.compile(rf"(?<!\w)\S|{_UNSPACED}|(?<={_UNSPACED})\w")
# What may follow a noun and leave it the same word: a plural ending, or Korean particles.
WORD_END = regex.compile(
    rf"(?:(?<=[a-z])e?s)?(?=(?:{'|'.join(_PARTICLES.split())}){{0,4}}(?!\w))|(?<={_UNSPACED})|(?={_UNSPACED})"
)


def read_glossary(
    path: str | Path, source_lang: str | None, target_lang: str | None, encoding: str | None = None
) -> dict[str, str]:
    """Two columns, in any format that a corpus may have."""
    data = DataConfig(source_lang=source_lang, target_lang=target_lang, encoding=encoding)
    terms: dict[str, str] = {}
    for pair in read_pairs(str(path), data):
        where, target = f"{pair.file}, line {pair.line}", normalize(pair.raw_target)
        if not (pair.source and target):
            raise UserError(f"{where}: a term needs both of its sides. Fill in the other, or remove the row.")
        if len(pair.source) > MAX_TERM_CHARS:
            raise UserError(f"{where}: a term may have {MAX_TERM_CHARS} characters. Give terms, not sentences.")
        if terms.setdefault(pair.source, target) != target:
            raise UserError(f"{where}: {pair.source} is both {terms[pair.source]} and {target}. Keep one.")
    return terms


class Glossary:
    def __init__(self, terms: Mapping[str, str]) -> None:
        exact = {normalize(source): target for source, target in terms.items()}
        # A term in lower case may begin a sentence, and Korean compounds are written with or without their spaces.
        variants = {source[:1].upper() + source[1:]: target for source, target in exact.items()}
        variants |= {regex.sub(r"(?<=\p{Hangul}) ", "", source): target for source, target in exact.items()}
        self._terms = {source: target for source, target in (variants | exact).items() if source}
        self._lengths: dict[str, list[int]] = {}
        for first, length in sorted({(source[0], len(source)) for source in self._terms}, reverse=True):
            self._lengths.setdefault(first, []).append(length)

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the translation of each term. The longest wins, and a particle is no part of it."""
        position = 0
        for start in (match.start() for match in WORD_START.finditer(text)) if self._terms else ():
            for length in self._lengths.get(text[start], ()) if start >= position else ():
                target = self._terms.get(text[start : start + length]) if start + length <= len(text) else None
                if target and (end := WORD_END.match(text, start + length)):
                    yield start, (position := end.end()), target
                    break
