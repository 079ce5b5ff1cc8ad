"""Random pairs, written in each format by the usual library, are read back."""

import csv
import gzip
import io
import json
import random
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lxml import etree

from tests.support.reading import read, save, save_sides

KOREAN = ["물", "똠얌꿍", "회의는", "주세요.", "괜찮아?", "사과,", "공공칠"]
ENGLISH = ["water", "The", "meeting", "I'm", "fine.", "apples,", "NA", "null"]
AWKWARD = ['"', '""', '"a"', ",", ";", "|", "\\", "<b>", "&amp;", "#", "007", "1.50", "{", "  ", "'"]


def random_pairs(rng, breaks):
    def sentence(words):
        parts = [rng.choice(words), *rng.choices(words * 3 + AWKWARD + breaks, k=rng.randrange(8))]
        rng.shuffle(parts)
        return " ".join(parts)

    return [(sentence(KOREAN), sentence(ENGLISH)) for _ in range(rng.choice([3, 30, 300]))]


def as_rows(rng, pairs):
    """With or without ids and a header, and with the sides in either order."""
    header = rng.choice([("ko", "en"), ("KOREAN", "English"), ("원문", "번역문"), None])
    order, with_ids = rng.choice([1, -1]), rng.random() < 0.5
    rows = [[str(number)] * with_ids + list(pair[::order]) for number, pair in enumerate(pairs)]
    return [["id"] * with_ids + list(header[::order]), *rows] if header else rows


def write_quoted(rng, pairs, folder, separator):
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerows(as_rows(rng, pairs))
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp949"])
    form = "NFC" if encoding == "cp949" else rng.choice(["NFC", "NFD"])
    save(folder / "a.csv", unicodedata.normalize(form, text.getvalue()), encoding)


def write_raw_tsv(rng, pairs, folder):
    # One stray quote, without which a file of wholly quoted cells would be a quoted file.
    pairs.append(("5인치 화면", 'a 5" screen'))
    save(folder / "a.tsv", "".join("\t".join(row) + "\n" for row in as_rows(rng, pairs)))


def write_xlsx(rng, pairs, folder):
    workbook = openpyxl.Workbook(write_only=True)
    for part in (pairs[:2], pairs[2:]):
        sheet = workbook.create_sheet()
        for row in [("원문", "번역문"), *part]:
            sheet.append(row)
    workbook.save(folder / "a.xlsx")


def as_records(rng, pairs):
    records = [{"en": target, "ko": source} for source, target in pairs]
    return [{"id": 1, "translation": record} for record in records] if rng.random() < 0.5 else records


def write_json(rng, pairs, folder):
    document = rng.choice([as_records(rng, pairs), {"data": as_records(rng, pairs)}])
    save(folder / "a.json", json.dumps(document, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5))


def write_jsonl(rng, pairs, folder):
    save(folder / "a.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in as_records(rng, pairs)))


def write_parquet(rng, pairs, folder):
    pq.write_table(pa.Table.from_pylist(as_records(rng, pairs)), folder / "a.parquet", row_group_size=100)


def write_tmx(rng, pairs, folder):
    root = etree.Element("tmx")
    body = etree.SubElement(root, "body")
    for pair in pairs:
        unit = etree.SubElement(body, "tu")
        for lang, text in rng.sample(list(zip(("ko-KR", "EN-US"), pair, strict=True)), 2):
            variant = etree.SubElement(unit, "tuv", {"{http://www.w3.org/XML/1998/namespace}lang": lang})
            etree.SubElement(variant, "seg").text = text
    etree.ElementTree(root).write(folder / "a.tmx", encoding=rng.choice(["utf-8", "utf-16"]), xml_declaration=True)


def write_aligned(rng, pairs, folder):
    save_sides(folder / "a.ko", folder / "a.en", pairs)


FORMATS = {
    "csv": (lambda *given: write_quoted(*given, ","), ["\n", "\t"]),
    "semicolons": (lambda *given: write_quoted(*given, ";"), ["\n", "\t"]),
    "quoted tsv": (lambda *given: write_quoted(*given, "\t"), ["\n", "\t"]),
    "raw tsv": (write_raw_tsv, ["\u2028"]),
    "xlsx": (write_xlsx, ["\n", "\t"]),
    "json": (write_json, ["\n", "\r", "\u2028"]),
    "jsonl": (write_jsonl, ["\n", "\r", "\u2028"]),
    "parquet": (write_parquet, ["\n", "\r"]),
    "tmx": (write_tmx, ["\n", "\t"]),
    "aligned": (write_aligned, ["\r", "\t", "\u2028"]),
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", FORMATS)
def test_random_pairs_are_read_back(tmp_path, name, seed):
    rng = random.Random(f"{name} {seed}")
    write, breaks = FORMATS[name]
    pairs = random_pairs(rng, breaks)
    write(rng, pairs, tmp_path)
    if seed % 3 == 0:
        for file in list(tmp_path.iterdir()):
            file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
    assert read(tmp_path / "a.*") == [tuple(" ".join(side.split()) for side in pair) for pair in pairs]
