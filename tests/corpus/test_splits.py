import random

import pytest

from graftmt.config import DataConfig
from graftmt.corpus.selection import Selection
from graftmt.corpus.splits import TextPairs, automatic_validation_size, load_saved_split, save_split
from graftmt.errors import UserError
from tests.support.corpora import data_config, numbered, save
from tests.support.toy import write_csv


def split(folder, rows, **settings):
    """The rows that are trained on, and those that are held out."""
    selection = Selection(data_config(folder, rows, **settings), folder / "read.arrow")
    return [rows[row] for part in selection.rounds() for row in part], [rows[r] for r in selection.rows("validation")]


def shares_nothing(train, validation, columns=(0, 1)):
    return all({row[column] for row in train}.isdisjoint(row[column] for row in validation) for column in columns)


@pytest.mark.parametrize("seed", range(12))
def test_no_sentence_is_on_both_sides_however_much_they_repeat(tmp_path, seed):
    rng, sentences = random.Random(seed), numbered(20 + 40 * seed)
    rows = [(rng.choice(sentences)[0], rng.choice(sentences)[1]) for _ in range(300)]
    settings = {"split_seed": seed, "validation_pairs": 15, "clean": {"overlap": False, "duplicates": False}}
    train, validation = split(tmp_path, rows, **settings)
    assert train and 15 <= len(validation) < 30
    assert shares_nothing(train, validation)


def test_the_split_costs_no_pairs_while_it_can_be_avoided(tmp_path):
    rows = numbered(50) + [(f"대답 {number}번.", "Yes, it is so.") for number in range(150)]
    train, validation = split(tmp_path, rows)
    assert (len(train), len(validation)) == (190, 10)


def test_the_split_follows_its_seed_and_not_the_order_of_rows(tmp_path):
    rows = numbered(400)
    first = set(split(tmp_path, rows)[1])
    assert set(split(tmp_path, rows[::-1])[1]) == first
    assert set(split(tmp_path, rows, split_seed=1)[1]) != first


@pytest.mark.parametrize(("pairs", "size"), [(2, 1), (100, 5), (3000, 150), (1_000_000, 2000)])
def test_the_automatic_size_follows_the_corpus(pairs, size):
    assert automatic_validation_size(pairs) == size


@pytest.mark.parametrize("speakers", [2, 40])
def test_split_by_keeps_each_speaker_on_one_side(tmp_path, speakers):
    rows = [(*pair, f"s{index % speakers}") for index, pair in enumerate(numbered(200))]
    rows += [(f"네, {speaker}번.", "Yes, it is.", f"s{speaker}") for speaker in range(speakers)]
    train, validation = split(tmp_path, rows, header=("ko", "en", "speaker"), split_by="speaker")
    assert len(train) >= 100 and len(validation) >= 10
    assert shares_nothing(train, validation, columns=(0, 1, 2))


def test_samples_are_seeded_nested_and_leave_the_split_alone(tmp_path):
    rows = numbered(400)
    (small, held_out), (large, same_held_out) = (split(tmp_path, rows, max_train_pairs=size) for size in (20, 100))
    assert (len(small), len(large)) == (20, 100)
    assert set(small) < set(large) and held_out == same_held_out
    assert max(map(rows.index, small)) > 200
    assert len(split(tmp_path, rows, max_train_pairs=1000)[0]) == 380


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (numbered(1), {}, "set data.validation"),
        (numbered(10), {"validation_pairs": 10}, "data.validation_pairs is 10"),
        (numbered(10), {"split_by": "file"}, "same file"),
        (numbered(10), {"split_by": "file", "validation_pairs": 0}, "Remove data.split_by"),
    ],
)
def test_an_impossible_split_is_refused(tmp_path, rows, settings, message):
    with pytest.raises(UserError, match=message):
        split(tmp_path, rows, **settings)


def test_a_split_size_is_refused_beside_a_validation_file(tmp_path):
    with pytest.raises(UserError, match=r"Remove data\.validation_pairs"):
        split(tmp_path, numbered(10), validation=save(tmp_path / "dev.csv", numbered(2, 50)), validation_pairs=3)


def test_a_saved_split_reads_back_unchanged(tmp_path):
    pairs = TextPairs(["가", ""], [" two  spaces\u2028and\r\nlines ", "007"])
    save_split(tmp_path, "validation", pairs)
    assert load_saved_split(tmp_path, "validation") == pairs
    with pytest.raises(UserError, match=r"no test set \(it has: validation\)"):
        load_saved_split(tmp_path, "test")
    file = tmp_path / "data/validation.jsonl"
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(UserError, match=r"validation\.jsonl is damaged"):
        load_saved_split(tmp_path, "validation")


def test_the_split_comes_from_the_heaviest_corpus(tmp_path):
    rows = numbered(400)
    general, domain = write_csv(tmp_path / "general.csv", rows[:300]), write_csv(tmp_path / "domain.csv", rows[300:])
    data = DataConfig(source_lang="ko", target_lang="en", train=[str(general), {"path": str(domain), "weight": 3}])
    held_out = Selection(data, tmp_path / "read.arrow").rows("validation")
    assert len(held_out) == 5 and min(held_out) >= 300
