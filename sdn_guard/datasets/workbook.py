"""The table in an Excel or OpenDocument workbook."""

import csv
import io
import zipfile
from pathlib import Path

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from sdn_guard.errors import UserError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_UNPACKED_BYTES = 1 << 30


def as_csv(path: Path) -> str:
    """Each line has the number of its row in the sheet."""
    _check_size(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(each.name, load_merged_cells=False)
                for each in book.sheets_metadata
                if each.visible == SheetVisibleEnum.Visible
            ]
    except CalamineError as error:
        raise UserError(f"cannot read {path} as a workbook: {error}") from error
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if not tables:
        raise UserError(f"{path} is not a table: no sheet has several rows and columns")
    if len(tables) > 1:
        names = ", ".join(sheet.name for sheet in tables)
        raise UserError(f"{path} has tables on the sheets {names}: hide all but the one to read")
    text = io.StringIO()
    top, _ = tables[0].start or (0, 0)
    text.write("\n" * top)
    csv.writer(text, lineterminator="\n").writerows(
        map(_spelt, row) for row in tables[0].to_python()
    )
    return text.getvalue()


def _spelt(cell: object) -> object:
    """Excel keeps 1 as 1.0, and a cell may be wrapped over lines."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell


def _check_size(path: Path) -> None:
    with path.open("rb") as file:
        members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB: save it as CSV")
