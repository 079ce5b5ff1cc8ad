"""Small corpora for the tests of cleaning, splitting and preparing."""

import csv

from graftmt.config import DataConfig


def numbered(count, start=0):
    """Sound pairs that share no sentence."""
    return [
        (f"고양이 {number} 마리를 보았다.", f"I saw {number} cats today.") for number in range(start, start + count)
    ]


def save(path, rows, header=("ko", "en")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def data_config(folder, rows, header=("ko", "en"), **settings):
    """Settings that train on `rows`, in the languages that `header` starts with."""
    defaults = {"source_lang": header[0], "target_lang": header[1], "cache_dir": str(folder / "cache")}
    return DataConfig(train=save(folder / "pairs.csv", rows, header), **defaults | settings)
