"""Each guide's blocks, run in order on tiny models. A local `ko2en.yaml` takes the place of the recipe."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.config.loading import parse_overrides, split_overrides, to_yaml
from tests.support.toy import toy_pairs, write_csv

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)( needs-\S+)?\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def users_folder(toy_command, unbroken, tmp_path, monkeypatch):
    """What the guides take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    unset = dict.fromkeys(["max_steps", "eval_steps", "save_steps", "data__max_train_pairs"])
    recipe = toy_command(**unset, output_dir="runs/ko2en", num_train_epochs=1, tokens_per_update=256)
    Path("ko2en.yaml").write_text(to_yaml(parse_overrides(recipe)))
    shutil.copytree(unbroken, "runs/ko2en")
    shutil.copy(ROOT / "train.py", ".")
    pairs = toy_pairs(300, seed=5)
    for name, rows in {
        "pairs": pairs[20:],
        "domain": pairs[20:80],
        "test": pairs[:9],
        "domain-test": pairs[9:20],
    }.items():
        write_csv(Path(f"{name}.csv"), rows)
    for name, side in {"news.ko": 0, "test.ko": 0, "test.en": 1, "theirs.en": 1}.items():
        Path(name).write_text("".join(f"{pair[side]}\n" for pair in pairs[:9]), encoding="utf-8")
    write_csv(Path("terms.csv"), [("고양이", "Felix")])


@pytest.mark.parametrize("guide", sorted((ROOT / "docs/guides").glob("*.md")), ids=lambda path: path.stem)
def test_a_guide_works_from_start_to_end(guide, users_folder):
    blocks, names = BLOCK.findall(guide.read_text("utf-8")), {}
    assert blocks
    for language, needs, text in blocks:
        if language == "yaml":
            Path(text.split()[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        else:
            for command in re.sub(r"minutes=\d+", "minutes=0.05", text.replace("\\\n", "")).splitlines():
                check(command) if needs else run(command)


def run(command):
    words = shlex.split(command, comments=True)
    if words[0] == "graftmt" and not {">", "|"} & set(words):
        assert main(words[1:]) == 0, command
    else:
        subprocess.run(command, shell=True, check=True)


def check(command):
    """A command that needs what a test cannot have must at least name real files and settings."""
    flags, settings = split_overrides(shlex.split(command, comments=True))
    load_config(None, settings)
    assert all((ROOT / word).exists() for word in flags if word.startswith(("configs/", "scripts/")))
