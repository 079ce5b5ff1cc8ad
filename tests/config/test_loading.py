import pytest

from graftmt.config import Config, load_config
from graftmt.config.loading import SHIPPED_CONFIGS, load_args, parse_overrides, read_yaml, split_overrides, to_yaml
from graftmt.config.section import valid_keys
from graftmt.errors import UserError


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-05", 1e-5),
        ("5.0e-4", 5e-4),
        ("3", 3),
        ("10_000", 10_000),
        ("False", False),
        ("true", True),
        ("None", None),
        ("null", None),
        ("no", "no"),
        ("010", "010"),
        ("2027-01-03", "2027-01-03"),
        ("3:30", "3:30"),
        ("translate English to German: ", "translate English to German: "),
        ("data #1/pairs.csv", "data #1/pairs.csv"),
        ("*.csv", "*.csv"),
        ("[CLS]", "[CLS]"),
        ("[draft] pairs.csv", "[draft] pairs.csv"),
        ("['a.en', 'b.en']", ["a.en", "b.en"]),
        ("{'f': 1, 'g': None, 'h': 1e-05}", {"f": 1, "g": None, "h": 1e-5}),
        ("__import__('os').getcwd()", "__import__('os').getcwd()"),
    ],
)
def test_override_values_have_the_type_that_was_meant(text, value):
    found = parse_overrides([f"--a.b={text}"])["a"]["b"]
    assert found == value and type(found) is type(value)


def test_overrides_merge_into_the_file_as_one_easydict(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("data:\n  source_lang: no\n  train: a.csv\ntrain:\n  learning_rate: 1e-4\nwandb:\n")
    args = load_args(str(path), ["--data.train=b.csv", "--train={'seed': 7}"])
    assert args.data == {"source_lang": "no", "train": "b.csv"}
    assert (args.train.learning_rate, args.train.seed) == (1e-4, 7)


def test_a_value_may_follow_its_key_after_a_space():
    words = ["--config", "a.yaml", "--train.seed", "3", "--output=a.b", "--data.train=x"]
    assert split_overrides(words) == (["--config", "a.yaml", "--output=a.b"], ["--train.seed=3", "--data.train=x"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes("data:\r\n  train: C:\\자료\\pairs.csv\r\n".encode(encoding))
    assert load_config(str(path)).data.train == "C:\\자료\\pairs.csv"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--model.encodr=a", r"Unknown setting model\.encodr\. Did you mean model\.encoder\?"),
        ("--data.num_beams=2", r"Did you mean generate\.num_beams\?"),
        ("--modle.encoder=a", r"Unknown setting modle\. Did you mean model\?"),
        ("--model.bridge=fit", r"model\.bridge is 'fit', but should be 'fitted' or 'random'"),
        ("--train.max_batch_tokens=many", r"train\.max_batch_tokens is 'many', but should be 'auto' or a valid int"),
        ("--train.learning_rate=-1", r"train\.learning_rate is -1"),
        ("--data.train=['a', 'b'", r"Cannot read the value of data\.train"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_config("ko2en.yaml", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  seed: 1\ntrain:\n  seed: 2\n", r"train is set twice(.|\n)*line 3"),
        ("train:\n\tseed: 1\n", "line 2"),
        ("- a\n", "should hold sections"),
        ("train: !!python/object/apply:os.getcwd []\n", "not valid YAML"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    path = tmp_path / "mine.yaml"
    path.write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(str(path))


def test_shipped_configs_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config("ko2en.yaml") == load_config("ko2en") == load_config("configs/ko2en.yaml")
    with pytest.raises(UserError, match=r"Did you mean ko2en\.yaml"):
        load_config("ko2eng.yaml")


def test_written_yaml_reads_back_unchanged(tmp_path):
    args = {"wandb": {"name": "1e5", "group": "None", "tags": ["no", "한국어"]}, "train": {"learning_rate": 1e-5}}
    (tmp_path / "config.yaml").write_text(to_yaml(args), encoding="utf-8")
    assert read_yaml(tmp_path / "config.yaml") == args


def test_every_setting_is_documented():
    docs = "".join(page.read_text(encoding="utf-8") for page in (SHIPPED_CONFIGS.parent / "docs").glob("*.md"))
    assert [key for key in valid_keys(Config) if key.rpartition(".")[2] not in docs] == []
