"""JSON, workbooks and Parquet."""

import datetime
import json

import openpyxl
import pandas as pd
import pytest

from graftmt.corpus import packing
from tests.support.reading import PAIRS, read, read_all, refusal, save

RECORDS = [{"ko": source, "en": target} for source, target in PAIRS]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "values", "table"])
def test_every_json_layout_of_pandas(tmp_path, orient):
    pd.DataFrame(RECORDS).to_json(tmp_path / "a.json", orient=orient)
    assert read(tmp_path / "a.json") == PAIRS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", json.dumps(RECORDS, indent=0)),
        ("a.txt", json.dumps(RECORDS)),
        ("a.json", json.dumps({"info": {"version": 1}, "result": {"rows": RECORDS}})),
        ("a.json", json.dumps(pd.DataFrame(RECORDS).to_dict("list"))),
        ("a.json", json.dumps([RECORDS[0], {key.upper(): value for key, value in RECORDS[1].items()}])),
        ("a.json", json.dumps([record | {"ko": record["ko"] + "\0\0"} for record in RECORDS])),
    ],
    ids=["lines as json", "document as jsonl", "as txt", "wrapped", "by column", "letter case", "padded"],
)
def test_json_shapes(tmp_path, name, content):
    assert read(save(tmp_path / name, content)) == PAIRS


@pytest.mark.parametrize(
    "records",
    [
        [{"id": 1, "body": {"turns": RECORDS}}],
        [{"id": 1, "sessions": [{"id": 2, "turns": [record]} for record in RECORDS]}],
        [{"title": "Two turns", "turns": [{"id": 1, "q": source, "a": target} for source, target in PAIRS]}],
        [
            record | {"terms": [{"ko": "아주 긴 용어의 이름", "en": "a very long term's name"}] * 3}
            for record in RECORDS
        ],
    ],
    ids=["wrapped", "two levels", "unnamed", "terms beside the pair"],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_list_of_pairs_within_each_record(tmp_path, records, name):
    frame = pd.DataFrame(records)
    save(tmp_path / "a.jsonl", frame.to_json(orient="records", lines=True) + "\n{}")
    frame.to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / name) == PAIRS


def test_a_chats_messages_stay_columns(tmp_path):
    chats = [{"messages": [{"role": "user", "content": ko}, {"role": "bot", "content": en}]} for ko, en in PAIRS]
    path = save(tmp_path / "a.json", json.dumps(chats))
    assert read(path, columns=["messages.1.content", "messages.2.content"]) == PAIRS


def test_json_numbers_stay_as_typed(tmp_path):
    path = save(tmp_path / "a.jsonl", '{"ko": "값", "en": 1.50}\n{"ko": "없음", "en": null}\n')
    assert read(path) == [("값", "1.50"), ("없음", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"ko": "물", "en": "water"}\n\n{"ko": "불", "en": }\n', "line 3: not valid JSON"),
        ('[\n{"ko": "물", "en": "water"},\n]\n', "line 3: not valid JSON"),
        ('{"ko": "물", "en": "\\ud83d"}', "half a character"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
        ("[" * 100_000, "nested past the limit"),
        ('{"a":' * 60 + "1" + "}" * 60, "nested past the limit"),
        ('{"ko": "물", "en": "water"}\n' * 200 + '{"kor": "불", "eng": "fire"}', "line 201: other fields"),
        (json.dumps([{"ko": "물", "en": "a" * 1_000_001}]), "over the limit"),
        (json.dumps({"home": {"title": "첫 화면"}, "menu": {"open": "열기"}}), "strings by key"),
        (json.dumps({"v": "1", "result": {"rows": [{"ko": "물", "a": "water", "b": "aqua"}]}}), "could each be"),
    ],
    ids=lambda value: value[:30],
)
def test_json_refusals(tmp_path, content, message):
    assert message in refusal(save(tmp_path / "a.json", content))


def save_workbook(path, sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_each_sheet_has_its_own_columns_and_a_cover_is_skipped(tmp_path, caplog):
    sheets = {
        "Cover": [["About this file"], ["Made for a test", "Nothing to see here"]],
        "A": [[], [None, "Title"], [], [None, "한국어", "영어"], [None, *PAIRS[0]]],
        "B": [["English", "Korean"], PAIRS[1][::-1]],
    }
    path = save_workbook(tmp_path / "a.xlsx", sheets)
    assert [pair[:4] for pair in read_all(path)] == [(*PAIRS[0], f"{path}[A]", 5), (*PAIRS[1], f"{path}[B]", 2)]
    assert "[Cover]" in caplog.text


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_skipped(tmp_path, caplog, state):
    path = save_workbook(tmp_path / "a.xlsx", {"Old": [("옛 문장.", "An old one.")], "New": PAIRS})
    book = openpyxl.load_workbook(path)
    book["Old"].sheet_state = state
    book.save(path)
    assert read(path) == PAIRS
    assert "[Old], which is hidden" in caplog.text


def test_ai_hub_spreadsheet_in_both_directions(tmp_path):
    header = ["ID", "날짜", "자동분류1", "자동분류2", "자동분류3", "URL", "언론사", "원문", "번역문"]
    about = [7, datetime.date(2019, 1, 2), "문화,전시", "사회,교육", "지역", "http://example.org/1", "어느 신문"]
    path = save_workbook(tmp_path / "a.xlsx", {"A": [header, *([*about, *pair] for pair in PAIRS)]})
    assert read(path) == PAIRS
    assert read(path, "en-ko") == [pair[::-1] for pair in PAIRS]


def test_typed_cells_read_as_a_spreadsheet_shows_them(tmp_path):
    values = {7: "7", 1.5: "1.5", True: "TRUE", datetime.date(2024, 1, 2): "2024-01-02", "007": "007"}
    path = save_workbook(tmp_path / "a.xlsx", {"A": [[None, "ko", "en"], *([None, "값", value] for value in values)]})
    assert [target for _, target in read(path, columns=[2, 3])] == list(values.values())


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_unpacked_size_is_limited(tmp_path, monkeypatch, name):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(packing, "MAX_UNPACKED_RATIO", 2)
    frame = pd.DataFrame({"ko": ["물" * 30_000], "en": ["water"]})
    (frame.to_excel if name == "a.xlsx" else frame.to_parquet)(tmp_path / name)
    assert "unpacks to over" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "not a readable workbook"), ("a.parquet", "not a readable Parquet"), ("a.tmx", "not valid XML")],
)
def test_file_in_another_format_is_refused(tmp_path, name, message):
    assert message in refusal(save(tmp_path / name, "ko,en\n물,water\n"))
