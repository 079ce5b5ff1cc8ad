"""A program that turns the workbook on its standard input into pickled rows, within a limit on memory.

calamine allocates every cell between a sheet's corners, copies a shared string into each cell that uses it, and aborts
when it cannot. Nothing tells that size beforehand, so it runs in a process of its own. It imports nothing of graftmt,
so as to start at once.
"""

import io
import pickle
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

_BATCH_ROWS = 1000


def messages(content: io.BytesIO) -> Iterator[tuple[str, Any]]:
    try:
        workbook = CalamineWorkbook.from_filelike(content)
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        yield "sheets", {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets}
        for sheet in sheets:
            if sheet.visible == SheetVisibleEnum.Visible:
                rows = _rows(workbook, sheet.name)
                while batch := list(islice(rows, _BATCH_ROWS)):
                    yield "rows", batch
                yield "rows", []
    except PasswordError:
        yield "password", None
    except CalamineError as error:
        yield "unreadable", str(error)


def _rows(workbook: CalamineWorkbook, title: str) -> Iterator[tuple[int, list[Any]]]:
    sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
    if sheet.start is not None:
        # Leading empty columns are left out, yet count when a user numbers the columns.
        margin: list[Any] = [""] * sheet.start[1]
        for number, values in enumerate(sheet.iter_rows(), 1):
            if values.count("") < len(values):
                yield number, margin + values


def main(max_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        held, _ = resource.getrlimit(resource.RLIMIT_DATA)
        limit = max_bytes if held == resource.RLIM_INFINITY else min(held, max_bytes)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    for message in messages(io.BytesIO(sys.stdin.buffer.read())):
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
