"""A command's output folder: checked before the work, and filled only when the work is done."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graftmt.errors import UserError


@contextmanager
def output_folder(path: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose entries move into `path` on success. Entries of other names are never touched."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give the name of a folder.")
    if path.exists() and any(path.iterdir()) and not overwrite:
        raise UserError(f"{path} is not empty. Choose another folder, or add --overwrite.")
    existed = path.exists()
    # Inside an existing folder, since it may be a mount point, or the only place that can be written.
    parent = path if existed else path.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        if not existed:
            new.rename(path)
            return
        for entry in list(new.iterdir()):
            if (path / entry.name).is_dir():
                (path / entry.name).rename(Path(scratch, f"old-{entry.name}"))
            entry.replace(path / entry.name)
