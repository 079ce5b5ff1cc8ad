"""What a column's name says about it."""

import re
from collections.abc import Iterable

from graftmt.corpus.tags import scripts_differ
from graftmt.languages import SIDES, is_language, language_code, words_of

_ROLES = {
    "source": {"source", "src", "원문", "original", "input", "document", "article", "dialogue"},
    "target": {"target", "tgt", "trg", "번역문", "번역", "translation", "translated", "reference", "ref", "output"}
    | {"summary", "highlights", "요약", "요약문"},
}
_MACHINE_OUTPUT = {
    *("mt", "nmt", "machine", "hyp", "hypothesis", "pred", "prediction"),
    *("google", "deepl", "deep", "papago", "gpt", "chatgpt", "기계", "자동", "구글", "파파고"),
}
_DRAFT = {"draft", "raw", "original", "초벌", "초안"}
_REVISED = {
    *("review", "reviewed", "revised", "revision", "edit", "edited", "postedit", "postedited", "pe", "mtpe"),
    *("corrected", "correction", "proofread", "human", "gold", "검수", "감수", "검토", "수정", "교정"),
}
_FINAL = {"final", "approved", "최종"}
# Korean joins these to their neighbours, as in 최종번역문 and 영어검수.
_JOINED = re.compile(
    f"({'|'.join(w for w in sorted(_MACHINE_OUTPUT | _DRAFT | _REVISED | _FINAL) if not w.isascii())})"
)
_METADATA = {
    *("id", "sid", "sn", "uid", "uuid", "tuid", "idx", "index", "number", "num", "unnamed", "prop", "key"),
    *("date", "time", "timestamp", "created", "updated", "url", "link", "file", "filename", "lang", "language"),
    *("attribution", "license", "licence", "copyright", "author", "contributor", "speaker", "translator"),
    *("domain", "subdomain", "category", "topic", "style", "tag", "tags", "count", "length", "score"),
    *("note", "notes", "comment", "comments", "status"),
    *("번호", "순번", "연번", "날짜", "일자", "출처", "언론사", "저작권", "라이선스", "저자", "화자", "발화자"),
    *("분류", "대분류", "중분류", "소분류", "분야", "상황", "키워드", "비고", "메모", "의견", "사유"),
}
_FILLERS = {"text", "sentence", "sentences", "sent", "translation", "문장"}


def _own_words(name: str) -> list[str]:
    """Without the wrapper in which the hub's translation sets nest their languages."""
    return words_of(_JOINED.sub(r" \1 ", name.removeprefix("translation.")))


def stage_of(name: str) -> int:
    """How far a column's text has come: -1 for a draft, 1 once revised, 2 when final, and 0 if the name is silent."""
    words = _own_words(name)
    return next((stage for stage, own in ((2, _FINAL), (1, _REVISED), (-1, _DRAFT)) if not own.isdisjoint(words)), 0)


def is_metadata(name: str) -> bool:
    """Whether the column is about the pair, or is machine output: either way, never a side."""
    words = _own_words(name)
    # `No.` numbers the rows, though it spells Norwegian's code.
    is_machine_output = not _MACHINE_OUTPUT.isdisjoint(words) and stage_of(name) < 1
    return words == ["no"] or is_machine_output or not _METADATA.isdisjoint(words)


def language_match(name: str, lang: str) -> int:
    """3 for the very tag, 2 for a name of the language, 1 for a name that mentions it (`ko_original`), else 0."""
    words = _own_words(name)
    if words == words_of(lang):
        return 3
    plain = [word for word in words if word not in _FILLERS and not word.isdecimal()]
    codes = [language_code(word) for word in plain]
    if language_code(lang) not in codes or scripts_differ(name, lang):
        return 0
    return 2 if len(plain) == 1 else 0 if is_metadata(name) else 1


def names_a_language(name: str) -> bool:
    plain = [word for word in _own_words(name) if word not in _FILLERS]
    return bool(plain) and is_language(plain[0])


def names_two_sides(names: Iterable[str]) -> bool:
    """Whether two of the names are bare languages, or the two roles."""
    bare = [name for name in names if not is_metadata(name) and len(set(_own_words(name)) - _FILLERS) < 2]
    return sum(map(names_a_language, bare)) > 1 or set(SIDES) <= set(map(role_of, bare))


def role_of(name: str) -> str | None:
    """The side that a name such as `src` or `번역문` stands for."""
    words = _own_words(name)
    return next((side for side in SIDES if not _ROLES[side].isdisjoint(words)), None)


def is_label(cell: str) -> bool:
    """Whether a cell could be a column's name, and is unlike a sentence."""
    return len(words_of(cell)) <= 4 and not cell.endswith(("?", "!", "。")) and not (" " in cell and cell.endswith("."))


def is_known_label(cell: str, languages: tuple[str, str]) -> bool:
    """Whether a cell is made of words that name columns, and nothing else."""
    vocabulary = _METADATA | _MACHINE_OUTPUT | _FILLERS | _ROLES["source"] | _ROLES["target"]
    codes = set(map(language_code, languages))
    words = [word for word in _own_words(cell) if not word.isdecimal()]
    return bool(words) and not cell.endswith(".") and all(w in vocabulary or language_code(w) in codes for w in words)
