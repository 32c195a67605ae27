"""Cuts the table out of the cells below the header."""

import re

import numpy as np
import polars as pl

from kernelwright.core.arrays import Mask
from kernelwright.core.errors import InputError, listed, quoted
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.tables.reading.cells import is_value, trimmed, typed
from kernelwright.service.tables.reading.layout import Layout, shown
from kernelwright.service.tables.reading.options import FileTable, Mark, Reading, named
from kernelwright.service.tables.reading.totals import foot_rows, note_last_row, sum_rows

_YEARS = (1800, 2100)
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d)?|\.\.\.1")
"""What pandas and readr call a nameless first column, when they save it again."""


def _is_row_index(cells: pl.Series) -> bool:
    """Whole numbers, but not years, that never repeat or that mostly count up, as those of joined tables do."""
    numbers = trimmed(cells).cast(pl.Float64, strict=False)
    if numbers.has_nulls() or not (numbers % 1 == 0).all() or numbers.is_between(*_YEARS).all():
        return False
    return numbers.n_unique() == len(numbers) or 2 * (numbers.diff() == 1).sum() >= len(numbers)


def _is_filled(body: pl.DataFrame) -> pl.Series:
    return pl.DataFrame(list(map(trimmed, body))).select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def _repeated_headers(body: pl.DataFrame, layout: Layout) -> Mask:
    """As files that were joined end to end have them."""
    titled = [(body[:, at], name) for at, name in enumerate(layout.names) if name]
    if not (layout.header and layout.measured.any()) or any(cells.dtype != pl.String for cells, _ in titled):
        return np.zeros(body.height, dtype=bool)
    return np.asarray(np.all([trimmed(cells).eq_missing(name).to_numpy() for cells, name in titled], axis=0))


def _comments(body: pl.DataFrame, layout: Layout, labels: set[str]) -> Mask:
    """In a column of labels, "# 1" is one if values stand beside it."""
    found = np.zeros(body.height, dtype=bool)
    if (cells := body[:, 0]).dtype == pl.String and layout.measured.any():
        for at in cells.str.starts_with("#" if layout.measured[0] else "# ").arg_true():
            first, *others = body.row(at)
            is_label = not layout.measured[0] and any(is_value(str(cell)) for cell in others)
            found[at] = is_value(first) is False and not is_label and first not in labels
    return found


def _data_rows(body: pl.DataFrame, layout: Layout, reading: Reading) -> tuple[pl.DataFrame, pl.Series]:
    """Without empty rows, repeated headers, totals and notes; and each row's number in the file."""
    rows = pl.int_range(layout.start + 1, layout.start + 1 + body.height, eager=True)
    if body.height and all(cells.has_nulls() or cells.dtype == pl.String for cells in body):
        used = _is_filled(body)
        if sum(map(bool, layout.names)) == 1:  # A lone column has no other way to show a missing value.
            used = used.cum_max(reverse=True)
        body, rows = body.filter(used), rows.filter(used)
    labels = {level for wanted in reading.model.values() for level in wanted.levels}
    height = body.height - foot_rows(body, rows, layout.measured, labels)
    if height and (gaps := rows[height - 1] - layout.start - height) and not reading.every_row:
        reading.note("empty_rows", f"Empty rows were left out: {gaps:,}, all above row {rows[height - 1]}.")

    def leave_out(found: Mask, code: str, what: str) -> None:
        nonlocal body, rows
        if found.any():
            first = f"the first at row {rows[at := int(found.argmax())]} ({shown(body.row(at))})"
            reading.note(code, f"{what} were left out: {found.sum():,}, {first}.")
            body, rows = body.filter(~found), rows.filter(~found)

    leave_out(np.arange(body.height) >= height, "footer_row", "Totals and notes below the table")
    leave_out(_repeated_headers(body, layout), "repeated_header", "Copies of the header")
    leave_out(_comments(body, layout, labels), "comment_rows", "Comments")
    leave_out(sum_rows(body, labels), "sum_rows", "Totals of other rows")
    if not body.height:
        raise InputError(f"The file has column names ({listed(filter(None, layout.names))}) but no rows below them.")
    return body, rows


def _places(body: pl.DataFrame, layout: Layout, reading: Reading) -> dict[str, int]:
    """The position of each column that holds data."""
    places = {}
    for at, (name, title, cells) in enumerate(zip(layout.names, layout.titles, body, strict=True)):
        if title not in reading.model:
            if not (name and layout.header) and not trimmed(cells).count():
                continue
            if (_SAVED_INDEX.fullmatch(name) or not (name or at)) and body.width > 1 and _is_row_index(cells):
                reading.note("row_index", f"Column {at + 1} has no name and numbers the rows, so it was left out.")
                continue
        if not name:
            reading.note("unnamed_column", f"Column {at + 1} has no name, so it is called {quoted(title)}.")
        places[title] = at
    return places


def cut_out(
    whole: pl.DataFrame, layout: Layout, reading: Reading, marks: set[Mark], usual: Mark | None, full: bool = False
) -> tuple[FileTable, pl.Series]:
    """The table, and the numbers of its rows of data. If `full`, the last of the cells' rows is one, though empty."""
    body, rows = _data_rows(whole, layout, reading)
    places, numbers, not_data = _places(body, layout, reading), rows, []
    if reading.every_row:
        height = rows[-1] - layout.start
        whole = whole.head(height + (full and whole.height == height + 1))
        numbers = pl.int_range(layout.start + 1, layout.start + 1 + whole.height, eager=True)
        if len(numbers) > len(rows):
            other = ~numbers.is_in(rows.implode())
            body = pl.DataFrame([cells.set(other, None) for cells in whole])
            not_data = (other & _is_filled(whole)).arg_true().to_list()
    reading.settings.check_table(len(numbers), len(places))
    table = typed(
        {name: body[:, at] for name, at in places.items()}, reading.wanted(places), numbers, marks, usual, reading
    )
    if not reading.every_row:
        note_last_row(table, reading)
    kept = {name: whole[:, places[name]] for name in named(reading.keep, places, "keep")}
    gaps = np.empty(0, np.intp)
    if numbers[-1] - numbers[0] >= len(numbers):
        gaps = np.repeat(np.arange(1, len(numbers)), np.diff(numbers.to_numpy()) - 1)
    return FileTable(NumberedTable(table, numbers[0], gaps), reading.notices, kept, not_data), rows
