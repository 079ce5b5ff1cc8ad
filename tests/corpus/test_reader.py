import datasets
import huggingface_hub.constants
import pytest

from graftmt.config import load_config
from graftmt.corpus.reader import (
    check_corpora,
    corpus_files,
    corpus_from_files,
    held_out_test_corpus,
    read_pairs,
    text_files,
    validation_corpora,
    weighted_corpora,
)
from graftmt.errors import UserError
from tests.support.reading import (
    EXPECTED,
    INPUTS,
    PAIRS,
    data_config,
    read,
    refusal,
    save,
    save_pairs,
    save_sides,
    suggested,
)

TABLES = sorted(path.name for path in INPUTS.iterdir() if not path.name.startswith(("lone-cr", "refuse", ".")))
SPLITS = {name: [(f"Ein Satz für {name}.", f"A {name} sentence.")] for name in ("train", "validation", "test")}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def read_splits(data):
    corpora = {"train": data.train, **validation_corpora(data), "test": held_out_test_corpus(data)}
    return {use: [pair[:2] for pair in read_pairs(corpus, data, use)] for use, corpus in corpora.items() if corpus}


@pytest.mark.parametrize("name", [*TABLES, "lone-cr.*"])
def test_every_way_of_saving_gives_the_same_pairs(name):
    assert read(INPUTS / name) == EXPECTED
    assert read(INPUTS / name, "en-ko") == [pair[::-1] for pair in EXPECTED]


def test_uneven_files_are_refused_with_both_counts():
    message = refusal(INPUTS / "refuse-uneven.*")
    assert "refuse-uneven.ko has 10 lines" in message
    assert "refuse-uneven.en has 9" in message


def test_blank_lines_in_aligned_files(tmp_path):
    save(tmp_path / "a.ko", "물\n\n\n불\n\n\n")
    save(tmp_path / "a.en", "water\n\nalone\nfire")
    assert read("a.*") == [("물", "water"), ("", "alone"), ("불", "fire")]


@pytest.mark.parametrize(
    "corpus",
    [["a.en", "a.de"], "a.*", "a", {"source": "a.de", "target": "a.en"}, {"source": "*.en", "target": "*.de"}, "b_*"],
)
def test_names_tell_the_sides_of_one_script_apart(tmp_path, corpus):
    save_sides(tmp_path / "a.de", tmp_path / "a.en", SPLITS["train"])
    save_sides(tmp_path / "b_en-de.de.txt", tmp_path / "b_en-de.en.txt", SPLITS["train"])
    save(tmp_path / "a.fr", "Une phrase.\n")
    assert read(corpus, "de-en") == SPLITS["train"]


def test_lone_side_is_refused(tmp_path):
    assert "one side of line-aligned files" in refusal(save(tmp_path / "a.en", "Yes, sir.\n"))


def test_two_files_of_a_command(tmp_path):
    save_sides(tmp_path / "x.txt", tmp_path / "y.txt", SPLITS["train"])
    assert read(corpus_from_files(["x.txt", "y.txt"]), "de-en") == SPLITS["train"]
    assert read(corpus_from_files([str(save_pairs(tmp_path / name)) for name in ("a.tsv", "b.csv")])) == PAIRS * 2


def test_glob_skips_litter_and_reads_each_file_its_own_way(tmp_path):
    save(tmp_path / "a.csv", f"{PAIRS[0][1]};{PAIRS[0][0]}\n", "cp949")
    save_pairs(tmp_path / "b [1].csv", PAIRS[1:])
    for name in ("~$a.csv", "._a.csv"):
        (tmp_path / name).write_bytes(bytes(100))
    assert read("*.csv") == read(["~$a.csv", "a.csv", "b [1].csv", "a.csv"]) == read(".") == PAIRS


def test_corpus_has_its_own_settings(tmp_path):
    save(tmp_path / "a.csv", "x,y,z\n물,Not this.,water\n", "cp949")
    save_pairs(tmp_path / "b.tsv")
    corpus = [{"path": "a.csv", "columns": ["x", "z"], "encoding": "cp949"}, "b.tsv"]
    assert read(corpus, columns=["ko", "en"], encoding="utf-8") == [("물", "water"), *PAIRS]


