import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest

from graftmt.corpus.memory import with_tables_saved
from graftmt.corpus.reader import read_pairs, validation_corpora, weighted_corpora
from graftmt.errors import UserError
from tests.support.reading import FOUR, GERMAN, PAIRS, data_config, read, refusal, save_pairs

RECORDS = [{"ko": ko, "en": en} for ko, en in FOUR]


def frame():
    return pd.DataFrame(FOUR, columns=["Korean", "English"])


TABLES = {
    "tuples": lambda: FOUR,
    "lists": lambda: [list(pair) for pair in FOUR],
    "a tuple of tuples": lambda: tuple(FOUR),
    "target first": lambda: [pair[::-1] for pair in FOUR],
    "zip": lambda: zip(*zip(*FOUR, strict=True), strict=True),
    "items": lambda: dict(FOUR).items(),
    "array": lambda: np.array(FOUR),
    "under a header": lambda: [("en", "ko"), *(pair[::-1] for pair in FOUR)],
    "triples": lambda: [(number, *pair) for number, pair in enumerate(FOUR)],
    "named tuples": lambda: [namedtuple("Row", "en ko")(en, ko) for ko, en in FOUR],
    "records": lambda: RECORDS,
    "records with a corpus's keys": lambda: [record | {"dataset": "chat", "path": "a.txt"} for record in RECORDS],
    "records by side": lambda: [{"source": ko, "target": en} for ko, en in FOUR],
    "frame": frame,
    "numbered columns": lambda: pd.DataFrame(FOUR),
    "an index of numbers": lambda: frame().set_axis([9, 3, 3, 7]),
    "a side as the index": lambda: frame().set_index("Korean"),
    "other columns": lambda: frame().assign(day=pd.Timestamp("2024-01-01"), vector=[np.ones(2)] * 4, gap=pd.NaT),
    "series": lambda: pd.Series(RECORDS),
    "data set": lambda: datasets.Dataset.from_list(RECORDS).with_format("numpy"),
    "translation column": lambda: datasets.Dataset.from_dict({"translation": RECORDS}),
    "selected rows": lambda: datasets.Dataset.from_list([{"ko": "아니", "en": "No"}, *RECORDS[::-1]]).select(
        [4, 3, 2, 1]
    ),
    "under the key dataset": lambda: {"dataset": datasets.Dataset.from_list(RECORDS)},
    "two tables": lambda: [FOUR[:2], frame()[2:]],
}


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_gives_its_pairs(name):
    assert read(with_tables_saved(TABLES[name]())) == FOUR


@pytest.mark.parametrize("pairs", [GERMAN, GERMAN[:1], [("Haus", "house"), ("", "tree"), ("# eins", "# one")]])
def test_two_items_are_the_source_and_the_target_even_in_one_script(pairs):
    assert read(with_tables_saved(pairs), "de-en") == read(with_tables_saved(pd.DataFrame(pairs)), "de-en") == pairs


def test_missing_cells_are_empty_and_other_values_are_text():
    table = pd.DataFrame({"ko": ["하나", "둘", "셋", "넷", 5, "널"], "en": [None, np.nan, pd.NA, 4, "five", "null"]})
    assert read(with_tables_saved(table)) == list(
        zip(["하나", "둘", "셋", "넷", "5", "널"], ["", "", "", "4", "five", "null"], strict=True)
    )


def test_tables_stand_wherever_a_corpus_does(tmp_path):
    more = save_pairs(tmp_path / "more.tsv")
    section = {"train": [{"path": frame(), "weight": 2}, FOUR, more], "validation": {"news": PAIRS, "chat": frame()}}
    data = data_config(**with_tables_saved(section | {"cache_dir": tmp_path / "cache"}))
    assert [pair[:2] for pair in read_pairs(data.train, data)] == FOUR + FOUR + PAIRS
    assert [weight for _, weight in weighted_corpora(data)] == [2, 1]
    assert {name: read(corpus) for name, corpus in validation_corpora(data).items()} == {"news": PAIRS, "chat": FOUR}
    assert Path(data.train[1]).is_relative_to(tmp_path / "cache")


def test_a_data_set_with_splits_is_a_folder_with_splits():
    splits = {"train": RECORDS[:3], "validation": RECORDS[3:]}
    folder = with_tables_saved(datasets.DatasetDict({key: datasets.Dataset.from_list(splits[key]) for key in splits}))
    assert read(folder) == FOUR[:3]
    data = data_config(train=folder)
    assert [pair[:2] for pair in read_pairs(validation_corpora(data)["validation"], data, "validation")] == FOUR[3:]


def test_the_path_depends_on_the_content_alone():
    assert with_tables_saved(frame()) == with_tables_saved(frame()) != with_tables_saved(frame()[1:])


def test_settings_without_tables_stay_as_they_are():
    section = {
        "train": ["a.csv", {"source": "no/such.ko", "target": "such.en"}, {"path": ["b", "c"], "wieght": 2}],
        "validation": [{"dataset": "wmt/wmt17", "columns": ["de", "en"]}],
        "test": [],
        "columns": [1, 2],
        "clean": {"duplicates": False},
    }
    assert with_tables_saved(section) == section


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame()[:0], "The DataFrame holds no pairs"),
        (iter([]), "The iterator holds no pairs"),
        ([*FOUR, ("하나", "one", "eins")], "The list: row 5 has 3 items"),
        ([*FOUR, None], "The list: row 5, None, is not a pair"),
        (frame()["Korean"], "The Series: row 1, '창문을"),
    ],
)
def test_what_is_no_table_of_pairs_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        with_tables_saved(table)


@pytest.mark.parametrize("names", [["ko", "en", "en"], None])
def test_an_ambiguous_table_is_named_as_one_from_python(names):
    rows = [(ko, en, other) for (ko, en), (_, other) in zip(FOUR, FOUR[::-1], strict=True)]
    message = refusal(with_tables_saved(pd.DataFrame(rows, columns=names)))
    assert message.startswith("The table given in Python") and "columns 2 and 3 could each be the target" in message


def test_a_list_needs_no_heavy_library():
    code = "import sys; from graftmt.corpus.memory import with_tables_saved as save; save([('a', 'b')]);"
    code += "sys.exit(bool({'pandas', 'datasets'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
