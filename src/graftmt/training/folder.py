"""A run's folder: its lock, which entries are the run's own, and changes that a kill cannot leave half made."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from graftmt.corpus.splits import split_path
from graftmt.errors import UserError
from graftmt.files import user_path, write_json, write_text
from graftmt.tokenization.runs import WHOLE_MARK, whole_checkpoints

RECORD = "run.json"
RESULTS = "results.json"
REPORT = "report.html"
STATE = "trainer_state.json"
SAMPLES = "samples.jsonl"
FINAL = "final"

_LOCK = ".lock"
_PARTIAL_FINAL = ".final.partial"
# Results come first: they are what says that a run is finished.
_OUTCOME = (RESULTS, REPORT, STATE, FINAL, _PARTIAL_FINAL)
_RESUMING_STATE = ("optimizer*", "scheduler.pt", "scaler.pt", "rng_state*", "pytorch_model_fsdp*")


class RunFolder:
    """Only the main process calls the methods that write. `sets` are the names of a run's held-out sets."""

    def __init__(self, output_dir: str) -> None:
        self.path = user_path(output_dir)
        self._lock = FileLock(self.path / _LOCK, blocking=False)
        self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if not self._lock.is_locked:
            return
        # Tidying is a courtesy, and must not hide the fault that ended the run.
        with suppress(OSError):
            if self._is_open:
                self.delete([*self.torn_checkpoints(), *self._existing([_PARTIAL_FINAL])])
            elif [entry.name for entry in self.path.iterdir()] == [_LOCK]:
                shutil.rmtree(self.path)
        self._lock.release()

    def lock(self) -> None:
        """The operating system releases this lock when its process ends, however that happens."""
        if self.path.is_file():
            raise UserError(f"train.output_dir: {self.path} is a file. Give the name of a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"Another job is training in {self.path}. Wait for it, or choose another train.output_dir."
            ) from None

    def open(self, record: dict[str, Any]) -> None:
        """From here on, whatever has one of a run's names is this run's own."""
        write_json(self.path / RECORD, record)
        self._is_open = True

    def checkpoints(self) -> list[Path]:
        return whole_checkpoints(self.path)

    def entries(self, sets: Sequence[str]) -> list[Path]:
        """All that exists under the names that a run writes, less its record."""
        names = ["config.yaml", "dropped.csv", SAMPLES, *(str(split_path(Path(), name)) for name in sets)]
        return [*self.outcome(sets), *self._numbered(), *self._existing(names)]

    def outcome(self, sets: Sequence[str]) -> list[Path]:
        """The part of them that is made after the last step."""
        return self._existing([*_OUTCOME, *(f"translations/{name}.txt" for name in sets)])

    def torn_checkpoints(self) -> list[Path]:
        whole = self.checkpoints()
        return [checkpoint for checkpoint in self._numbered() if checkpoint not in whole]

    def delete(self, entries: Iterable[Path]) -> None:
        for entry in entries:
            if entry.is_dir() and not entry.is_symlink():
                # The mark goes first, so that half of a checkpoint never passes for a whole one.
                (entry / WHOLE_MARK).unlink(missing_ok=True)
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def append_samples(self, step: int, samples: list[dict[str, str]]) -> None:
        with (self.path / SAMPLES).open("a", encoding="utf-8") as file:
            file.writelines(json.dumps({"step": step, **sample}, ensure_ascii=False) + "\n" for sample in samples)

    def forget_samples_after(self, step: int) -> None:
        with suppress(FileNotFoundError):
            # What follows the last line end was cut short.
            lines = (self.path / SAMPLES).read_bytes().split(b"\n")[:-1]
            kept = (line.decode() for line in lines if json.loads(line)["step"] <= step)
            write_text(self.path / SAMPLES, "".join(f"{line}\n" for line in kept))

    def stage(self, checkpoint: Path) -> Path:
        """A copy of a checkpoint's model, which `publish` makes `final/`."""
        self.delete(self._existing([_PARTIAL_FINAL]))
        # A copy: through a hard link, whatever is later written to final/ would change the checkpoint too.
        left_out = shutil.ignore_patterns(*_RESUMING_STATE, STATE, WHOLE_MARK, "training_args.bin")
        return shutil.copytree(checkpoint, self.path / _PARTIAL_FINAL, ignore=left_out)

    def publish(self) -> None:
        """Also keeps only the newest checkpoint ready to resume."""
        for checkpoint in self.checkpoints()[:-1]:
            self.delete([entry for pattern in _RESUMING_STATE for entry in checkpoint.glob(pattern)])
        (self.path / _PARTIAL_FINAL).rename(self.path / FINAL)

    def _numbered(self) -> list[Path]:
        return sorted(path for path in self.path.iterdir() if re.fullmatch(r"checkpoint-[1-9]\d*", path.name))

    def _existing(self, names: Iterable[str]) -> list[Path]:
        return [self.path / name for name in names if os.path.lexists(self.path / name)]
