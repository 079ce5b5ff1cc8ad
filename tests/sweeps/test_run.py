import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from graftmt.cli.main import main
from graftmt.config import load_config
from graftmt.sweeps import processes
from graftmt.tracking.trials import read_reports
from tests.support.sweeps import FOLDER, write_sweep
from tests.support.waiting import wait_until

LOG_RANGE = {"train.learning_rate": {"distribution": "log_uniform_values", "min": 1e-3, "max": 1e-1}}


def in_background(*arguments):
    return subprocess.Popen([sys.executable, "-m", "graftmt", "sweep", "search.yaml", *arguments])


def starts():
    return [json.loads(line) for line in Path("starts.jsonl").read_text().splitlines()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_grid_prints_a_table_and_writes_the_best_config(capsys):
    write_sweep()
    assert main(["sweep", "search.yaml", "--generate.num_beams=2"]) == 0

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[0] == ["Trial", "State", "eval/bleu", "Scored", "train.learning_rate"]
    assert rows[2:] == [
        ["trial-2", "finished", "30", "4", "0.03"],
        ["trial-3", "finished", "20", "4", "0.02"],
        ["trial-1", "finished", "10", "4", "0.01"],
    ]
    best = load_config(str(FOLDER / "best.yaml"))
    assert (best.train.learning_rate, best.generate.num_beams, best.train.score_test) == (0.03, 2, True)
    assert best.train.output_dir == str(FOLDER.absolute() / "best")
    assert json.loads((FOLDER / "trials.json").read_text())[0]["score"] == 30


def test_the_count_is_a_total_and_run_cap_bounds_it(sweep):
    write_sweep(method="bayes", parameters=LOG_RANGE, run_cap=7)
    first = sweep("--count=2")
    assert sweep("--count=2") == first
    results = sweep("--count=9")

    assert len(starts()) == 7
    assert len({result["score"] for result in results.values()}) == 7
    assert all(1 <= result["score"] <= 100 for result in results.values())


def test_with_no_goal_the_best_bleu_wins(sweep):
    write_sweep([0.01, 0.02], metric={"name": "eval/bleu"})
    assert [result["score"] for result in sweep().values()] == [20, 10]


def test_the_goal_and_the_target_are_honoured(sweep):
    write_sweep([0.04, 0.008, 0.004], metric={"name": "eval/bleu", "goal": "minimize", "target": 3})
    assert [(name, result["score"]) for name, result in sweep().items()] == [("trial-2", 2), ("trial-1", 10)]


def test_a_failed_trial_does_not_end_the_sweep_and_can_be_retried(sweep):
    write_sweep([-1, 0.04, 0.03, 0.02])
    Path("trial-2.fail").touch()
    Path("trial-3.nan").touch()
    assert {name: result["note"] for name, result in sweep().items() if name != "trial-1"} == {
        "trial-2": "Out of memory.",
        "trial-3": "It logged no finite eval/bleu.",
        "trial-4": "",
    }

    Path("trial-2.fail").unlink()
    assert sweep()["trial-2"]["state"] == "failed"
    results = sweep("--retry-failed")
    assert [result["state"] for result in results.values()] == ["finished", "finished", "failed", "failed"]
    assert results["trial-2"]["score"] == 40


def test_an_endless_sweep_ends_if_every_trial_fails(sweep):
    write_sweep(method="random", parameters=LOG_RANGE, metric={"name": "eval/blue", "goal": "maximize"})
    notes = [result["note"] for result in sweep(status=2).values()]
    assert notes == ["It logged no finite eval/blue. Did you mean eval/bleu?"] * 5


@pytest.mark.parametrize("brackets", [{"min_iter": 2}, {"max_iter": 4, "s": 1, "strict": True}])
def test_a_weak_trial_is_pruned_at_its_bracket(sweep, brackets):
    write_sweep([0.02, 0.01, 0.03], early_terminate={"type": "hyperband", "eta": 2, **brackets})
    Path("trial-2.hold").touch()
    results = sweep()

    assert [(r["state"], r["score"]) for r in results.values()] == [("finished", 30), ("finished", 20), ("pruned", 5)]
    assert not is_running(starts()[1]["pid"])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_sweep_takes_its_trial_up_again(sweep, how):
    write_sweep(method="random", parameters=LOG_RANGE, run_cap=3)
    Path("trial-2.hold").touch()
    first = in_background()
    wait_until(lambda: read_reports(FOLDER / "trial-2"), first)
    first.send_signal(how)
    assert first.wait() != 0
    interrupted = starts()[1]
    assert is_running(interrupted["pid"]) == (how == signal.SIGKILL)

    second = in_background()
    wait_until(lambda: len(starts()) == 3, second)
    assert not is_running(interrupted["pid"])
    Path("trial-2.hold").unlink()
    assert second.wait() == 0

    assert [start["trial"] for start in starts()] == ["trial-1", "trial-2", "trial-2", "trial-3"]
    assert (starts()[2]["argv"], starts()[2]["run_id"]) == (interrupted["argv"], interrupted["run_id"])
    assert [(result["state"], result["reports"]) for result in sweep().values()] == [("finished", 4)] * 3


def test_workers_and_a_second_command_run_each_trial_once():
    write_sweep([0.01, 0.02, 0.03, 0.04])
    holds = [Path("trial-1.hold"), Path("trial-2.hold")]
    for hold in holds:
        hold.touch()
    first = in_background("--workers=2")
    wait_until(lambda: read_reports(FOLDER / "trial-1") and read_reports(FOLDER / "trial-2"), first)
    second = in_background()
    wait_until(lambda: read_reports(FOLDER / "trial-4"), second)
    for hold in holds:
        hold.unlink()

    assert (first.wait(), second.wait()) == (0, 0)
    assert sorted(start["trial"] for start in starts()) == ["trial-1", "trial-2", "trial-3", "trial-4"]
    assert [result["score"] for result in json.loads((FOLDER / "trials.json").read_text())] == [40, 30, 20, 10]


@pytest.mark.parametrize(
    ("gpus", "workers", "shares"), [("4,5,6,7", 2, ["4,6", "5,7"]), ("0,1", 3, ["0", "1", "0"]), ("", 2, ["", ""])]
)
def test_workers_share_out_the_gpus(monkeypatch, gpus, workers, shares):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    assert [worker["CUDA_VISIBLE_DEVICES"] for worker in processes.worker_environments(workers)] == shares


def test_a_recorded_process_id_that_is_no_longer_the_trial_is_left_alone():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        processes.stop([(other.pid, FOLDER / "trial-1")])
        other.communicate(b"\n")
    assert other.returncode == 0


def test_values_and_folders_stay_text(sweep):
    text = "a b; touch made $(touch made) `touch made` ${args} [red]"
    parameters = {"train.learning_rate": {"value": 0.01}, "wandb": {"parameters": {"name": {"values": [text]}}}}
    write_sweep(parameters=parameters, name="../50% off?")
    sweep("--train.output_dir=my runs?50%20")

    assert load_config("my runs?50%20/-50-off-/best.yaml").wandb.name == text
    assert Path("my runs?50%20/-50-off-/sweep.db").exists()
    assert not Path("made").exists()


def test_a_changed_sweep_is_refused(sweep, capsys):
    write_sweep([0.01])
    sweep()
    write_sweep([0.02])
    assert main(["sweep", "search.yaml", "--data.split_seed=1"]) == 2
    assert "different parameters, command-line settings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({"parameters": {"model.dropuot": {"values": [0.1]}}}, [], "Did you mean model.dropout?"),
        ({"parameters": {"train.weight_decy": {"values": [0.1]}}}, [], "Did you mean train.weight_decay?"),
        ({"command": ["no-such-program", "${args}"]}, [], "no-such-program, which is not a program"),
        ({}, ["--data.train=gone.csv", "--data.source_lang=ko", "--data.target_lang=en"], "gone.csv"),
        ({}, ["--train.learning_rate=0.1"], "train.learning_rate is searched over"),
    ],
)
def test_a_mistake_that_would_fail_every_trial_starts_none(capsys, keys, arguments, message):
    write_sweep(**keys)
    assert main(["sweep", "search.yaml", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not FOLDER.exists()
