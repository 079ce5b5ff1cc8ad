import bz2
import gzip
import lzma
import os
import random
import unicodedata

import pytest
from xopen import xopen

from graftmt.corpus import packing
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
@pytest.mark.parametrize("encoding", ["cp949", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_encoding_is_detected_in_short_and_long_files(tmp_path, encoding, count):
    lines = (KOREAN * count)[:count]
    assert list(read_lines(save(tmp_path / "a.txt", "\r\n".join(lines), encoding))) == lines


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        *((name, "明日は雨が降ると思います。傘を持って行きましょう。") for name in ("cp932", "euc_jp", "iso2022_jp")),
        ("gbk", "我想明天会下雨，我们带着雨伞去学校吧。"),
        ("big5", "我想明天會下雨，我們帶著雨傘去學校吧。"),
        ("utf-16-le", "Nothing but ASCII."),
    ],
)
def test_other_multi_byte_encodings_are_detected(tmp_path, encoding, line):
    assert list(read_lines(save(tmp_path / "a.txt", f"{line}\n" * 3, encoding))) == [line] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
def test_first_non_ascii_text_may_come_late(tmp_path, encoding):
    lines = ["Plain ASCII says nothing."] * 30_000 + KOREAN
    assert list(read_lines(save(tmp_path / "a.txt", "\n".join(lines), encoding))) == lines


def test_damaged_byte_is_reported_by_line(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("물 좀 주세요.\n".encode() * 500 + b"\xff\n")
    with pytest.raises(UserError, match=r"a\.txt, line 501: .*data\.encoding"):
        list(read_lines(path))


@pytest.mark.parametrize("lines", [KOREAN * 5, GERMAN, ["Plain ASCII says nothing."] * 9], ids=["ko", "de", "en"])
def test_one_damaged_byte_never_changes_the_encoding(tmp_path, lines):
    rng, path = random.Random(0), tmp_path / "a.txt"
    for _ in range(60):
        content = bytearray("\n".join(lines).encode())
        content[place := rng.randrange(min(len(content), 500))] = rng.choice([0xFF, 0xC0, 0xF8])
        path.write_bytes(content)
        line = content[:place].count(b"\n") + 1
        with pytest.raises(UserError, match=f"line {line}: this is not utf-8"):
            list(read_lines(path))


def test_a_damaged_korean_code_page_is_refused(tmp_path):
    rng, path = random.Random(0), tmp_path / "a.txt"
    for _ in range(20):
        content = bytearray("\n".join(KOREAN * 5).encode("cp949"))
        content[rng.randrange(500)] = 0xFF
        path.write_bytes(content)
        with pytest.raises(UserError, match="this is not"):
            list(read_lines(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_given_code_page_leaves_unicode_files_alone(tmp_path, encoding):
    assert list(read_lines(save(tmp_path / "a.txt", "\n".join(GERMAN), encoding), "cp1252")) == GERMAN


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compression_goes_by_content_and_a_cut_file_is_refused(tmp_path, suffix):
    with xopen(packed := tmp_path / f"a.{suffix}", "wt", threads=0) as file:
        file.write("\n".join(KOREAN))
    renamed = packed.rename(tmp_path / "a.txt")
    assert list(read_lines(renamed)) == list(read_lines(save(packed, "\n".join(KOREAN)))) == KOREAN
    packed.write_bytes(renamed.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged compressed file"):
        list(read_lines(packed))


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
        *((codec.compress(b"\n" * 2**21), "unpacks to over") for codec in (gzip, bz2, lzma)),
        (b"ok\n" + b"a" * (MAX_FIELD_CHARS + 1) + b"\n", "line 2: over the limit"),
        (bytes(5000), "line 1: this is not"),
    ],
    ids=["gzip size", "bz2 size", "xz size", "line length", "binary"],
)
def test_refusals(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 2**20)
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "a"))
