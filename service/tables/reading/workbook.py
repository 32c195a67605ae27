"""Excel workbooks."""

import io
import re
import zlib
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, SheetVisibleEnum, load_workbook

from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.service.tables.reading.head import HEAD_ROWS, Head
from kernelwright.service.tables.reading.layout import find_layout
from kernelwright.service.tables.reading.options import FileTable, Reading
from kernelwright.service.tables.reading.rows import cut_out

_CELL_BYTES = 64
"""For each place in a sheet's rectangle, filled or not: calamine's cell, and the lists that are made of it."""
_UNCALCULATED = re.compile(rb'<f>(?<!"str"><f>)[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float | bool):
        return str(cell).lower().removesuffix(".0")
    return "" if cell is None else str(cell)


def _cells(sheet: CalamineSheet, most: int | None = None) -> list[list[Any]]:
    """From the sheet's first row, and its first column in use. A merged cell's value holds for all its rows."""
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = [[None] * sheet.width] * top + sheet.to_python(nrows=most, empty_as_none=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges:
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first + 1 : last + 1]:
                row[column - left] = rows[first][column - left]
    return rows[:most]


def _head(sheet: CalamineSheet, reading: Reading) -> Head:
    rows = _cells(sheet, HEAD_ROWS + (reading.options.header_row or 0))
    return Head([list(map(_text, row)) for row in rows], reading)


def _choose_sheet(body: bytes, reading: Reading) -> CalamineSheet:
    book = load_workbook(io.BytesIO(body))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted := reading.options.sheet:
        names = [name for name in book.sheet_names if name.strip().casefold() == wanted.strip().casefold()][:1]
        if not names:
            raise unknown_name("The sheet", wanted, book.sheet_names)
    sheets = [sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).start]
    if not sheets:
        raise InputError(f"The sheet {quoted(wanted)} is empty." if wanted else "Every visible sheet is empty.")
    reading.require_bytes(sum(_CELL_BYTES * sheet.total_height * sheet.width for sheet in sheets))
    tables = [sheet for sheet in sheets if len(sheets) == 1 or _head(sheet, reading).holds_numbers] or sheets
    if len(tables) > 1:
        names = [sheet.name for sheet in tables]
        raise InputError(f"The sheets {listed(names)} each hold data. Say which with sheet={names[0][:60]}.")
    if len(sheets) > 1:
        reading.note("sheet", f"The sheet {quoted(tables[0].name)} was read; the others hold no columns of numbers.")
    return tables[0]


def _serials(archive: ZipFile, name: str) -> list[list[Any]]:
    """A sheet's cells without their formats, so that its dates are numbers of days."""
    with ZipFile(file := io.BytesIO(), "w") as plain:
        for member in dict.fromkeys(archive.namelist()):
            plain.writestr(member, b"<styleSheet/>" if member.lower() == "xl/styles.xml" else archive.read(member))
    return _cells(load_workbook(io.BytesIO(file.getvalue())).get_sheet_by_name(name, load_merged_cells=True))


def _column(name: str, cells: Sequence[Any], measured: bool, reading: Reading) -> pl.Series:
    """As numbers if all are stored so, and otherwise as text with every digit."""
    kinds = set(map(type, cells))
    if timedelta in kinds:
        reading.note("numbers_read", f"Column {quoted(name)} holds durations, which were read as seconds.")
    if measured and kinds <= {float, NoneType}:
        return pl.Series(cells, dtype=pl.Float64)
    if measured and datetime in kinds:  # One spelling is quicker to read.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    texts = pl.Series(list(map(_text, cells)), dtype=pl.String).replace("", None)
    # The added zero keeps a stored 1.234 from passing for 1234 among decimal commas.
    exact = texts.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0") if measured else texts
    return texts.zip_with(pl.Series([type(cell) is str for cell in cells], dtype=pl.Boolean), exact)


def _read(body: bytes, archive: ZipFile, reading: Reading) -> FileTable:
    if "xl/workbook.xml" not in map(str.lower, archive.namelist()):
        raise InputError("The file is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    reading.require_bytes(sum(member.file_size for member in archive.infolist()))
    sheet = _choose_sheet(body, reading)
    layout = find_layout(_head(sheet, reading), reading)
    rows = _cells(sheet)[layout.start :]
    if any(time in map(type, row) for row in rows):  # Of a date before 1900, calamine gives only the time.
        for row, serials in zip(rows, _serials(archive, sheet.name)[layout.start :], strict=True):
            for at in (at for at, days in enumerate(serials) if type(row[at]) is time and type(days) is float):
                row[at] = datetime(1899, 12, 31) + timedelta(serials[at]) if serials[at] < 0 else row[at]
    columns = [
        _column(name, [row[at] for row in rows], layout.measured[at] and at not in layout.spelled, reading)
        for at, name in enumerate(layout.names)
    ]
    parts = (archive.read(member) for member in archive.namelist() if "worksheets/" in member)
    if any(cells.has_nulls() for cells in columns) and any(map(_UNCALCULATED.search, parts)):
        advice = "Open the workbook in a spreadsheet and save it to calculate them."
        reading.note("uncalculated_formulas", f"Some formulas have no saved result, and count as missing. {advice}")
    reading.require_bytes(int(sum(cells.estimated_size() for cells in columns)))
    return cut_out(pl.DataFrame(columns), layout, reading, set(), "point")[0]


def read_workbook(body: bytes, reading: Reading) -> FileTable:
    try:
        with ZipFile(io.BytesIO(body)) as archive:
            return _read(body, archive, reading)
    except (
        BadZipFile,
        CalamineError,
        zlib.error,
        EOFError,
        RuntimeError,
        OSError,
        OverflowError,
        UnicodeError,
    ) as error:
        if "Cell limit exceeded" in str(error):
            raise MemoryError from error
        raise InputError("The workbook is cut short or damaged. Send it again, or save it as CSV.") from error
