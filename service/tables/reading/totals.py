"""Rows among the data that are not data: totals, subtotals and notes."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.table import Table
from kernelwright.service.tables.reading.cells import is_value, trimmed, without_missing
from kernelwright.service.tables.reading.labels import SPACES
from kernelwright.service.tables.reading.numbers import complete_readings
from kernelwright.service.tables.reading.options import Reading

_ROUNDING = 0.005
"""How far a total may be from the sum of its rounded parts."""
_FOOT_ROWS = 20
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal|average|mean)\s*:?")
_STATISTIC = re.compile(r"(?i)(min(imum)?|max(imum)?|median|avg|count|n|sd|st(d|\.)? ?dev|std)\.?\s*:?")
_NOTE = re.compile(r"(?i)[#*©`]|(sources?|notes?)\b|\(\d+ rows")
_SUBTOTAL = r"(?i)sub-?total|zwischensumme"
_SUM = rf"{_SUBTOTAL}|\b(?:total[es]?|totaal|sum|all|overall)\b|summe\b|gesamt|ergebnis"


def foot_rows(body: pl.DataFrame, rows: pl.Series, measured: Mask) -> int:
    """How many rows at the end are totals or notes. "Max" may be a name, unless it stands apart or below a total."""
    found = 0
    for count in range(1, min(_FOOT_ROWS + 1, body.height)):
        at = body.height - count
        cells = [cell.strip(SPACES) or None if isinstance(cell, str) else cell for cell in body.row(at)]
        filled = [column for column, cell in enumerate(cells) if cell is not None]
        if not filled or not isinstance(text := cells[filled[0]], str):
            break
        column = filled[0]
        apart = rows[at] > rows[at - 1] + 1 or (column < len(measured) and measured[column])
        if len(filled) == 1:
            if not (_NOTE.match(text) or (body.width > 1 and apart)) or is_value(text) is not False:
                break
        elif not (_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text)) or (trimmed(body[:, column]) == text).sum() > 1:
            break
        if len(filled) == 1 or apart or _TOTAL.fullmatch(text):
            found = count
    return found


def _named_as_sums(body: pl.DataFrame) -> Mask:
    """A label that recurs is a category. Sums reach the top or the foot, which spares searching most tables."""
    named = np.zeros(body.height, dtype=bool)
    for cells in body:
        if cells.dtype == pl.String and pl.concat([cells.head(1), cells.tail(_FOOT_ROWS)]).str.contains(_SUM).any():
            sums = cells.str.contains(_SUM) & (cells.is_unique() | cells.str.contains(_SUBTOTAL))
            named |= sums.fill_null(False).to_numpy()
    return named


def _numbers(body: pl.DataFrame) -> Iterator[Array]:
    for cells in body:
        readings = complete_readings(without_missing(cells)).values() if cells.dtype == pl.String else [cells]
        yield from (numbers.fill_null(0).to_numpy() for numbers in readings)


def sum_rows(body: pl.DataFrame) -> Mask:
    """Rows such as "North Total", if in some column each is the sum of its group or of the whole table."""
    named = _named_as_sums(body)
    if named.any() and named.sum() < (~named).sum():
        for numbers in _numbers(body):
            with np.errstate(all="ignore"):
                running, stated = np.cumsum(np.where(named, 0, numbers)), numbers[named]
                groups = np.diff(running[named], prepend=0)
                agrees = np.isclose(stated, groups, _ROUNDING, 0) | np.isclose(stated, running[-1], _ROUNDING, 0)
            if agrees.all() and np.count_nonzero(numbers[~named]) > len(stated) and stated.any():
                return named
    return np.zeros_like(named)


def note_last_row(table: Table, reading: Reading) -> None:
    """A last row of sums, or of sums and means, with no label is probably a total, but only its owner can say."""
    summed = False
    for column in table.values():
        if isinstance(column, np.ndarray) and column.dtype.kind == "f" and len(column) > 4 and abs(column[-1]) > 0:
            with np.errstate(all="ignore"):
                ratio = np.nansum(column[:-1]) / column[-1]
                is_sum, is_mean = np.isclose(ratio, [1, np.count_nonzero(~np.isnan(column[:-1]))], _ROUNDING, 0)
            if not (is_sum or is_mean):
                return
            summed |= bool(is_sum)
    if summed:
        reading.note("total_row", "The last row is the sum of those above it. It was kept: delete it if it is a total.")
