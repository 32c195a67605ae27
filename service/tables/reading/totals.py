"""Rows among the data that are not data: totals, subtotals and notes."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.table import Table
from kernelwright.service.tables.frames import computed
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


def _readings(cells: pl.Series) -> list[pl.Series]:
    return list(complete_readings(without_missing(cells)).values()) if cells.dtype == pl.String else [cells]


def _summarises(numbers: Array) -> tuple[bool, bool]:
    """Whether the last number is the sum of the others, and whether it is their mean, to the digits that it has."""
    above, stated = numbers[:-1], numbers[-1]
    slack = 0.6 * 10.0 ** -len(np.format_float_positional(stated).partition(".")[2])
    with np.errstate(all="ignore"):
        total, count = np.nansum(above), np.count_nonzero(~np.isnan(above))
        return bool(np.isclose(total, stated, _ROUNDING, 0)), bool(np.isclose(total / count, stated, 1e-9, slack))


def _is_summary(body: pl.DataFrame, is_total: bool) -> bool:
    """Of the last row. An "average" must show it in every number; for a "total", one that stands out will do."""
    shown = []
    for found in map(_readings, body):
        if readings := [numbers.to_numpy() for numbers in found if numbers[-1] is not None]:
            outside = is_total and not (
                (readings[0][:-1] <= readings[0][-1]).any() and (readings[0][:-1] >= readings[0][-1]).any()
            )
            shown.append(outside or any(any(_summarises(numbers)) for numbers in readings))
    return not shown or (any(shown) if is_total else all(shown) and body.height > 2)


def _is_note(cells: dict[int, str], measured: Mask, apart: bool) -> bool:
    """Whether a row's cells, by column, are words where the table has values, or a line of text on its own."""
    text, kinds = next(iter(cells.values())), [is_value(cell) for at, cell in cells.items() if measured[at]]
    words, values = kinds.count(False), kinds.count(True)
    if is_value(text) is not False:
        return False
    if _NOTE.match(text):
        return words >= max(1, values) or (len(cells) == 1 and (len(measured) > 1 or " " in text))
    return (words > max(1, values) and (apart or not values)) or (apart and len(cells) < len(measured) and not values)


def foot_rows(body: pl.DataFrame, rows: pl.Series, measured: Mask, labels: Collection[str]) -> int:
    """How many rows at the end are totals or notes. "Max" may be a name, unless it stands apart or below a total."""
    found = 0
    for at in range(body.height - 1, max(0, body.height - _FOOT_ROWS), -1):
        texts = ("" if cell is None else str(cell).strip(SPACES) for cell in body.row(at))
        cells = {column: text for column, text in enumerate(texts) if text}
        column, text = next(iter(cells.items()), (0, ""))
        apart = rows[at] > rows[at - 1] + 1 or measured[column]
        if not cells or text in labels:
            break
        if _is_note(cells, measured, apart):
            found = body.height - at
        elif len(cells) == 1 or not (word := _SUMMARY.fullmatch(text)) or (trimmed(body[:, column]) == text).sum() > 1:
            break
        elif apart or ((word["total"] or word["mean"]) and _is_summary(body.head(at + 1), bool(word["total"]))):
            found = body.height - at
    return found


def _named_as_sums(body: pl.DataFrame, labels: Collection[str]) -> Mask:
    """A label that recurs is a category. Sums reach the top or the foot, unless they are called subtotals."""
    named = np.zeros(body.height, dtype=bool)
    for cells in body:
        if cells.dtype == pl.String and (
            pl.concat([cells.head(1), cells.tail(20)]).str.contains(_SUM).any()
            or computed(cells, pl.first().str.contains("ub-?[tT]otal|UBTOTAL| [tT]otal$").any()).item()
        ):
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
    summed = False
    for found in (_summarises(cells.view(float)) for cells in columns if len(cells) > 4 and abs(cells[-1]) > 0):
        if not any(found):
            return
        summed |= found[0]
    if summed:
        reading.note("total_row", "The last row is the sum of those above it. It was kept: delete it if it is a total.")
