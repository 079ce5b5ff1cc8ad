import gzip
import os
import unicodedata

import pytest

from graftmt.corpus import text
from graftmt.corpus.text import MAX_FIELD_CHARS, normalize, read_lines
from graftmt.errors import UserError
from tests.support.reading import EXPECTED, save

KOREAN = [f"{source}\t{target}" for source, target in EXPECTED]
GERMAN = ["Schöne Grüße aus München!", "Das Café ist „geschlossen“ – für 5 € nicht."]


def test_normalize_composes_and_folds_whitespace():
    assert normalize(unicodedata.normalize("NFD", " 물\u00a0 좀\r\n주세요\u2028")) == "물 좀 주세요"


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("a\rb\nc\u2028d\x85e\x0cf\n", ["a\rb", "c\u2028d\x85e\x0cf"]),
        ("a\rb\rc\n", ["a\rb\rc"]),
        ("a\r\n\r\n b \r\n", ["a", "", " b "]),
        ("a\r\r\nb\r\r\n", ["a", "b"]),
        ("a\rb\r", ["a", "b"]),
        ("a\nb", ["a", "b"]),
        ("\ufeffa\n\ufeffb\n\x1a", ["a", "b"]),
        ("a stray\0NUL\n", ["a stray NUL"]),
        ("a ~{<:Ky2;S{#,NpJ)l6HK!#~} +AGEAYgBj-\n", ["a ~{<:Ky2;S{#,NpJ)l6HK!#~} +AGEAYgBj-"]),
        ("", []),
    ],
)
def test_lines_end_only_at_line_ends(tmp_path, content, lines):
    assert list(read_lines(save(tmp_path / "a.txt", content))) == lines


@pytest.mark.parametrize("count", [1, 2, 10, 20_000])
@pytest.mark.parametrize(
    ("encoding", "sample"),
    [(name, KOREAN) for name in ("cp949", "utf-8", "utf-8-sig", "utf-16", "utf-16-le")] + [("cp1252", GERMAN)],
)
def test_encoding_is_detected_in_short_and_long_files(tmp_path, encoding, sample, count):
    lines = (sample * count)[:count]
    assert list(read_lines(save(tmp_path / "a.txt", "\r\n".join(lines), encoding))) == lines


@pytest.mark.parametrize(("encoding", "late"), [("utf-8", KOREAN), ("cp949", KOREAN), ("cp1252", GERMAN)])
def test_first_non_ascii_text_may_come_late(tmp_path, encoding, late):
    lines = ["Plain ASCII says nothing."] * 30_000 + late
    assert list(read_lines(save(tmp_path / "a.txt", "\n".join(lines), encoding))) == lines


def test_damaged_byte_is_reported_by_line(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("물 좀 주세요.\n".encode() * 500 + b"\xff\n")
    with pytest.raises(UserError, match=r"a\.txt, line 501: .*data\.encoding"):
        list(read_lines(path))


def test_given_encoding_is_used(tmp_path):
    path = save(tmp_path / "a.txt", "ok\n물\n", "cp949")
    assert list(read_lines(path, "latin-1")) == ["ok", "¹°"]
    with pytest.raises(UserError, match="line 2"):
        list(read_lines(path, "utf-8"))


def test_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress("물\n불\n".encode()))
    os.close(writing)
    assert list(read_lines(f"/dev/fd/{reading}")) == ["물", "불"]
    os.close(reading)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"line\n" * 1000)[:-9], "damaged gzip"),
        (gzip.compress(b"\n" * 2**21), "unpacks to over"),
        (b"ok\n" + b"a" * (MAX_FIELD_CHARS + 1) + b"\n", "line 2: over the limit"),
        (bytes(5000), "line 1: this is not"),
    ],
    ids=["cut", "unpacked size", "line length", "binary"],
)
def test_refusals(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(text, "MAX_UNPACKED_BYTES", 2**20)
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "a"))