def test_one_pass_reports_every_file(tmp_path):
    save(tmp_path / "a.csv", "ko,en\n물,water\n네,Yes, sir\n")
    save_pairs(tmp_path / "b.tsv")
    save(tmp_path / "c.jsonl", '{"ko": "물", "en": "water"}\n{\n')
    assert [line.split(":")[0] for line in refusal("*.*").splitlines()] == ["a.csv, line 3", "c.jsonl, line 2"]


def test_check_names_every_key():
    data = data_config(train=["a.csv", "b/*.csv"], validation={"news": "no/c.csv"}, test="no/d.de", monolingual="e.txt")
    with pytest.raises(UserError) as error:
        check_corpora(data)
    for part in (
        "data.train: ",
        "b/*.csv",
        "data.validation.news: No file",
        "data.test: No file",
        "data.monolingual: ",
    ):
        assert part in str(error.value)
    with pytest.raises(UserError, match=r"data\.target_lang"):
        check_corpora(data.model_copy(update={"target_lang": None}))


def test_summarisation_folder_supplies_its_splits(tmp_path):
    for name, pairs in zip(("train", "val", "test"), SPLITS.values(), strict=True):
        save_sides(tmp_path / "news" / f"{name}.source", tmp_path / "news" / f"{name}.target", pairs)
    save(tmp_path / "news" / "README.txt", "About this folder")
    assert read_splits(data_config("en-en", train="news")) == SPLITS
    assert validation_corpora(data_config("en-en", train="news", validation_pairs=1)) == {}
    assert read({"path": "news", "split": "val"}, "en-en") == SPLITS["validation"]
    assert "has no extra split" in refusal({"path": "news", "split": "extra"}, "en-en")


@pytest.mark.parametrize(
    "expected",
    [
        {"train": ["train.tsv", "training_2023.tsv"], "validation": ["dev.tsv", "val2.tsv"]},
        {"train": ["blood_test.tsv", "dev_guide.tsv", "general.tsv", "train_stations.tsv", "혈액_test.tsv"]},
        {"train": ["news_train.tsv", "wiki_train.tsv"], "validation": ["news_dev.tsv"], "test": ["news_test.tsv"]},
        {"train": ["pairs.tsv"], "test": ["pairs_test.tsv"]},
        {"train": ["general.tsv"], "validation": ["Dev set (ko-en).tsv"], "test": ["park.test.tsv"]},
        {"train": ["train-00000-of-00002.tsv", "train_extra.tsv"], "test": ["test_2016_flickr.tsv"]},
    ],
)
def test_file_names_make_a_folders_splits(tmp_path, expected):
    for names in expected.values():
        for name in names:
            save_pairs(tmp_path / "corpus" / name, [("물 좀 주세요.", f"The file {name} says so.")])
    found = read_splits(data_config(train="corpus"))
    assert {use: sorted(target[9:-9] for _, target in pairs) for use, pairs in found.items()} == expected


def test_doubtful_files_and_splits_are_named(tmp_path, graftmt):
    def warnings(*flags, status=0):
        return graftmt("pairs", "corpus", "--source-lang=ko", "--target-lang=en", *flags, status=status).stderr

    save_pairs(tmp_path / "corpus" / "blood_test.tsv")
    assert "blood_test.tsv is trained on" in warnings()
    save_pairs(tmp_path / "corpus" / "train.tsv")
    assert "are not read: blood_test.tsv" in warnings()
    assert "has no test split" in warnings("--split=test", status=2)


def test_split_that_is_trained_on_is_not_held_out(tmp_path):
    save_pairs(tmp_path / "only" / "dev.tsv")
    assert read_splits(data_config(train="only")) == {"train": PAIRS}


def test_weights_and_named_validation_sets(tmp_path):
    save_sides(tmp_path / "a.ko", tmp_path / "a.en")
    save_pairs(tmp_path / "b.tsv", PAIRS[:1])
    data = data_config(
        train=["a.ko", "a.en", {"path": "b.tsv", "weight": 3}], validation={"law": "b.tsv", "all": ["a.ko", "a.en"]}
    )
    assert [(len(list(read_pairs(corpus, data))), weight) for corpus, weight in weighted_corpora(data)] == [
        (2, 1),
        (1, 3),
    ]
    assert list(validation_corpora(data)) == ["law", "all"]


def test_starter_ignores_settings_for_other_files():
    assert len(read("starter", "en-ko", columns=["a", "b"], encoding="cp949")) > 1000
    assert "Korean and English" in refusal("starter", "de-en")


