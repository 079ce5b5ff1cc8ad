"""What languages are called in headers and file names, their scripts, and their word order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

STACK_OF = {"source": "encoder", "target": "decoder"}
SIDES = ("source", "target")

# The code, its scripts (the one that marks the language comes first), and its other names.
_TABLE = """
af Latin afr afrikaans
ar Arabic ara arb arabic 아랍어 العربية
bg Cyrillic bul bulgarian
bn Bengali ben bengali
ca Latin cat catalan
cs Latin ces cze czech 체코어 čeština
da Latin dan danish dansk
de Latin deu ger german deutsch 독일어 독어
el Greek ell gre greek 그리스어
en Latin eng english englisch anglais inglés 영어 영문 英語 英语 英文
es Latin spa spanish español spanisch 스페인어
et Latin est estonian
fa Arabic fas pes persian farsi
fi Latin fin finnish suomi
fr Latin fra fre french français französisch 프랑스어 불어
gu Gujarati guj gujarati
he Hebrew heb hebrew
hi Devanagari hin hindi 힌디어
hr Latin hrv croatian
hu Latin hun hungarian magyar
hy Armenian hye armenian
id Latin ind indonesian 인도네시아어
it Latin ita italian italiano italienisch 이탈리아어
ja Hiragana,Katakana,Han jpn jp japanese 日本語 일본어 일어
ka Georgian kat georgian
km Khmer khm khmer
ko Hangul,Han kor kr korean koreanisch 한국어 한글 국문 韓国語 韩语
lo Lao lao
lt Latin lit lithuanian
lv Latin lav lvs latvian
ms Latin msa zsm malay
my Myanmar mya burmese
ne Devanagari nep npi nepali
nl Latin nld dut dutch nederlands 네덜란드어
no Latin nor nb nob norwegian norsk
pl Latin pol polish polski 폴란드어
pt Latin por portuguese português 포르투갈어
ro Latin ron romanian
ru Cyrillic rus russian русский russisch 러시아어
sk Latin slk slovak
sl Latin slv slovenian
sr Cyrillic,Latin srp serbian
sv Latin swe swedish svenska
sw Latin swa swh swahili
ta Tamil tam tamil
te Telugu tel telugu
th Thai tha thai 태국어
tl Latin tgl fil tagalog filipino
tr Latin tur turkish türkçe 터키어
uk Cyrillic ukr ukrainian українська
ur Arabic urd urdu
vi Latin vie vietnamese 베트남어
yue Han cantonese
zh Han zho chi cmn cn chinese 中文 中国語 중국어
"""
_ROWS = [row.split() for row in _TABLE.strip().splitlines()]
_SCRIPTS = {code: tuple(scripts.split(",")) for code, scripts, *_ in _ROWS}
_CODES = {name: code for code, _, *names in _ROWS for name in (code, *names)}

# Latin words turn up in every language, and Han characters in Korean and Japanese, so these two come last.
_MARKING_SCRIPTS = [*sorted({scripts[0] for scripts in _SCRIPTS.values()} - {"Han", "Latin"}), "Han", "Latin"]
_LETTERS = {script: regex.compile(rf"\p{{Script={script}}}") for script in _MARKING_SCRIPTS}
_LETTERS["Hiragana"] = regex.compile(r"[\p{Script=Hiragana}\p{Script=Katakana}]")

UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Khmer", "Lao", "Myanmar", "Thai")
_SAMPLED_TEXTS = 500
# Kana are at least a quarter of Japanese. An English text that quotes names in their own script has far fewer.
_QUOTED_SHARE = 0.15
_VERB_FINAL = """
ko ja my tr hi ur bn gu ne ta te fa
am amh az aze azj bo bod eu eus kk kaz kn kan ky kir ml mal mn mon khk mr mar pa pan ps pus si sin ug uig uz uzb uzn
"""


def words_of(name: str) -> list[str]:
    """The words of a header or file name, in lower case: `koText_1` gives ko, text and 1."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def language_code(lang: str) -> str:
    """`ko` for ko, KO, ko-KR, kor_Hang and Korean. An unlisted language keeps its own code."""
    first = re.split(r"[-_ ]", lang.casefold())[0]
    return _CODES.get(first, first)


def english_name(lang: str) -> str:
    names = [name for name, code in _CODES.items() if code == language_code(lang) and len(name) > 3]
    return names[0].title() if names else lang


def is_language(word: str) -> bool:
    return word in _CODES


def scripts_of(lang: str) -> tuple[str, ...]:
    """The Unicode scripts of a language, or the one that its tag names, as in `ko-Latn`. None for an unlisted one."""
    scripts = _SCRIPTS.get(language_code(lang), ())
    tagged = {"latn": "Latin", "cyrl": "Cyrillic", "arab": "Arabic"}
    return next(((tagged[word],) for word in words_of(lang) if word in tagged), scripts)


def main_script(texts: Iterable[str]) -> str | None:
    """The script that marks most of the texts."""
    marks = (next((script for script, letter in _LETTERS.items() if letter.search(text)), None) for text in texts)
    counts = Counter(filter(None, marks))
    # On a tie, the Latin texts are names or terms that were left untranslated.
    return max(counts, key=lambda script: (counts[script], script != "Latin"), default=None)


def written_script(texts: Sequence[str]) -> str | None:
    """The script of running text, by an even sample. One that only turns up in names and quotations does not count."""
    sample = " ".join(text[:200] for text in texts[:: len(texts) // _SAMPLED_TEXTS + 1])
    least = _QUOTED_SHARE * sum(map(str.isalpha, sample))
    return next((script for script, letter in _LETTERS.items() if len(letter.findall(sample)) > least), None)


def is_verb_final(lang: str | None) -> bool:
    return language_code(lang or "") in _VERB_FINAL.split()


def is_unspaced(lang: str | None) -> bool:
    """Whether one sentence follows another with no space between them."""
    return language_code(lang or "") in ("ja", "zh", "yue")


def can_be_written_in(lang: str, script: str | None) -> bool:
    scripts = scripts_of(lang)
    return not scripts or script in scripts


def are_swapped(sources: Iterable[str], targets: Iterable[str], source_lang: str, target_lang: str) -> bool:
    """Whether the scripts fit the two languages the other way round only."""
    first, second = main_script(sources), main_script(targets)
    fit = can_be_written_in(source_lang, first) and can_be_written_in(target_lang, second)
    return not fit and can_be_written_in(source_lang, second) and can_be_written_in(target_lang, first)
