"""A sweep replaces only what it wrote, and a kill at any point loses no result."""

import json
import multiprocessing
import os
import random
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
import torch  # noqa: F401 (every forked command would otherwise import it anew)

from graftmt.cli.main import main
from graftmt.config import load_config
from tests.support.reading import save, save_pairs
from tests.support.sweeps import FOLDER, WITH_CONFIG, write_sweep

IN_THE_WAY = ["best.yaml", "trials.json", "sweep.db", "locks/sweep.lock", "logs/trial-1.log", "trial-2/metrics.jsonl"]
BESIDE = ["notes.txt", "logs/mine.log", "best/config.yaml", "trial-notes/config.yaml"]


def killed_command(arguments, writes):
    """The exit status of a command that is killed before one of its writes: to a file, to the study, or a trial."""

    def count():
        nonlocal writes
        if (writes := writes - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def before_statement(_connection, _cursor, statement, *_):
        if statement.lstrip().startswith(("INSERT", "UPDATE")):
            count()

    def before_event(event, details):
        if event in ("os.rename", "subprocess.Popen") or (event == "open" and details[1] in ("w", "a")):
            count()

    def command():
        sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", before_statement)
        sys.addaudithook(before_event)
        sys.exit(main(["sweep", "search.yaml", *arguments]))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    process.join()
    return process.exitcode


def finished_scores():
    trials = json.loads((FOLDER / "trials.json").read_bytes())
    return {trial["score"] for trial in trials if trial["state"] == "finished"}


@pytest.mark.parametrize("seed", range(len(IN_THE_WAY)))
def test_no_flag_or_kill_costs_an_input_a_users_file_or_a_result(seed, sweep):
    rng = random.Random(seed)
    write_sweep([0.01, 0.02], command=WITH_CONFIG)
    save_pairs(data := rng.choice([Path(), FOLDER]) / "pairs.tsv")
    save(Path("base.yaml"), f"data: {{source_lang: ko, target_lang: en, train: {data.as_posix()}}}")
    for name in (IN_THE_WAY[seed], *rng.sample(BESIDE, 2)):
        save(FOLDER / name, f"mine: {name}\n")
    users = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    scores, has_best = set(), False

    def run(writes):
        nonlocal scores, has_best
        flags = [flag for flag in ("--count=1", "--workers=2", "--retry-failed", "--json") if rng.random() < 0.3]
        status = killed_command(flags, writes)
        assert {path: path.read_bytes() for path in users} == users
        if scores or ((FOLDER / "trials.json").exists() and FOLDER / "trials.json" not in users):
            assert finished_scores() >= scores
            scores = finished_scores()
        if has_best or ((FOLDER / "best.yaml").exists() and FOLDER / "best.yaml" not in users):
            has_best = load_config(str(FOLDER / "best.yaml")).train.learning_rate in (0.01, 0.02)
            assert has_best
        return status

    assert run(rng.randint(1, 40)) == 2
    # As the message says.
    blocker = FOLDER / IN_THE_WAY[seed]
    users[Path("moved")] = users.pop(blocker)
    blocker.rename("moved")
    if blocker.parent.name.startswith("trial"):
        blocker.parent.rmdir()
    for _ in range(3):
        assert run(rng.randint(1, 40)) in (0, -signal.SIGKILL)
    assert [result["score"] for result in sweep().values()] == [20, 10]
    assert load_config(str(FOLDER / "best.yaml")).train.learning_rate == 0.02
    assert {path: path.read_bytes() for path in users} == users


@pytest.mark.parametrize("name", ["best.yaml", "trials.json", "logs/trial-2.log"])
def test_what_the_user_writes_between_two_commands_is_kept(sweep, refusal, name):
    write_sweep([0.01, 0.02])
    sweep("--count=1")
    edited = save(FOLDER / name, "train: {num_train_epochs: 9}\n")
    assert f"{name}. Move that away" in refusal()
    assert edited.rename("moved").read_text() == "train: {num_train_epochs: 9}\n"
    assert len(sweep()) == 2


def test_another_programs_database_is_left_alone(sweep, refusal):
    write_sweep([0.01])
    FOLDER.mkdir(parents=True)
    with closing(sqlite3.connect(FOLDER / "sweep.db")) as database:
        database.execute("CREATE TABLE mine (text)")
    before = (FOLDER / "sweep.db").read_bytes()
    assert "give the sweep another `name`" in refusal()
    write_sweep([0.01], name="another")
    assert len(sweep()) == 1
    assert [path.read_bytes() for path in FOLDER.iterdir()] == [before]
