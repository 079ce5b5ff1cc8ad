"""Every visible sheet of an xlsx, xls or ods workbook."""

import logging
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from graftmt.corpus.formats.records import cell_text
from graftmt.corpus.formats.rows import Row, Table
from graftmt.corpus.packing import check_unpacked_size, unpacked_limit
from graftmt.errors import UserError

logger = logging.getLogger(__name__)

_PROGRAM = Path(__file__).with_name("sheet_process.py")


def read_workbook(file: BinaryIO, name: str, packed_bytes: int) -> Iterator[Table]:
    # calamine reports a damaged archive itself.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        check_unpacked_size(name, packed_bytes, sum(member.file_size for member in archive.infolist()))
    file.seek(0)
    # A sheet is held twice while it is loaded.
    with _sheet_process(file, name, 2 * unpacked_limit(packed_bytes)) as receive:
        sheets = receive()
        for title, is_visible in sheets.items():
            if is_visible:
                rows = _rows(receive)
                yield Table(f"{name}[{title}]" if len(sheets) > 1 else name, rows)
                # The rest of a sheet that was skipped.
                deque(rows, maxlen=0)
            else:
                logger.warning("Skipped %s[%s], which is hidden. To read it, unhide it.", name, title)


def _rows(receive: Callable[[], Any]) -> Iterator[Row]:
    while batch := receive():
        for number, values in batch:
            yield number, [value if isinstance(value, str) else cell_text(value) for value in values]


@contextmanager
def _sheet_process(file: BinaryIO, name: str, max_bytes: int) -> Iterator[Callable[[], Any]]:
    def receive() -> Any:
        try:
            kind, content = pickle.load(cast(IO[bytes], process.stdout))
        except (EOFError, pickle.UnpicklingError):
            process.wait()
            complaints.seek(0)
            kind, content = "unreadable", " ".join(complaints.read().decode(errors="replace").split())
        if kind == "password":
            raise UserError(f"{name} is protected by a password. Save a copy without it.")
        if kind != "unreadable":
            return content
        if any(sign in content for sign in ("memory allocation", "MemoryError", "exceeds limit", "limit exceeded")):
            raise UserError(
                f"{name} takes over {max_bytes >> 20:,} MB to open, which is the limit for a file of its size. "
                "Delete any stray cell far from the table (Ctrl+End finds the last), or save the pairs as CSV."
            )
        raise UserError(f"{name} is not a readable workbook ({content[-200:]}). Copy its pairs into a new xlsx file.")

    # -P keeps the program's neighbours, such as arrow.py, from shadowing libraries.
    command = [sys.executable, "-P", str(_PROGRAM), str(max_bytes)]
    with tempfile.TemporaryFile() as workbook, tempfile.TemporaryFile() as complaints:
        shutil.copyfileobj(file, workbook)
        workbook.seek(0)
        with subprocess.Popen(command, stdin=workbook, stdout=subprocess.PIPE, stderr=complaints) as process:
            try:
                yield receive
            finally:
                process.kill()
