"""Numbers, terms and loops."""

import pytest

from graftmt.errors import UserError
from graftmt.text.glossary import Glossary, read_glossary
from graftmt.text.loops import repeats_itself
from graftmt.text.numbers import find_number_words, find_numbers, written_in


@pytest.mark.parametrize(
    ("source", "target", "text", "expected"),
    [
        ("ko", "en", "48,500원과 38.6도, 11:20", ["48,500", "38.6", "11", "20"]),
        ("ko", "en", "3만 원, 1억 2천만 원, 1만 2,000개, 3만5000명", ["30,000", "120 million", "12,000", "35,000"]),
        ("ko", "en", "3일 만에, 제3조 2항, 5조각, 5조 원", ["3", "3", "2", "5", "5 trillion"]),
        ("ko", "en", "2005년 3월 5일, 13개월", ["2005", "March", "5", "13"]),
        ("ja", "en", "１２万人と2.5億円", ["120,000", "250 million"]),
        ("de", "en", "3.800 Bücher für 2,5 Euro", ["3,800", "2.5"]),
        ("en", "de", "1,200.50 or 3 million", ["1.200,50", "3.000.000"]),
    ],
)
def test_a_number_is_written_with_the_same_value(source, target, text, expected):
    numbers = list(find_numbers(text, source))
    written = [written_in(number, text[number.start : number.end], source, target) for number in numbers]
    assert written == expected
    read_back = [next(iter([*find_numbers(each, target), *find_number_words(each)])) for each in written]
    assert [number.value for number in read_back] == [number.value for number in numbers]


def test_english_number_words():
    text = "Twenty-five of them came twice in May, for a million, and someone may go."
    assert [number.value for number in find_number_words(text)] == [25, 2, 5, 10**6]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("보관함에서는 작업공간입니다", ["Vault", "workspace"]),
        ("작업 공간의 작업을", ["workspace", "task"]),
        ("임시보관함과 작업자", []),
        ("Folders in the folder, not subfolders", ["폴더", "폴더"]),
        ("新しい設定画面", ["Settings"]),
    ],
)
def test_a_term_matches_with_its_particles_and_not_within_a_word(text, expected):
    glossary = Glossary(
        {"보관함": "Vault", "작업 공간": "workspace", "작업": "task", "folder": "폴더", "設定": "Settings"}
    )
    assert [target for *_, target in glossary.find(text)] == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "ko,en\n보관함,Vault\n휴지통,Trash\n"),
        ("a.tsv", "보관함\tVault\r\n휴지통\tTrash\r\n보관함\tVault"),
        ("b.csv", "Vault,보관함\nTrash,휴지통\n"),
        ("a.jsonl", '{"ko": "보관함", "en": "Vault"}\n{"ko": "휴지통", "en": "Trash"}\n'),
    ],
)
def test_a_glossary_is_read_as_a_corpus_is(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_glossary(tmp_path / name, "ko", "en") == {"보관함": "Vault", "휴지통": "Trash"}


@pytest.mark.parametrize(("row", "message"), [("보관함,Safe", "both Vault and Safe"), ("휴지통,", "both of its sides")])
def test_a_faulty_glossary_is_refused_by_its_line(tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"ko,en\n보관함,Vault\n{row}\n", encoding="utf-8")
    with pytest.raises(UserError, match=f"line 3: .*{message}"):
        read_glossary(tmp_path / "a.csv", "ko", "en")


@pytest.mark.parametrize(
    ("translation", "source", "loops"),
    [
        ("diagnostic diagnostic diagnostic cells", "진단 세포", True),
        ("It is on the table, on the table, on the table.", "탁자 위에 있다", True),
        ("No, no, no!", "안 돼, 안 돼, 안 돼!", False),
        ("He had had enough, very very soon.", "그는 질렸다", False),
    ],
)
def test_loops(translation, source, loops):
    assert repeats_itself(translation, source) == loops
