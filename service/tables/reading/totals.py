"""Rows among the data that are not data: totals, subtotals and notes."""

import re
from collections.abc import Collection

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
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal)\s*:?")
_MEAN = re.compile(r"(?i)(average|mean|avg)\.?\s*:?")
_STATISTIC = re.compile(r"(?i)(min(imum)?|max(imum)?|median|count|n|sd|st(d|\.)? ?dev|std)\.?\s*:?")
_NOTE = re.compile(r"(?i)[#*©`]|(sources?|notes?)\b|\(\d+ rows")
_SUBTOTAL = r"(?i)sub-?total|zwischensumme"
_SUM = rf"{_SUBTOTAL}|\b(?:total[es]?|totaal|sum|all|overall)\b|summe\b|gesamt|ergebnis"
_SUM_STEMS = ["tota", "sum", "all", "gesamt", "ergebnis"]
"""Far quicker to search for."""


def _sums_up(body: pl.DataFrame, at: int) -> bool:
    """Whether each number in a row is the mean of those above it, to the digits that it has, or their sum."""
    agrees = []
    for cells in body:
        readings = _readings(cells.head(at + 1))
        if readings and readings[0][at] is not None:
            agrees.append(any(_is_summary(numbers.drop_nulls().to_numpy()) for numbers in readings))
    return bool(agrees) and all(agrees)


def _is_summary(numbers: Array) -> bool:
    above, stated = numbers[:-1], numbers[-1]
    digit = 10.0 ** -len(np.format_float_positional(stated).partition(".")[2])
    with np.errstate(all="ignore"):
        is_mean = len(above) > 1 and np.isclose(above.mean(), stated, 1e-9, 0.6 * digit)
        return bool(is_mean or (len(above) > 1 and np.isclose(above.sum(), stated, _ROUNDING, 0)))


def foot_rows(body: pl.DataFrame, rows: pl.Series, measured: Mask, labels: Collection[str]) -> int:
    """How many rows at the end are totals or notes. "Max" may be a name, unless it stands apart or below a total."""
    found = 0
    for count in range(1, min(_FOOT_ROWS + 1, body.height)):
        at = body.height - count
        cells = [cell.strip(SPACES) or None if isinstance(cell, str) else cell for cell in body.row(at)]
        filled = [column for column, cell in enumerate(cells) if cell is not None]
        if not filled or not isinstance(text := cells[filled[0]], str) or text in labels:
            break
        column = filled[0]
        apart = rows[at] > rows[at - 1] + 1 or (column < len(measured) and measured[column])
        if len(filled) == 1:
            if not (_NOTE.match(text) or (body.width > 1 and apart)) or is_value(text) is not False:
                break
        elif (
            not any(word.fullmatch(text) for word in (_TOTAL, _MEAN, _STATISTIC))
            or (trimmed(body[:, column]) == text).sum() > 1
        ):
            break
        if len(filled) == 1 or apart or _TOTAL.fullmatch(text) or (_MEAN.fullmatch(text) and _sums_up(body, at)):
            found = count
    return found


def _named_as_sums(body: pl.DataFrame, labels: Collection[str]) -> Mask:
    """A label that recurs is a category."""
    named = np.zeros(body.height, dtype=bool)
    for cells in body:
        if cells.dtype == pl.String and cells.str.contains_any(_SUM_STEMS, ascii_case_insensitive=True).any():
            sums = cells.str.contains(_SUM) & (cells.is_unique() | cells.str.contains(_SUBTOTAL))
            named |= (sums & ~cells.is_in(list(labels))).fill_null(False).to_numpy()
    return named


def _readings(cells: pl.Series) -> list[pl.Series]:
    return list(complete_readings(without_missing(cells)).values()) if cells.dtype == pl.String else [cells]


def sum_rows(body: pl.DataFrame, labels: Collection[str]) -> Mask:
    """Rows such as "North Total", if in some column each is the sum of its group or of the whole table."""
    named = _named_as_sums(body, labels)
    if named.any() and named.sum() < (~named).sum():
        for numbers in (found.fill_null(0).to_numpy() for cells in body for found in _readings(cells)):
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
