"""A local repository stands in for the hub's, under the hub's name for it."""

import datasets
import pytest

from graftmt.corpus import hub
from graftmt.errors import UserError

README = """---
configs:
- {config_name: de-en, data_files: [{split: train, path: de-en.csv}]}
- {config_name: fr-en, data_files: [{split: train, path: fr-en.csv}]}
---
"""


@pytest.mark.parametrize("told_offline", [False, True])
def test_a_data_set_that_was_read_once_needs_no_hub(tmp_path, monkeypatch, told_offline):
    (repository := tmp_path / "repository").mkdir()
    (repository / "README.md").write_text(README)
    (repository / "de-en.csv").write_text("de,en\nk. A.,NA\n")
    (repository / "fr-en.csv").write_text("fr,en\noui,yes\n")
    monkeypatch.setenv("GRAFTMT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    load = hub._load

    def rows(language):
        hub._from_hub.cache_clear()
        return hub.open_dataset("team/pairs", None, (language, "en"))["train"].to_list()

    def unreachable(*_):
        raise UserError("no hub")

    monkeypatch.setattr(hub, "_load", lambda _, *rest: load(str(repository), *rest))
    assert rows("de") == [{"de": "k. A.", "en": "NA"}]
    monkeypatch.setattr(hub, "_load", unreachable)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", told_offline)
    assert rows("de") == [{"de": "k. A.", "en": "NA"}]
    with pytest.raises(UserError, match="no hub"):
        rows("fr")
