"""Tables: named columns of numbers, dates or categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.errors import InputError


@dataclass(frozen=True)
class Categories:
    """A column of labels: row i holds `levels[codes[i]]`, or nothing where the code is −1."""

    codes: NDArray[np.int32]
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)


Dates = NDArray[np.datetime64]
Column = Array | Dates | Categories
"""A missing number is NaN and a missing date NaT. Dates count microseconds, in UTC where they had a zone."""
ColumnType = Literal["number", "date", "category"]
Table = Mapping[str, Column]
TableLike = Mapping[str, Column | ArrayLike]


def label(value: str | bool | float) -> str:
    """The text by which a value is known as a category, so that 1 and 1.0 are the same one."""
    if isinstance(value, bool | np.bool):
        return str(value).lower()
    return value if isinstance(value, str) else repr(float(value) + 0.0).removesuffix(".0")


def as_column(values: Column | ArrayLike) -> Column:
    """A column from a list or an array of numbers, dates, text or booleans."""
    if isinstance(values, Categories):
        return values
    array = np.asarray(values.tolist() if isinstance(values, np.ma.MaskedArray) else values)
    if array.ndim != 1:
        raise InputError(f"A column has one dimension, not {array.ndim}.")
    if array.dtype.kind == "M":
        return array.astype("datetime64[us]", copy=False)
    if array.dtype.kind in "fiu":
        return array.astype(np.float64, copy=False)
    # A list is read itself, since among text numpy would spell NaN "nan". NaN, NaT and pandas's NA equal nothing.
    cells = [
        cell if isinstance(same := cell == cell, bool | np.bool) and same else None
        for cell in (values if isinstance(values, list) else array.tolist())
    ]
    if any(isinstance(cell, date) for cell in cells):
        return np.array([_in_utc(cell) for cell in cells], dtype="datetime64[us]")
    if not any(isinstance(cell, str | bool | np.bool) for cell in cells):
        return np.array(cells, dtype=np.float64)
    codes: dict[str, int] = {}
    rows = [-1 if cell is None else codes.setdefault(label(cell), len(codes)) for cell in cells]
    return Categories(np.array(rows, dtype=np.int32), tuple(codes))


def _in_utc(cell: date | None) -> date | None:
    return cell.astimezone(UTC).replace(tzinfo=None) if isinstance(cell, datetime) and cell.tzinfo else cell


def column_type(column: Column) -> ColumnType:
    if isinstance(column, Categories):
        return "category"
    return "date" if column.dtype.kind == "M" else "number"


def missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Categories) else np.isnan(column)


def row_count(table: Table) -> int:
    return len(next(iter(table.values()), ()))
