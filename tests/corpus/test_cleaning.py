import csv

import pytest

from graftmt.config import DataConfig
from graftmt.corpus.cleaning import describe_heavy_drops, warn_of_idle_settings
from graftmt.corpus.selection import Selection
from graftmt.errors import UserError
from tests.support.corpora import data_config, numbered, save

LONG = "This goes on and on about many things that the other side never mentions, and then it goes on some more. "


def dropped(folder, rows, **settings):
    """The reason for each dropped row, by its index."""
    selection = Selection(data_config(folder, rows, validation_pairs=0, **settings), folder / "read.arrow")
    return {int(row): rule for rule in selection.matches for row in selection.rows(rule)}


@pytest.mark.parametrize(
    ("pair", "rule"),
    [
        (("", "Nothing on the left."), "empty"),
        (("오른쪽이 비었다.", "  "), "empty"),
        (("번역되지 않은 문장.", "번역되지 않은 문장"), "untranslated"),
        (("Left in English.", "left in English!"), "untranslated"),
        (("This is English.", "So is this one."), "wrong_script"),
        (("Это по-русски.", "This is Russian."), "wrong_script"),
        (("한국어 문장이다.", "이것도 TV 한국어 문장이다."), "wrong_script"),
        (("네.", LONG), "length_ratio"),
        (("이 문장은 아주 길고 영어 쪽에는 없는 내용을 계속 늘어놓는다. " * 2, "Yes."), "length_ratio"),
        (numbered(1)[0], "duplicates"),
    ],
)
def test_each_rule_drops_its_pair_until_it_is_switched_off(tmp_path, pair, rule):
    rows = [*numbered(30), pair]
    assert dropped(tmp_path, rows) == {30: rule}
    assert rule not in dropped(tmp_path, rows, clean={rule: False}).values()


def test_sound_pairs_that_look_odd_are_kept(tmp_path):
    rows = [
        ("라 라 라 라 라 라 라 라", "La la la la la la la la"),
        ("사랑해 사랑해 사랑해 사랑해", "I love you, I love you, I love you, I love you"),
        ("네.", "Yes, that's right."),
        ("네.", "Yes."),
        ("예.", "Yes."),
        ("갈래?", "Go"),
        ("갈래.", "Go"),
        ("2024", "2024"),
        ("Microsoft Visual Studio Code 설치", "Install Microsoft Visual Studio Code"),
        ("北, 核 실험", "North tests a bomb"),
        ("김치는 맛있다.", "Kimchi (김치) is tasty."),
        ("해당 없음", "NA"),
    ]
    assert dropped(tmp_path, numbered(30) + rows) == {}


@pytest.mark.parametrize(
    ("lang", "source", "target"),
    [
        (
            "zh",
            "他昨天买了{}本书，今天全都读完了。",
            "He bought {} books yesterday, and today he has finished reading every one.",
        ),
        ("ja", "コーヒーを{}杯ください。", "Could I have {} cups of coffee, please?"),
        ("am", "{} መጻሕፍት አሉኝ።", "I have {} books."),
    ],
)
def test_defaults_suit_other_languages(tmp_path, lang, source, target):
    rows = [(source.format(number), target.format(number)) for number in range(30)]
    assert dropped(tmp_path, [*rows, (source[:3], LONG * 2)], header=(lang, "en")) == {30: "length_ratio"}


def test_summaries_keep_unequal_lengths_and_copies_unless_asked(tmp_path):
    rows = [(LONG * (2 + number % 3), f"Summary {number}.") for number in range(30)]
    rows += [(LONG * 200, "Brief."), ("Already short.", "Already short.")]
    settings = {"header": ("source", "target"), "source_lang": "en", "target_lang": "en"}
    assert dropped(tmp_path, rows, **settings) == {}
    asked = {"length_ratio": True, "untranslated": True}
    assert dropped(tmp_path, rows, clean=asked, **settings) == {30: "length_ratio", 31: "untranslated"}


def test_overlap_with_either_side_of_any_held_out_set_drops_only_training_pairs(tmp_path):
    rows = numbered(10)
    held_out = {
        "validation": save(tmp_path / "dev.csv", [(rows[1][0], "Another one."), *[("빈 번역.", "")] * 2]),
        "test": save(tmp_path / "test.csv", [("다른 문장.", rows[4][1].upper().replace(".", "!"))]),
    }
    selection = Selection(data_config(tmp_path, rows, **held_out), tmp_path / "read.arrow")
    assert selection.rows("overlap").tolist() == [1, 4]
    assert (selection.counts()["validation"], selection.counts()["test"]) == ({"validation": 3}, 1)
    unchecked = Selection(data_config(tmp_path, rows, clean={"overlap": False}, **held_out), tmp_path / "other.arrow")
    assert not len(unchecked.rows("overlap"))


def test_dropped_rows_are_listed_by_file_and_line_and_hold_no_formula(tmp_path):
    rows = [*numbered(5), ("", '=HYPERLINK("x")'), ("@합계", ""), numbered(1)[0]]
    data = data_config(tmp_path, rows)
    Selection(data, tmp_path / "read.arrow").write_dropped(tmp_path / "dropped.csv")
    assert (tmp_path / "dropped.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "dropped.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["file", "line", "reason", "source", "target"],
            [data.train, "7", "empty", "", '\'=HYPERLINK("x")'],
            [data.train, "8", "empty", "'@합계", ""],
            [data.train, "9", "duplicates", *rows[0]],
        ]


def test_a_rule_that_takes_much_of_the_corpus_is_named_with_its_switch(tmp_path):
    selection = Selection(data_config(tmp_path, numbered(10) * 2), tmp_path / "read.arrow")
    list(selection.rounds())
    (warning,) = describe_heavy_drops(selection.counts())
    assert "10 of 20" in warning and "data.clean.duplicates=false" in warning


def test_a_threshold_of_a_rule_that_is_off_is_not_ignored_silently(monkeypatch):
    warnings = []
    monkeypatch.setattr("graftmt.corpus.cleaning.logger.warning", lambda *parts: warnings.append(parts[1:]))
    warn_of_idle_settings(
        DataConfig(source_lang="ko", target_lang="en", clean={"min_similarity": 0.6, "max_length_ratio": 2})
    )
    assert warnings == [("min_similarity", "misaligned")]


def test_one_pass_reports_faults_in_every_set(tmp_path):
    faulty = {key: save(tmp_path / f"{key}-empty.csv", []) for key in ("validation", "test")}
    with pytest.raises(UserError, match=r"(?s)pairs\.csv.*validation-empty\.csv.*test-empty\.csv"):
        Selection(data_config(tmp_path, [], **faulty), tmp_path / "read.arrow")


@pytest.mark.parametrize(("lang", "files"), [("ko", "tatoeba-ko-en/train.csv"), ("de", "multi30k/train.*")])
def test_defaults_drop_under_one_percent_of_a_clean_corpus(shared, tmp_path, lang, files):
    data = DataConfig(source_lang=lang, target_lang="en", train=str(shared / "data" / files))
    counts = Selection(data, tmp_path / "read.arrow").counts()
    assert sum(counts["dropped"].values()) < counts["read"] / 100
