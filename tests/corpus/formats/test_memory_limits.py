"""Small files that stand for gigabytes."""

import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graftmt.corpus import packing
from tests.support.reading import PAIRS, read, refusal, save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")

# A fresh parent, since a child's peak starts from the size of the process that forked it.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "graftmt", "pairs", sys.argv[1], "--source-lang=ko", "--target-lang=en"],
               stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def write_parquet(folder, **columns):
    pq.write_table(pa.table(columns), folder / "a.parquet", compression="zstd", store_schema=False)
    return folder / "a.parquet"


def repeated_text(folder):
    return write_parquet(folder, ko=repeated("물" * 300_000, 1000), en=repeated("a" * 900_000, 1000))


def repeated_text_in_a_list(folder):
    return write_parquet(
        folder, ko=["물"], en=["water"], more=pa.ListArray.from_arrays([0, 2000], repeated("a" * 900_000, 2000))
    )


def long_list(folder):
    zeros = pa.ListArray.from_arrays([0, 9_000_000], np.zeros(9_000_000, np.int8))
    return write_parquet(folder, ko=["물"], en=["water"], more=zeros)


def far_off_cell(folder, cell="CU1000000"):
    book = openpyxl.Workbook()
    for pair in PAIRS:
        book.active.append(pair)
    book.active[cell] = "word"
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def farthest_cell(folder):
    return far_off_cell(folder, "XFD1048576")


def write_ods(folder, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<table:table table:name="A">{rows}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(folder / "a.ods", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    return folder / "a.ods"


def ods_row(cells, repeats=1):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(map(cell, cells))}</table:table-row>'


def repeated_row(folder):
    return write_ods(folder, ods_row(["물" * 10_000, "a" * 30_000], 30_000))


@pytest.mark.parametrize(
    "write", [repeated_text, repeated_text_in_a_list, long_list, far_off_cell, farthest_cell, repeated_row]
)
def test_a_small_file_is_refused_before_it_takes_gigabytes(tmp_path, write):
    path = write(tmp_path)
    assert path.stat().st_size < 20_000
    process = subprocess.run([sys.executable, "-c", MEASURED, path], capture_output=True, text=True)
    assert "which is the limit" in process.stderr
    assert int(process.stdout) < 600


def test_files_within_the_limit_are_read(tmp_path):
    assert read(write_ods(tmp_path, "".join(map(ods_row, PAIRS)))) == PAIRS
    assert read(far_off_cell(tmp_path, "B1048576")) == [*PAIRS, ("", "word")]
    assert len(read(write_parquet(tmp_path, ko=repeated("물", 5000), en=repeated("water", 5000)))) == 5000


def test_parquet_values_that_each_repeat_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 2**20)
    table = pa.table({"ko": ["물"] * 100, "en": ["water"] * 100, "more": ["a" * 100_000] * 100})
    pq.write_table(
        table, tmp_path / "a.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY", compression="zstd"
    )
    assert "which is the limit" in refusal(tmp_path / "a.parquet")


def test_pairs_that_share_one_text_count_it_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 2**20)
    sides = "".join(
        f'<tuv lang="ko"><seg>{"물" * 50}{n}</seg></tuv><tuv lang="en"><seg>{"a" * 50}{n}</seg></tuv>'
        for n in range(300)
    )
    assert "which is the limit" in refusal(save(tmp_path / "a.tmx", f"<tmx><tu>{sides}</tu></tmx>"))
