import json
import lzma
import sys

import pytest
from xopen import xopen

from graftmt.cli.main import main
from tests.support.reading import CASES, FOUR, GERMAN, INPUTS, save, save_sides, suggested

LANGUAGES = ("--source-lang", "ko", "--target-lang", "en")


def test_prints_utf8_json_lines_without_heavy_imports(graftmt):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    process = graftmt("pairs", INPUTS / "id-en-ko.cp949.csv", *LANGUAGES, env=env)
    assert process.stdout == (INPUTS / "expected.jsonl").read_text(encoding="utf-8")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "chardet" in imported
    assert not imported & {"torch", "transformers", "datasets", "pyarrow", "numpy"}


def test_uneven_files_print_no_pairs(graftmt):
    process = graftmt("pairs", INPUTS / "refuse-uneven.ko", INPUTS / "refuse-uneven.en", *LANGUAGES, status=2)
    assert process.stdout == ""
    assert "has 10 lines" in process.stderr


def test_one_language_with_locations(tmp_path, capsys):
    save_sides(tmp_path / "val.source", tmp_path / "val.target", [("A long story.", "Short.")])
    settings = ["--data.source_lang=en", "--data.target_lang=en"]
    assert main(["pairs", str(tmp_path), "--split", "validation", "--locations", *settings]) == 0
    location = {"file": str(tmp_path / "val.source"), "line": 1}
    assert json.loads(capsys.readouterr().out) == {"source": "A long story.", "target": "Short.", **location}


@pytest.fixture
def pairs(capsys, monkeypatch):
    """Runs the command among the cases, and gives its pairs and its messages."""
    monkeypatch.chdir(CASES)

    def run(*arguments, status=0, languages=LANGUAGES):
        assert main(["pairs", *map(str, arguments), *languages]) == status
        printed = capsys.readouterr()
        return [tuple(json.loads(line).values()) for line in printed.out.splitlines()], printed.err

    return run


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        *((name, FOUR) for name in ("review-column-ko.xlsx", "review-column.xlsx", "mt-header.xlsx")),
        *((name, FOUR) for name in ("aihub-final.json", "dialogues.json", "moses", "app.ko.po", "app.ko.xlf")),
        ("lines.ko.xz lines.en.xz", FOUR),
        (
            "tmx-break.tmx",
            [("문을 닫고 불을 끄세요.", "Close the door and turn off the light."), ("이름 주소", "Name Address")],
        ),
        ("tmx-placeholder.tmx", [("{name}님이 사진 %d장을 보냈어요.", "{name} sent you %d photos.")]),
        (
            "tmx-control.tmx",
            [
                FOUR[0],
                ("전자-우편을 보내세요.", "Send an e-mail."),
                FOUR[1],
                ("첫 줄 둘째 줄", "First line second line"),
                FOUR[2],
            ],
        ),
        ("tmx-two-targets.tmx", [FOUR[0], (FOUR[0][0], "Could you crack the window?"), FOUR[1]]),
        ("quoted-cell.tsv", [("안녕.", "Hello."), ("물 주세요.", "Water, please now."), ("고마워.", "Thanks.")]),
        ("late-header-word.tsv", [("사과", "apple"), ("배", "pear"), ("한국어", "English"), ("물", "water")]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cases_that_are_read(pairs, files, expected):
    assert pairs(*files.split())[0] == expected


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ("demo-src.ko.sgm demo-ref.en.sgm", "WMT's SGML"),
        ("talk.ko.srt talk.en.srt", "SubRip subtitles"),
        ("talk.*", "SubRip subtitles"),
        ("demo-wmt.xml", "WMT's XML"),
        ("strings.ko.json strings.en.json", "one language's strings by key"),
    ],
)
def test_cases_that_are_refused_by_name(pairs, files, kind):
    printed, message = pairs(*files.split(), status=2)
    assert not printed
    assert f" is {kind}" in message


def test_tags_are_not_scored(capsys):
    assert (
        main(["score", str(CASES / "demo-hyp.en.sgm"), "--ref", str(CASES / "demo-ref.en.sgm"), "--target-lang=en"])
        == 2
    )
    assert "is WMT's SGML" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["bz2", "zst"])
def test_compressed_sides_are_paired_by_name(pairs, tmp_path, suffix):
    for lang in ("ko", "en"):
        with xopen(tmp_path / f"lines.{lang}.{suffix}", "wb", threads=0) as file:
            file.write(lzma.decompress((CASES / f"lines.{lang}.xz").read_bytes()))
    assert pairs(tmp_path)[0] == FOUR


def test_a_publisher_is_not_the_source(pairs):
    _, message = pairs("source-is-publisher.csv", status=2)
    assert "3  source: 한빛일보" in message
    assert pairs("source-is-publisher.csv", *suggested(message))[0] == FOUR


def test_the_columns_taken_are_named(pairs):
    assert (
        'the source (ko) is column 2, "한국어"; the target (en) is column 4, "영어 검수"'
        in pairs("review-column-ko.xlsx")[1]
    )
    assert "the source (ko) is column 1; the target (en) is column 2" in pairs("late-header-word.tsv")[1]


def test_a_code_page_that_is_not_guessed_is_suggested(pairs, tmp_path):
    languages = ["--source-lang=de", "--target-lang=en"]
    western = save(tmp_path / "a.csv", "de;en\n" + "\n".join(map(";".join, GERMAN)), "cp1252")
    korean = save(tmp_path / "b.csv", "ko;en\n물;water\n", "cp949")
    _, message = pairs(western, status=2, languages=languages)
    assert "a.csv, line 2" in message
    as_korean, as_western = suggested(message)
    assert pairs(western, as_western, languages=languages)[0] == GERMAN
    assert pairs(korean, as_korean)[0] == [("물", "water")]


def test_escape_codes_do_not_reach_the_log(pairs, tmp_path):
    assert '"ko\\u001b[2J"' in pairs(save(tmp_path / "a.csv", "ko\x1b[2J,en\n물,water\n"))[1]


def test_a_language_that_is_given_twice_is_refused(pairs):
    assert "given twice" in pairs("moses", "--data.source_lang=de", status=2)[1]


def test_escape_codes_do_not_reach_the_terminal(pairs, tmp_path, monkeypatch, capsys):
    path = save(tmp_path / "a.csv", "ko,en\x1b[2J,en\x1b]0;title\x07\n물 주세요.,Water\x9b2J.,Some water.\n")
    _, message = pairs(path, status=2)
    assert "en\\u001b[2J" in message
    assert all(line.isprintable() for line in message.split("\n"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["pairs", str(path), "--data.columns=[1, 2]", *LANGUAGES]) == 0
    assert capsys.readouterr().out == '{"ko": "물 주세요.", "en": "Water\\u009b2J."}\n'
