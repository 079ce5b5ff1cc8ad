import json
import os
import pty
import shlex
import subprocess
import sys
import unicodedata

import pytest

from graftmt import Translator
from graftmt.cli.main import main
from tests.support.toy import toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(20, seed=1), strict=True))


@pytest.fixture(scope="module")
def checkpoint(toy_checkpoint):
    """Converted already, so that each command starts quickly."""
    Translator.load(toy_checkpoint, device="cpu")
    return str(toy_checkpoint)


@pytest.fixture
def input_file(tmp_path):
    (tmp_path / "input.ko").write_text("\n".join(SOURCES), "utf-8")
    return str(tmp_path / "input.ko")


def test_a_pipe_is_translated_line_for_line_without_importing_torch(graftmt, checkpoint):
    text = f"\n{unicodedata.normalize('NFD', SOURCES[0])}\r\n  \n{SOURCES[1].replace(' ', chr(0x2028))}\n\n{SOURCES[2]}"
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = graftmt("translate", checkpoint, "--device=cpu", stdin=text, env=environment)
    assert process.stdout == f"\n{TARGETS[0]}\n  \n{TARGETS[1]}\n\n{TARGETS[2]}\n"
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "ctranslate2" in imported
    assert not imported & {"torch", "transformers"}


@pytest.mark.parametrize("connect", [os.pipe, lambda: pty.openpty()[::-1]], ids=["pipe", "terminal"])
def test_each_line_is_answered_before_the_next_is_typed(checkpoint, connect):
    reading, writing = connect()
    command = [sys.executable, "-m", "graftmt", "translate", checkpoint, "--device=cpu"]
    with subprocess.Popen(command, stdin=reading, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for source, target in zip(SOURCES[:3], TARGETS, strict=False):
            os.write(writing, f"{source}\n".encode())
            assert process.stdout.readline() == f"{target}\n"
        if os.isatty(writing):
            os.write(writing, b"\x04")
            process.wait()
        os.close(writing)
    os.close(reading)
    assert process.returncode == 0


def test_a_windows_file_to_a_file_that_is_not_overwritten_unasked(checkpoint, tmp_path, capsys):
    source, output = tmp_path / "input.ko", tmp_path / "new" / "output.en"
    source.write_bytes("\r\n".join(SOURCES).encode("cp949"))
    command = ["translate", checkpoint, "--input", str(source), "--output", str(output)]
    assert main(command) == 0
    assert output.read_text("utf-8").splitlines() == TARGETS
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0
    assert main([*command[:-1], str(source), "--overwrite"]) == 2
    assert list(output.parent.iterdir()) == [output]


def test_a_failed_job_leaves_an_earlier_output_as_it_was(checkpoint, tmp_path):
    source, output = tmp_path / "input.ko", tmp_path / "output.en"
    source.write_bytes(b"\xff\n")
    output.write_text("earlier")
    options = ["--input", str(source), "--output", str(output), "--overwrite", "--data.encoding=utf-8"]
    assert main(["translate", checkpoint, *options]) == 2
    assert output.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [source, output]


@pytest.mark.parametrize("option", ["--n-best=3", "--generate.num_return_sequences=3"])
def test_n_best_lists_are_json_lines(checkpoint, input_file, capsys, option):
    assert main(["translate", checkpoint, "--input", input_file, option]) == 0
    lists = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [best[0]["text"] for best in lists] == TARGETS
    assert all(0 > first["score"] > second["score"] >= third["score"] for first, second, third in lists)


@pytest.mark.parametrize(
    ("setting", "report"),
    [
        ("--data={'max_source_tokens': 5}", "a sentence was too long for the model"),
        ("--data={'max_source_tokens': 5, 'overlong': 'truncate'}", "the text was too long for the model"),
        ("--generate.max_new_tokens=4", "the translation stopped at the cap"),
    ],
)
def test_long_lines_are_reported_by_number(checkpoint, tmp_path, capsys, setting, report):
    (tmp_path / "input").write_text("개 새\n\n개 새 물 집 책\n", "utf-8")
    assert main(["translate", checkpoint, "--input", str(tmp_path / "input"), setting]) == 0
    output, log = capsys.readouterr()
    assert len(output.splitlines()) == 3
    assert f"Check line 3: {report}" in log


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--input=missing.ko"], "no file missing.ko"),
        (["--generate.beams=2"], "Did you mean generate.num_beams"),
        (["--engine=ctranslate2", "--generate.repetition_penalty=2"], "cannot honour generate.repetition_penalty"),
        (["--raw", "--glossary=terms.csv"], "takes no --glossary"),
        (["--glossary=missing.csv"], "missing.csv"),
        (["--n-best=2", "--json"], "Leave out --json"),
        (["--n-best=5"], "Raise generate.num_beams"),
    ],
)
def test_mistakes_are_named(checkpoint, input_file, capsys, options, message):
    assert main(["translate", checkpoint, "--input", input_file, *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("shell", ["{} < input.ko", "{} --input /dev/stdin < input.ko", "cat input.ko | {}"])
def test_the_input_is_never_replaced_however_it_arrives(checkpoint, input_file, tmp_path, shell):
    command = shlex.join([sys.executable, "-m", "graftmt", "translate", checkpoint, "--output=input.ko", "--overwrite"])
    process = subprocess.run(shell.format(command), shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, "input.ko is also an input" in process.stderr) == (2, True)
    assert (tmp_path / "input.ko").read_text("utf-8").splitlines() == SOURCES


def test_a_pipe_may_replace_an_earlier_output_through_a_link(graftmt, checkpoint, tmp_path):
    (tmp_path / "output.en").write_text("earlier")
    (tmp_path / "link.en").symlink_to("output.en")
    graftmt("translate", checkpoint, "--output", tmp_path / "link.en", "--overwrite", stdin=SOURCES[0])
    assert (tmp_path / "output.en").read_text() == f"{TARGETS[0]}\n"
