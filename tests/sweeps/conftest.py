import json

import pytest

from graftmt.cli.main import main
from graftmt.sweeps import run


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "POLL_SECONDS", 0.02)
    yield
    for hold in tmp_path.glob("*.hold"):
        hold.unlink()


@pytest.fixture
def sweep(capsys):
    def results(*arguments, status=0):
        assert main(["sweep", "search.yaml", "--json", *arguments]) == status
        return {result["name"]: result for result in json.loads(capsys.readouterr().out)}

    return results


@pytest.fixture
def refusal(capsys):
    def message(*arguments):
        assert main(["sweep", "search.yaml", *arguments]) == 2
        return capsys.readouterr().err

    return message
