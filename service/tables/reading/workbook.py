"""Excel workbooks."""

import fastexcel
import polars as pl

from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.service.tables.reading.layout import HEAD_ROWS, Head, as_text, cut_out, find_layout
from kernelwright.service.tables.reading.options import FileTable, Reading
from kernelwright.service.tables.reading.workbook_size import check_workbook


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _head(cells: pl.DataFrame) -> Head:
    return Head.of([list(row) for row in cells.head(HEAD_ROWS).fill_null("").rows()])


def _holds_table(cells: pl.DataFrame) -> bool:
    """Whether it has a column of numbers or dates, which a sheet of notes has not."""
    head = _head(cells)
    return bool((head.values[:, head.measured].sum(axis=0) > 1).any())


def _choose_sheet(book: fastexcel.ExcelReader, reading: Reading) -> tuple[str, pl.DataFrame]:
    if wanted := reading.options.sheet:
        names = [name for name in book.sheet_names if name.strip().casefold() == wanted.strip().casefold()]
        if not names:
            raise unknown_name("The sheet", wanted, book.sheet_names)
        return names[0], _load(book, names[0], "string")
    loaded = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names)
    sheets = {sheet.name: sheet.to_polars() for sheet in loaded if sheet.visible == "visible" and sheet.width}
    if not sheets:
        raise InputError("The workbook has no visible sheet with anything in it.")
    tables = [name for name, cells in sheets.items() if len(sheets) == 1 or _holds_table(cells)] or list(sheets)
    if len(tables) > 1:
        raise InputError(f"The sheets {listed(tables)} each hold data. Say which with sheet={tables[0][:60]}.")
    if len(sheets) > 1:
        reading.note("sheet", f"The sheet {quoted(tables[0])} was read; the others hold no columns of numbers.")
    return tables[0], sheets[tables[0]]


def _merge(text: pl.Series, numbers: pl.Series, stored: pl.Series | None, spelled: bool) -> pl.Series:
    """A column as numbers if all are stored so, else as text with every digit: the reader's has nine decimals."""
    is_stored = (numbers if stored is None else stored).is_not_null() & ~text.str.contains("^(true|false|0[0-9]+)$")
    is_stored = is_stored.fill_null(False)
    if spelled:
        return text
    if is_stored.sum() == text.count():
        return numbers.alias(text.name)
    # The added zero keeps a stored 1.234 from passing for 1234 among decimal commas.
    exact = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    return exact.zip_with(is_stored, text).alias(text.name)


def read_workbook(body: bytes, reading: Reading) -> FileTable:
    check_workbook(body, reading)
    try:
        book = fastexcel.read_excel(body)
        name, text = _choose_sheet(book, reading)
        layout = find_layout(_head(text), reading)
        text, numbers = text.slice(layout.start), _load(book, name, "float").slice(layout.start)
        # Read as numbers, a text cell "1.234" looks like a stored number. Only stored ones can be read as booleans.
        doubtful = text.select(pl.any_horizontal(pl.all().str.contains("[0-9],[0-9]|^[0-9]{16,}$").any())).item()
        stored = list(_load(book, name, "boolean").slice(layout.start)) if doubtful else [None] * text.width
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise InputError("The workbook is damaged. Save it again as xlsx, or as CSV.") from error
    spelled = [at in as_text(layout, reading) for at in range(text.width)]
    cells = pl.DataFrame([_merge(*column) for column in zip(text, numbers, stored, spelled, strict=True)])
    return cut_out(cells, layout, reading, set(), "point")[0]
