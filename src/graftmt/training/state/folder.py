"""A run's folder: its lock, and changes that a kill cannot leave half made."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from graftmt.errors import UserError
from graftmt.reports.run import read_samples
from graftmt.store.files import atomic_file, read_json, user_path, write_json, write_text
from graftmt.store.hub import CARD, RUN_RECORD
from graftmt.store.links import link_or_copy
from graftmt.store.model_files import model_files, resuming_files
from graftmt.store.runs import FINAL, REPLACED, complete_checkpoints, number_of, numbered, replaced_runs
from graftmt.training.state.ownership import SAMPLES, own_files, own_files_in
from graftmt.training.state.record import ELSEWHERE, Record, read_record

_LOCK = ".lock"
_PARTIAL_FINAL = ".final.partial"
_PARTIAL_ASIDE = ".aside.partial"


class RunFolder:
    """Only the main process calls the methods that write."""

    def __init__(self, output_dir: str) -> None:
        self.path = user_path(output_dir)
        self._lock = FileLock(self.path / _LOCK, blocking=False)
        self._is_open = self._is_new = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if not self._lock.is_locked:
            return
        # Tidying is a courtesy, and must not hide the fault that ended the run.
        with suppress(OSError):
            if self._is_open:
                self.tidy()
            elif self._is_new and [entry.name for entry in self.path.iterdir()] == [_LOCK]:
                shutil.rmtree(self.path)
        self._lock.release()

    def lock(self) -> None:
        """The operating system releases this lock when its process ends, however that happens."""
        if self.path.is_file():
            raise UserError(f"train.output_dir: {self.path} is a file. Give the name of a folder.")
        self._is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(f"Another job is training in {self.path}. Wait for it, or {ELSEWHERE}.") from None

    def open(self, record: Record) -> None:
        write_json(self.path / RUN_RECORD, asdict(record))
        self._is_open = True

    def update_record(self, **fields: Any) -> None:
        write_json(self.path / RUN_RECORD, read_json(self.path / RUN_RECORD) | fields)

    def checkpoints(self) -> list[Path]:
        return complete_checkpoints(self.path)

    def tidy(self) -> None:
        """Removes what a fault or a kill left half written."""
        self.delete_checkpoints(set(numbered(self.path, "checkpoint")) - set(self.checkpoints()))
        for name in (_PARTIAL_FINAL, _PARTIAL_ASIDE):
            self._cleared(name)

    def delete_checkpoints(self, checkpoints: Iterable[Path]) -> None:
        for checkpoint in checkpoints:
            self.delete(own_files_in(checkpoint))
            with suppress(OSError):
                checkpoint.rmdir()

    def delete(self, files: Iterable[Path]) -> None:
        """A folder goes with its last file, so one that holds a user's file stays."""
        for file in files:
            file.unlink(missing_ok=True)
            with suppress(OSError):
                for folder in file.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    def set_run_aside(self, record: Record) -> Path:
        """Returns a folder that holds the run, and is itself one. It is complete before the run here loses a file."""
        copy = self._copied(own_files(self.path, record), self.path)
        write_json(copy / RUN_RECORD, read_json(self.path / RUN_RECORD) | {"is_set_aside": True})
        return copy.rename(self._unused(REPLACED))

    def set_checkpoint_aside(self, checkpoint: Path) -> Path:
        """Returns its new folder, which is never deleted: the rest of a damaged checkpoint may be of use."""
        place = self._unused("damaged")
        if checkpoint.is_symlink():
            return checkpoint.rename(place)
        self._copied(own_files_in(checkpoint), checkpoint).rename(place)
        self.delete_checkpoints([checkpoint])
        return place

    def replaced_files(self) -> list[Path]:
        """Of the runs that were set aside, each with its record last."""
        runs = {run: record for run in replaced_runs(self.path) if (record := read_record(run))}
        return [file for run, record in runs.items() for file in (*own_files(run, record), run / RUN_RECORD)]

    def append_samples(self, step: int, samples: list[dict[str, str]]) -> None:
        with (self.path / SAMPLES).open("a", encoding="utf-8") as file:
            file.write(_json_lines({"step": step, **sample} for sample in samples))

    def forget_samples_after(self, step: int) -> None:
        if (path := self.path / SAMPLES).exists():
            write_text(path, _json_lines(row for row in read_samples(path) if row["step"] <= step))

    def stage(self, checkpoint: Path) -> Path:
        """A checkpoint's model, in a folder that `publish` makes `final/`."""
        staged = self._cleared(_PARTIAL_FINAL)
        for file in model_files(checkpoint):
            # Settings are edited in place, which through a link would change the checkpoint's too.
            put = link_or_copy if file.suffix == ".safetensors" else shutil.copy2
            put(file, _counterpart(file, checkpoint, staged))
        return staged

    def publish(self, texts: Mapping[str, str], card: str) -> None:
        """Puts the staged model and `texts` in place, in that order. Nothing is replaced until all are written."""
        staged, final = self.path / _PARTIAL_FINAL, self.path / FINAL
        if not os.path.lexists(final / CARD) or final / CARD in model_files(final):
            write_text(staged / CARD, card)
        with ExitStack() as written:
            for name, text in reversed(list(texts.items())):
                written.enter_context(atomic_file(self.path / name)).write_text(text, encoding="utf-8", newline="\n")
            if final.exists():
                # An earlier final/ is this run's, and differs only in its weights, so it stays a complete model.
                files = {file: _counterpart(file, staged, final) for file in model_files(staged)}
                for file, place in files.items():
                    file.replace(place)
                # Its weights may have been divided otherwise.
                self.delete(set(model_files(final)) - set(files.values()))
            else:
                staged.rename(final)

    def mark_finished(self) -> None:
        """Also keeps only the newest checkpoint ready to resume, and deletes the runs that this one replaces."""
        older = (checkpoint for checkpoint in self.checkpoints()[:-1] if not checkpoint.is_symlink())
        self.delete([*(file for checkpoint in older for file in resuming_files(checkpoint)), *self.replaced_files()])
        self.update_record(stage="finished", is_overwriting=False)

    def _copied(self, files: list[Path], root: Path) -> Path:
        copy = self._cleared(_PARTIAL_ASIDE)
        copy.mkdir()
        for file in files:
            link_or_copy(file, _counterpart(file, root, copy))
        return copy

    def _cleared(self, scratch_name: str) -> Path:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path / scratch_name)
        return self.path / scratch_name

    def _unused(self, prefix: str) -> Path:
        return self.path / f"{prefix}-{max(map(number_of, numbered(self.path, prefix)), default=0) + 1}"


def _counterpart(file: Path, root: Path, other_root: Path) -> Path:
    path = other_root / file.relative_to(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
