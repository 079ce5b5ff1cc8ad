"""Reading corpora in tests."""

import json
import re
from pathlib import Path

import pytest

from graftmt.config import DataConfig
from graftmt.config.section import validate
from graftmt.corpus.reader import read_pairs
from graftmt.errors import UserError

INPUTS = Path(__file__).parents[1] / "corpus" / "inputs"
"""One model-written corpus, saved in the ways that people save it."""
EXPECTED = [tuple(json.loads(line).values()) for line in (INPUTS / "expected.jsonl").read_bytes().splitlines()]
PAIRS = [("물 좀 주세요.", "Water, please."), ("내일 만나요.", "See you tomorrow.")]
GERMAN = [("Ein Hund läuft.", "A dog runs."), ("Zwei Kinder spielen.", "Two children play.")]
CASES = INPUTS.with_name("cases")
"""Model-written files that are easy to misread. Most hold the pairs of `FOUR`."""
FOUR = [
    ("창문을 조금만 열어 주세요.", "Please open the window a little."),
    ("어제 산 우산을 잃어버렸어요.", "I lost the umbrella I bought yesterday."),
    ("회의는 세 시에 시작합니다.", "The meeting starts at three."),
    ("동생이 강아지를 키워요.", "My brother has a puppy."),
]


def data_config(languages="ko-en", **settings):
    source_lang, target_lang = languages.split("-", 1)
    return validate(DataConfig, {"source_lang": source_lang, "target_lang": target_lang, **settings})


def read_all(corpus, languages="ko-en", split="train", **settings):
    data = data_config(languages, train=str(corpus) if isinstance(corpus, Path) else corpus, **settings)
    return list(read_pairs(data.train, data, split))


def read(corpus, languages="ko-en", **settings):
    return [pair[:2] for pair in read_all(corpus, languages, **settings)]


def refusal(corpus, languages="ko-en", **settings):
    with pytest.raises(UserError) as error:
        read(corpus, languages, **settings)
    return str(error.value)


def suggested(message):
    """The settings that a message suggests, as a shell would pass them."""
    return [flag.replace('"', "") for flag in re.findall(r'--data\.\w+=(?:"[^"]*"|[\w-]+)', message)]


def save(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def save_pairs(path, pairs=PAIRS):
    return save(path, "ko\ten\n" + "".join(f"{source}\t{target}\n" for source, target in pairs))


def save_sides(source_path, target_path, pairs=PAIRS):
    for path, lines in zip((source_path, target_path), zip(*pairs, strict=True), strict=True):
        save(path, "\n".join(lines) + "\n")
