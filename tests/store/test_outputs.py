import shutil
import signal
from itertools import count

import pytest

from graftmt.errors import UserError
from graftmt.store.files import atomic_file
from graftmt.store.outputs import LISTING, output_file, output_folder
from tests.support.faults import run_with_fault, write_folder

OLD = ["config.json", "graftmt.json", "model.bin", "part/a", "shared_vocabulary.json"]
NEW = ["config.json", "graftmt.json", "model.bin", "part/b"]


@pytest.fixture
def out(tmp_path):
    write_folder([tmp_path / "out", "old", *OLD])
    return tmp_path / "out"


def visible(folder):
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return {name: file.read_text() for name, file in files.items() if not name.startswith(".")}


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_stop_at_every_step_leaves_one_result_and_never_a_mixture(out, sent):
    old, new = dict.fromkeys(OLD, "old"), dict.fromkeys(NEW, "new")
    (out / "part/mine").write_text("mine")
    for step in count(1):
        folder = shutil.copytree(out, out.with_name(f"step-{step}"))
        outcome = run_with_fault([folder, "new", *NEW], sent, step, command=write_folder)
        left = visible(folder)
        assert left.pop("part/mine") == "mine"
        if left not in (old, new):
            assert sent == signal.SIGKILL
            assert "config.json" not in left
            assert len(set(left.values())) <= 1
            assert old == visible(folder / ".graftmt-partial/old") or new == visible(folder / ".graftmt-partial/new")
        # The next command finishes the move, even one that is then refused.
        with pytest.raises(UserError, match="add --overwrite"), output_folder(folder, "export", overwrite=False):
            pass
        assert visible(folder) in (old | {"part/mine": "mine"}, new | {"part/mine": "mine"})
        assert [entry.name for entry in folder.glob(".*")] == [LISTING]
        if outcome.status == 0:
            break
    assert step > 20
    assert visible(folder) == new | {"part/mine": "mine"}


@pytest.mark.parametrize(
    ("interfere", "message"),
    [
        (lambda out: (out / "part/a").write_text("odd"), "part/a has been changed"),
        (lambda out: (out / "part/b").write_text("mine"), "part/b is in the way"),
        (lambda out: (out / "part/b").symlink_to("nowhere"), "part/b is in the way"),
        (lambda out: (out / "part").rename(out / "kept") and (out / "part").symlink_to("kept"), "part is in the way"),
    ],
)
def test_a_users_file_in_the_way_is_named_and_may_be_moved_out(out, interfere, message):
    interfere(out)
    before = visible(out)
    with pytest.raises(UserError, match=f"{message}.* Move it out of"):
        write_folder([out, "new", *NEW])
    assert visible(out) == before
    (out / message.split()[0]).rename(out.with_name("moved"))
    assert write_folder([out, "new", *NEW]) == 0


def test_a_folder_with_no_listing_loses_only_the_names_that_we_write(out):
    (out / LISTING).unlink()
    (out / "my_vocabulary.json").write_text("mine")
    write_folder([out, "new", *NEW])
    assert visible(out) == dict.fromkeys(NEW, "new") | {"my_vocabulary.json": "mine", "part/a": "old"}


def test_two_commands_cannot_write_one_folder_at_once(out):
    with output_folder(out, "export", overwrite=True) as new:
        (new / "model.bin").write_text("first")
        with pytest.raises(UserError, match="Another command is writing"):
            write_folder([out, "second", *NEW])
    assert visible(out) == {"model.bin": "first"}


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    with pytest.raises(UserError, match="add --overwrite"), output_file(tmp_path / "out", overwrite=False):
        (tmp_path / "out").write_text("mine")
    assert visible(tmp_path) == {"out": "mine"}


def test_unfinished_work_is_not_replaced_by_a_job_with_the_same_process_id(tmp_path):
    for text in ("first", "second"):
        with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "out", keep_unfinished=True) as new:
            new.write_text(text)
            raise KeyboardInterrupt
    assert sorted(visible(tmp_path).values()) == ["first", "second"]
