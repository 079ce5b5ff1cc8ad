"""The rule for every file or folder that a user names as a command's output.

graftmt deletes or replaces only what it wrote, only when asked, never an input, and only once its successor is ready.
Each check comes before the work, so that a refusal is quick, and again after it, since the work may take hours.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from xxhash import xxh3_128

from graftmt.errors import UserError
from graftmt.store.files import atomic_file, file_digest, read_json, user_path, write_json
from graftmt.store.folders import atomic_folder, file_names, is_model_name
from graftmt.store.hub import files_of_model

Inputs = Sequence[str | Path | None]
"""What a command reads: files, `-` for standard input, and the folders of models and tokenizers."""

LISTING = ".graftmt-files.json"
"""In an output folder: its kind, and a digest of each file that we wrote there."""

# What tells each kind of folder that has no listing. An export has a checkpoint's files too, so the first match counts.
_MARKS = {
    "run": ("run.json",),
    "export": ("graftmt.json", "model.bin"),
    "checkpoint": ("graftmt.json",),
    "evaluation": ("scores.json", "report.html", "translations"),
    "tokenizer": ("tokenizer.json", "training.yaml"),
}
# CTranslate2 would read an earlier export's shared vocabulary in place of the new one's two.
_VOCABULARIES = ("shared_vocabulary.json", "source_vocabulary.json", "target_vocabulary.json")


@contextmanager
def output_file(
    path: Path,
    overwrite: bool,
    inputs: Inputs = (),
    *,
    is_earlier_output: Callable[[Path], bool] = Path.is_file,
    keep_unfinished: bool = False,
) -> Iterator[Path]:
    """As `atomic_file`. A link is followed. Plain text cannot show who wrote it, so by default any file may be ours."""

    def check() -> None:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give the name of a file.")
        if path.exists():
            _protect_inputs([path], inputs, "Choose another name.")
            if not is_earlier_output(path):
                raise UserError(
                    f"{path} exists, and --overwrite replaces only what this command wrote. Choose another name."
                )
            if not overwrite:
                raise UserError(f"{path} exists. Choose another name, or add --overwrite.")

    check()
    with atomic_file(path.resolve(), keep_unfinished) as new:
        yield new
        check()


@contextmanager
def output_folder(
    path: Path, kind: Literal["export", "checkpoint", "evaluation", "tokenizer"], overwrite: bool, inputs: Inputs = ()
) -> Iterator[Path]:
    """As `atomic_folder`. `overwrite` replaces the files of an earlier output of the same kind, and no others."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give the name of a folder.")
    real = path.resolve()
    if is_model_name(real.name) and _kind_of(real.parent) == "run":
        raise UserError(f"{path} is where a run keeps one of its own models. Choose another folder.")
    files_to_replace = partial(_files_to_replace, path, kind, overwrite, inputs)
    with atomic_folder(path, files_to_replace) as new:
        files_to_replace([])
        yield new
        write_json(
            new / LISTING,
            {"kind": kind, "files": {name: file_digest(new / name, xxh3_128) for name in file_names(new)}},
        )


def _files_to_replace(folder: Path, kind: str, overwrite: bool, inputs: Inputs, arriving: list[str]) -> list[str]:
    """The earlier output's files. Refuses if they may not go, or if anything else has one of the `arriving` names."""
    # Hidden entries are a file manager's, or our own.
    if not folder.exists() or all(entry.name.startswith(".") for entry in folder.iterdir()):
        return []
    if (found := _kind_of(folder)) != kind:
        held = f"holds {'an' if found[0] == 'e' else 'a'} {found}" if found else "is not empty"
        raise UserError(f"{folder} {held}, and --overwrite replaces only an earlier {kind}. Choose another folder.")

    digests = read_json(folder / LISTING).get("files", {})
    # With no listing, as after `cp DIR/*`, we know our files only by their names.
    names = list(digests) or [*_MARKS[kind], *arriving, *(_VOCABULARIES if kind == "export" else ())]
    earlier = [name for name in names if _is_plain_file_in(folder, name)]
    _protect_inputs([folder / name for name in earlier], inputs, "Choose another folder.")
    fix = f"Move it out of {folder}, or choose another folder."
    for name in earlier:
        if digests and digests[name] != file_digest(folder / name, xxh3_128):
            raise UserError(f"{folder / name} has been changed since graftmt wrote it. {fix}")
    for name in set(arriving) - {*earlier, LISTING}:
        if obstacle := _obstacle(folder, name):
            raise UserError(f"{obstacle} is in the way, and graftmt did not write it. {fix}")
    if not overwrite:
        raise UserError(f"{folder} holds an earlier {kind}. Choose another folder, or add --overwrite.")
    return earlier


def _kind_of(folder: Path) -> str | None:
    marked = next((kind for kind, marks in _MARKS.items() if all((folder / mark).exists() for mark in marks)), None)
    return marked if marked == "run" else read_json(folder / LISTING).get("kind", marked)


def _is_plain_file_in(folder: Path, name: str) -> bool:
    """Not through a link, which is the user's and may lead anywhere."""
    file = folder.resolve() / name
    return file.is_file() and file.resolve() == file and file.is_relative_to(folder.resolve())


def _obstacle(folder: Path, name: str) -> Path | None:
    """What stands where a new file would go, or where a folder above it would."""
    above = [folder / parent for parent in Path(name).parents[:-1]]
    taken = [path for path in above if path.is_symlink() or not path.is_dir()] + [folder / name]
    return next(filter(os.path.lexists, taken), None)


def _protect_inputs(replaced: Iterable[Path], inputs: Inputs, fix: str) -> None:
    """Files are compared by identity, since links and redirection give one file many names."""
    read = list(_input_stats(inputs))
    for file in replaced:
        if any(map(partial(os.path.samestat, file.stat()), read)):
            raise UserError(f"{file} is also an input of this command. {fix}")


def _input_stats(inputs: Inputs) -> Iterator[os.stat_result]:
    for name in filter(None, inputs):
        # A hub id names nothing here, and a missing file is for its reader to report.
        with suppress(OSError):
            if name == "-":
                yield os.fstat(0)
            elif (path := user_path(name)).is_dir():
                yield from (file.stat() for file in files_of_model(path))
            else:
                yield path.stat()
