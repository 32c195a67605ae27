"""Rows among the data that are not data: totals, subtotals and notes."""

import re
from collections.abc import Collection
from itertools import tee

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
_FOOT_ROWS = 200
_SUMMARY = re.compile(
    r"(?i)(?:(?P<total>(grand |sub)?totals?|sum|summe|gesamt|totale?|totaal)|(?P<mean>average|mean|avg)"
    r"|min(imum)?|max(imum)?|median|count|n|sd|st(d|\.)? ?dev|std)\.?\s*:?"
)
_NOTE = re.compile(r"(?i)[#*©`]|(sources?|notes?)\b|\(\d+ rows|\W*(end|eof)\b|[/=<\x1a]")
_SUBTOTAL = r"(?i)sub-?total|zwischensumme"
_SUM = rf"{_SUBTOTAL}|\b(?:total[es]?|totaal|sum|all|overall)\b|summe\b|gesamt|ergebnis"
_SUM_STEMS = ["tota", "sum", "all", "gesamt", "ergebnis"]
"""Far quicker to search for."""


def _readings(cells: pl.Series) -> list[pl.Series]:
    return list(complete_readings(without_missing(cells)).values()) if cells.dtype == pl.String else [cells]


def _summarises(numbers: Array) -> tuple[bool, bool]:
    """Whether the last number is the sum of the others, and whether it is their mean, to the digits that it has."""
    above, stated = numbers[:-1], numbers[-1]
    digit = 10.0 ** -len(np.format_float_positional(stated).partition(".")[2])
    with np.errstate(all="ignore"):
        total, count = np.nansum(above), np.count_nonzero(~np.isnan(above))
        return bool(abs(total - stated) <= _ROUNDING * abs(stated)), bool(
            abs(total / count - stated) <= 0.6 * digit + 1e-9 * abs(stated)
        )


def _sums_up(body: pl.DataFrame) -> bool:
    columns = [found for found in map(_readings, body) if found and found[0][-1] is not None]
    return bool(columns) and all(any(any(_summarises(numbers.to_numpy())) for numbers in found) for found in columns)


def foot_rows(body: pl.DataFrame, rows: pl.Series, measured: Mask, labels: Collection[str]) -> int:
    """How many rows at the end are totals or notes. "Max" may be a name, unless it stands apart or below a total."""
    found = 0
    for at in range(body.height - 1, max(0, body.height - _FOOT_ROWS), -1):
        cells = {
            column: text
            for column, cell in enumerate(body.row(at))
            if cell is not None and (text := str(cell).strip(SPACES))
        }
        column, text = next(iter(cells.items()), (0, ""))
        if text in labels or not text:
            break
        kinds = [is_value(cell) for column, cell in cells.items() if measured[column]]
        words, values = kinds.count(False), kinds.count(True)
        apart = rows[at] > rows[at - 1] + 1 or measured[column]
        if _NOTE.match(text) and is_value(text) is False:
            is_note = words >= max(1, values) or (len(cells) == 1 and (body.width > 1 or " " in text))
        else:
            is_note = words > max(1, values) or (
                apart and len(cells) < body.width and not values and is_value(text) is False
            )
        summary = len(cells) > 1 and _SUMMARY.fullmatch(text)
        if not (is_note or (summary and (trimmed(body[:, column]) == text).sum() == 1)):
            break
        if (
            is_note
            or apart
            or (summary and (summary["total"] or (summary["mean"] and at > 1 and _sums_up(body.head(at + 1)))))
        ):
            found = body.height - at
    return found


def _named_as_sums(body: pl.DataFrame, labels: Collection[str]) -> Mask:
    """A label that recurs is a category."""
    named = np.zeros(body.height, dtype=bool)
    for cells in body:
        if cells.dtype == pl.String and cells.str.contains_any(_SUM_STEMS, ascii_case_insensitive=True).any():
            sums = cells.str.contains(_SUM) & (cells.is_unique() | cells.str.contains(_SUBTOTAL))
            named |= (sums & ~cells.is_in(list(labels))).fill_null(False).to_numpy()
    return named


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
    columns = [cells for cells in table.values() if isinstance(cells, np.ndarray) and cells.dtype.kind == "f"]
    first, second = tee(_summarises(cells.view(float)) for cells in columns if len(cells) > 4 and abs(cells[-1]) > 0)
    if all(map(any, first)) and any(is_sum for is_sum, _ in second):
        reading.note("total_row", "The last row is the sum of those above it. It was kept: delete it if it is a total.")
