import gzip
import json
import sys
import unicodedata
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from graftmt.cli.main import main
from graftmt.scoring.metrics import score_corpus
from tests.support.outputs import KOREAN_OUTPUTS, KOREAN_REFERENCES, noisy_copies, sentences, write_lines


@pytest.fixture
def score(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "ref.ko", KOREAN_REFERENCES)
    write_lines(tmp_path / "out.ko", KOREAN_OUTPUTS)

    def run(*arguments, status=0):
        assert main(["score", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


KOREAN = ("out.ko", "--ref", "ref.ko", "--target-lang", "ko")


@pytest.mark.parametrize(
    ("references", "bleu", "chrf"),
    [("A", 33.2853977110808, 58.427911323866624), ("AB", 50.1526734123992, 66.35259714064726)],
)
def test_wmt22s_published_figures(score, shared, references, bleu, chrf):
    folder = shared / "data" / "wmt22-de-en"
    flags = [f"--ref={folder}/ref-{letter}.en" for letter in references]
    [system] = score(folder / "Online-A.en", *flags, "--target-lang=en", "--metrics=bleu", "--json")
    assert (system["bleu"], system["chrf"]) == pytest.approx((bleu, chrf), abs=1e-6)
    assert system["bleu_signature"].startswith(f"nrefs:{len(references)}|")


def test_json_holds_unrounded_scores_and_signatures(score):
    [system] = score(*KOREAN, "--json", "--metrics=ter")
    assert system.items() >= score_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko", ["bleu", "chrf", "ter"]).items()
    assert (system["system"], system["sentences"]) == ("out.ko", 5)
    assert "ko-mecab" in system["bleu_signature"]


def test_the_table_shows_whole_names_and_marks_a_significant_difference(score, tmp_path):
    references, name = sentences(50), f"[bold]{'long-' * 20}name.en"
    write_lines(tmp_path / "ref.en", references)
    write_lines(tmp_path / "base.en", noisy_copies(references, 0.5))
    write_lines(tmp_path / name, references)
    table = score("base.en", name, "--ref", "ref.en", "--data.target_lang=en")
    assert name in table
    assert "100.00 ± 0.00" in table
    assert "p = 0.001 *" in table
    assert "BLEU nrefs:1|case:mixed|eff:no|tok:13a" in table


@pytest.mark.parametrize(
    ("lines", "encoding", "line_end"),
    [
        (KOREAN_REFERENCES, "cp949", "\r\n"),
        (KOREAN_REFERENCES, "utf-8-sig", "\r\n"),
        (KOREAN_REFERENCES, "utf-16", "\n"),
        ([*KOREAN_REFERENCES, "", " "], "utf-8", "\n"),
        ([unicodedata.normalize("NFD", line) for line in KOREAN_REFERENCES], "utf-8", "\n"),
        ([line.replace(" ", "\u2028", 1) for line in KOREAN_REFERENCES], "utf-8", "\n"),
    ],
    ids=["cp949", "bom", "utf-16", "blank-tail", "nfd", "line-separator"],
)
def test_files_as_people_save_them_score_the_same(score, tmp_path, lines, encoding, line_end):
    expected = score(*KOREAN, "--json", "--resamples=100")
    write_lines(tmp_path / "ref.ko", lines, encoding, line_end)
    assert score(*KOREAN, "--json", "--resamples=100")[0]["chrf_ci"] == expected[0]["chrf_ci"]
    assert score(*KOREAN, "--json", "--resamples=0")[0]["chrf"] == expected[0]["chrf"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("short.ko", *KOREAN[1:]), "short.ko has 2 lines, but ref.ko has 5"),
        (("empty.ko", *KOREAN[1:]), "empty.ko has 0 lines, but ref.ko has 5"),
        (("empty.ko", "--ref", "empty.ko", "--target-lang=ko"), "no text to score in empty.ko"),
        (("absent.ko", *KOREAN[1:]), "absent.ko"),
        (KOREAN[:3], "--target-lang"),
        ((*KOREAN, "--data.target_lang=en"), "once"),
        ((*KOREAN, "--metrics", "meteor"), "Unknown metric meteor"),
        (("long.ko", *KOREAN[1:], "--metrics", "ter"), "Line 5 of long.ko has 600 words"),
        ((*KOREAN, "--source", "ref.ko"), "--report"),
        ((*KOREAN, "--report", "short.ko"), "--overwrite"),
        ((*KOREAN, "--generate.num_beams=2"), "no setting generate.num_beams"),
    ],
)
def test_mistakes_are_named(score, tmp_path, arguments, message):
    write_lines(tmp_path / "short.ko", KOREAN_OUTPUTS[:2])
    write_lines(tmp_path / "empty.ko", [])
    write_lines(tmp_path / "long.ko", [*KOREAN_OUTPUTS[:4], "가 " * 600])
    assert message in score(*arguments, status=2)


def test_it_reads_a_pipe_and_writes_a_report_without_the_heavy_libraries(graftmt, tmp_path):
    (tmp_path / "ref.gz").write_bytes(gzip.compress("\n".join(KOREAN_REFERENCES).encode()))
    process = graftmt(
        *("score", "-", "--ref", "ref.gz", "--target-lang", "ko", "--json", "--report", "new/page.html"),
        stdin="\n".join(KOREAN_OUTPUTS) + "\n",
        cwd=tmp_path,
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert json.loads(process.stdout)[0]["bleu"] == score_corpus(KOREAN_OUTPUTS, [KOREAN_REFERENCES], "ko")["bleu"]
    assert KOREAN_REFERENCES[0] in (tmp_path / "new/page.html").read_text(encoding="utf-8")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "sacrebleu" in imported
    assert not imported & {"torch", "transformers", "evaluate", "datasets"}


def test_no_script_shadows_a_dependency():
    """Python puts a script's own folder first on the import path."""
    root = Path(__file__).parents[2]
    scripts = [*root.glob("*.py"), *root.glob("scripts/**/*.py")]
    taken = packages_distributions().keys() | sys.stdlib_module_names
    assert "evaluate" in taken
    assert scripts
    assert [script for script in scripts if script.stem in taken] == []


@pytest.mark.parametrize(
    ("report", "message"),
    [("ref.ko", "also an input"), ("link.html", "also an input"), ("mine.html", "only what this command wrote")],
)
def test_a_report_replaces_no_input_and_no_users_file(score, tmp_path, report, message):
    (tmp_path / "link.html").symlink_to("out.ko")
    (tmp_path / "mine.html").write_text("<title>Evaluation on Monday</title>")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert message in score(*KOREAN, "--report", report, "--overwrite", status=2)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_ter_is_given_only_when_it_is_asked_for(score):
    assert "ter" not in score(*KOREAN, "--json")[0]
    assert "ter" in score(*KOREAN, "--json", "--metrics", "ter")[0]
