import json

from graftmt.cli.main import main
from tests.support.reading import INPUTS, save_sides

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
