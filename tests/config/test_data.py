import pytest

from graftmt.config import load_config
from graftmt.config.loading import to_yaml
from graftmt.errors import UserError


def test_settings_survive_being_saved(tmp_path):
    config = load_config(
        None,
        [
            "--data.source_lang=KO",
            "--data.train=[a.csv, {path: b.csv, weight: 2, columns: [2, en]}, {dataset: wmt/wmt17, subset: de-en}]",
            "--data.validation={law: c.csv, news: {source: d.ko, target: d.en}}",
        ],
    )
    assert config.data.source_lang == "ko"
    assert config.data.train[1].columns == {"source": 2, "target": "en"}
    (tmp_path / "saved.yaml").write_text(to_yaml({"data": config.data.model_dump(mode="json")}))
    assert load_config(str(tmp_path / "saved.yaml")).data == config.data


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--data.source_lang=ko.", "not a language code"),
        ("--data.encoding=korean-ish", "not a text encoding"),
        ("--data.columns=[0, 1]", "numbered from 1"),
        ("--data.columns=[a, b, c]", "the source's column and the target's"),
        ("--data.train={source: a.ko}", "both `source` and `target`"),
        ("--data.train={path: a.csv, subset: de-en}", "goes with `dataset`"),
        ("--data.train=[{path: a.csv, wieght: 2}]", r"Did you mean data\.train\.weight"),
        ("--data.validation={path: a.csv, weight: 2}", r"data\.train only"),
        ("--data.validation={test: a.csv}", "cannot be named"),
        ("--data.validation={../a: a.csv}", "letters, digits"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(UserError, match=message):
        load_config(None, [override])