def test_own_pairs_leave_no_starter_data(tmp_path):
    save_pairs(tmp_path / "mine.tsv")
    data = load_config("ko2en.yaml", ["--data.train=mine.tsv"]).data
    assert read_splits(data) == {"train": PAIRS}
    assert text_files(data.monolingual) == []


def wmt_shaped(pairs):
    features = datasets.Features({"translation": datasets.Translation(languages=["de", "en"])})
    return datasets.Dataset.from_list([{"translation": {"de": de, "en": en}} for de, en in pairs], features)


def test_saved_data_set(tmp_path):
    datasets.DatasetDict({name: wmt_shaped(pairs) for name, pairs in SPLITS.items()}).save_to_disk("wmt")
    data = data_config("de-en", train="wmt")
    assert read_splits(data) == SPLITS
    assert [file.suffix for file in corpus_files(data.train, data)] == [".arrow"]
    assert read("wmt/test", "en-de") == [SPLITS["test"][0][::-1]]


def test_repository_with_subsets(tmp_path):
    """The layout of wmt/wmt17, through the code that loads it from the hub."""
    card = "---\nconfigs:\n"
    for subset in ("cs-en", "de-en"):
        card += f"- config_name: {subset}\n  data_files:\n"
        for split, pairs in SPLITS.items():
            card += f"  - split: {split}\n    path: {subset}/{split}-*\n"
            file = tmp_path / "wmt17" / subset / f"{split}-00000-of-00001.parquet"
            file.parent.mkdir(parents=True, exist_ok=True)
            wmt_shaped(pairs if subset == "de-en" else [("Falsch.", "Wrong.")]).to_parquet(file)
    save(tmp_path / "wmt17" / "README.md", f"{card}---\n")
    assert read_splits(data_config("de-en", train={"dataset": "wmt17", "subset": "de-en"})) == SPLITS
    assert read({"dataset": "wmt17", "split": "test"}, "en-de") == [SPLITS["test"][0][::-1]]
    assert "de-en" in refusal({"dataset": "wmt17", "subset": "fr-en"}, "de-en")


def test_data_set_of_csv_files_keeps_cells_as_text(tmp_path):
    save(tmp_path / "set" / "train.csv", "ko,en\n없음,NA\n공공칠,007\n")
    assert read({"dataset": "set"}) == [("없음", "NA"), ("공공칠", "007")]


def test_hub_id_that_cannot_be_loaded():
    assert "did not load as a data set" in refusal("nobody/no-such-set")


@pytest.mark.parametrize(
    ("folder", "languages", "counts"),
    [
        ("tatoeba-ko-en", "ko-en", {"train": 7225, "validation": 500, "test": 500}),
        ("multi30k", "de-en", {"train": 29_000, "validation": 1014, "test": 1000}),
        ("jhe", "ko-en", {"train": 720}),
        ("flores200/devtest", "de-ko", {"train": 1012}),
        ("newstest2014", "en-de", {"train": 3003}),
        ("news-ko-en", "ko-en", {"train": 2000}),
    ],
)
def test_real_corpora(shared, folder, languages, counts):
    splits = read_splits(data_config(languages, train=str(shared / "data" / folder)))
    assert {name: len(pairs) for name, pairs in splits.items()} == counts


@pytest.mark.parametrize("corpus", ["[val.de, val.en]", "val", ".", "{source: val.de, target: val.en}"])
def test_files_in_other_languages_point_to_the_setting(tmp_path, corpus):
    save_sides(tmp_path / "val.de", tmp_path / "val.en", SPLITS["train"])

    def pairs(*flags):
        data = load_config("ko2en.yaml", [f"--data.train={corpus}", *flags]).data
        return [pair[:2] for pair in read_pairs(data.train, data, "validation")]

    with pytest.raises(UserError, match=r"val\.de and val\.en are not ko and en") as error:
        pairs()
    assert pairs(*suggested(str(error.value))) == SPLITS["train"]


def test_what_opus_ships_beside_its_sides_is_skipped(tmp_path):
    save_sides(tmp_path / "Demo.en-ko.ko", tmp_path / "Demo.en-ko.en")
    for suffix in ("ids", "scores"):
        save(tmp_path / f"Demo.en-ko.{suffix}", "1\t1\n2\t2\n")
    assert read(".") == read("Demo.*") == read("Demo.en-ko") == PAIRS
