import io
import tarfile
import zipfile

import pytest

from graftmt.corpus.segments import read_segments
from graftmt.corpus.text import read_sentences
from graftmt.errors import UserError
from tests.support.reading import CASES, read, refusal, save


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "text")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", "1\r\n00:00:01,000 --> 00:00:02,500\r\n물, water\r\n".encode("utf-16"), "SubRip"),
        ("a.vtt", b"WEBVTT\n\n00:01.000 --> 00:02.000\nYes, sir.\n", "WebVTT"),
        ("a.ass", b"[Script Info]\nTitle: A talk\n", "SubStation"),
        ("a.smi", b"<SAMI>\n<BODY>\n", "SAMI"),
        ("a.htm", b"<!DOCTYPE html>\n<html><body>Yes, sir.</body></html>", "HTML"),
        ("a.tbx", b'<?xml version="1.0"?>\n<!-- terms -->\n<martif type="TBX"/>', "TBX"),
        ("a.ts", b'<?xml version="1.0"?>\n<!DOCTYPE TS>\n<TS/>', "Qt"),
        ("a.resx", b'<?xml version="1.0"?>\n<root/>', "XML with the root <root>"),
        ("a.tags", b'<doc docid="1">\n<url>http://example.org</url>\n', "IWSLT"),
        ("a.strings", b'/* A button */\n"ok" = "Yes, sir.";\n', "Apple"),
        ("a.pdf", b"%PDF-1.7\n", "PDF"),
        ("a.docx", zipped(), "Word"),
        ("a.hwp", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Hangul"),
        ("a.csv", zipped(), "zip archive"),
        ("a.tar", tarfile.TarInfo("a.txt").tobuf(), "tar archive"),
        ("a.sdltm", b"SQLite format 3\0", "Trados"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_reader_names_a_format_that_it_does_not_read(tmp_path, name, content, kind):
    (path := tmp_path / name).write_bytes(content)
    assert kind in refusal(path)
    assert kind in refusal({"source": str(path), "target": str(path)})
    with pytest.raises(UserError, match=kind):
        read_segments([str(path)])
    with pytest.raises(UserError, match=kind):
        list(read_sentences(path))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("app.ko.po", "PO"),
        ("tmx-break.tmx", "TMX"),
        ("dialogues.json", "JSON"),
        ("mt-header.xlsx", "workbook"),
        ("quoted-cell.tsv", "TSV"),
    ],
)
def test_a_file_of_pairs_is_not_scored_as_lines(name, kind):
    with pytest.raises(UserError, match=kind):
        read_segments([str(CASES / name)])


@pytest.mark.parametrize("first", ["<b>Save</b> it.", "<url> is a link.", "{name} left.", "1", "# Not a comment"])
@pytest.mark.parametrize("suffix", ["ts", "doc"])
def test_plain_text_is_not_taken_for_a_format(tmp_path, first, suffix):
    path = str(save(tmp_path / f"a.{suffix}", f"{first}\nAt 10:00:00 sharp.\n"))
    assert read({"source": path, "target": path}, "en-en")[0] == (first, first)
