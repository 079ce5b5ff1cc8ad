"""Every sheet of an xlsx, xls or ods workbook."""

import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum

from graftmt.corpus.formats.records import cell_text
from graftmt.corpus.formats.rows import Row, Table
from graftmt.corpus.text import check_unpacked_size
from graftmt.errors import UserError


def read_workbook(file: BinaryIO, name: str, packed_bytes: int) -> Iterator[Table]:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                check_unpacked_size(name, packed_bytes, sum(member.file_size for member in archive.infolist()))
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            titles = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            for title in titles:
                rows = _rows(workbook.get_sheet_by_name(title, load_merged_cells=False))
                yield Table(f"{name}[{title}]" if len(titles) > 1 else name, rows)
    except PasswordError:
        raise UserError(f"{name} is protected by a password. Save a copy without it.") from None
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{name} is not a readable workbook ({error}). Copy its pairs into a new xlsx file.") from None


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return
    # Leading empty columns are left out, yet count when a user numbers the columns.
    margin = [""] * sheet.start[1]
    for number, values in enumerate(sheet.iter_rows(), 1):
        yield number, margin + [value if isinstance(value, str) else cell_text(value) for value in values]
