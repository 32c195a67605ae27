"""Columns as numbers: what each feature and the target were at training, and how new rows are encoded to match."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.table import (
    Categories,
    Column,
    ColumnType,
    TableLike,
    as_column,
    column_type,
    label,
    missing,
)
from kernelwright.core.errors import CellError, InputError, listed, quoted, unknown_name
from kernelwright.core.spec import LARGEST, SMALLEST
from kernelwright.core.stored import stored

UNSEEN = -1.0
_EPOCH, _DAY = np.datetime64(0, "us"), np.timedelta64(1, "D")
_HOLDS = {"number": "numbers", "date": "dates", "category": "text"}


def matching_names(table: TableLike, name: str) -> list[str]:
    """The exact name, or else those that differ in letter case or outer spaces."""
    return [name] if name in table else [each for each in table if each.strip().casefold() == name.strip().casefold()]


def find_name(table: TableLike, name: str, role: str) -> str:
    if len(alike := matching_names(table, name)) != 1:
        raise unknown_name(f"{role}: the column", name, table)
    return alike[0]


def read_columns(table: TableLike, names: list[str], role: str) -> list[Column]:
    found = [find_name(table, name, role) for name in names]
    for name, match in zip(names, found, strict=True):
        if match != name and found.count(match) > 1:
            raise unknown_name(f"{role}: the column", name, table)
    columns = [as_column(table[name]) for name in found]
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            lengths = f"{quoted(name)} has {len(column)} rows and {quoted(names[0])} has {len(columns[0])}"
            raise InputError(f"{role}: {lengths}. All columns must be as long.")
    return columns


def numbers(name: str, column: Column) -> Array:
    """Numbers as they are, dates as days since 1970, categories as their ranks in sorted order; NaN where missing."""
    if isinstance(column, Categories):
        return np.append(np.argsort(np.argsort(np.array(column.levels, dtype=object))), np.nan)[column.codes]
    if column.dtype.kind == "M":
        return np.asarray((column.astype("datetime64[us]", copy=False) - _EPOCH) / _DAY)
    floats = column.astype(np.float64, copy=False)
    if len(floats) and (np.fmax.reduce(floats) > LARGEST or np.fmin.reduce(floats) < -LARGEST):
        row = int(np.argmax(np.abs(floats) > LARGEST))
        raise CellError(f"{quoted(name)} holds {floats[row]:g} in ", row, f": numbers must be within ±{LARGEST:g}.")
    return floats


def as_categories(column: Column) -> Categories:
    """Numbers read as labels: a file's column of the categories "1" and "2" arrives as numbers."""
    if isinstance(column, Categories):
        return column
    present = ~missing(column)
    distinct, positions = np.unique(column[present], return_inverse=True)
    codes = np.full(len(column), -1, dtype=np.int32)
    codes[present] = positions
    if column.dtype.kind == "M":
        return Categories(codes, tuple(np.datetime_as_string(distinct.astype(np.datetime64), unit="auto").tolist()))
    return Categories(codes, tuple(map(label, distinct.tolist())))


def used_levels(column: Categories, rows: Mask | slice = slice(None)) -> tuple[str, ...]:
    counts = np.bincount(column.codes[rows] + 1, minlength=len(column.levels) + 1)[1:]
    return tuple(sorted(column.levels[code] for code in np.flatnonzero(counts)))


def _recoded(column: Column, codes: dict[str, float]) -> Array:
    labels = as_categories(column)
    return np.array([*(codes.get(level, UNSEEN) for level in labels.levels), np.nan])[labels.codes]


def _same_type(name: str, column: Column, expected: ColumnType) -> Array:
    if column_type(column) != expected and not (absent := missing(column)).all():
        row, found = int(absent.argmin()), _HOLDS[column_type(column)]
        if isinstance(column, Categories):
            odd = [not is_number(level) for level in column.levels] if expected == "number" else []
            row = int(np.append(odd, False)[column.codes].argmax()) if any(odd) else row
            found += f", such as {quoted(column.levels[column.codes[row]])}"
        raise CellError(f"{quoted(name)} must hold {_HOLDS[expected]}, as in training, but has {found} in ", row, ".")
    return numbers(name, column)


def _uncoded(values: Array, codes: tuple[float, ...]) -> Array:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


@stored("feature")
@dataclass(frozen=True)
class Feature:
    name: str
    type: ColumnType
    low: float
    high: float
    """The training range, encoded."""
    levels: tuple[str, ...] = ()
    """A category's labels, sorted. A label's code is its position here."""
    fill: float | None = None
    """What stands in a gap. Without one, a row that lacks the feature has no answer."""
    missing_codes: tuple[float, ...] = ()
    optional: bool = False
    """A group's column may be left out, for rows of a new group, and an exposure's, for the rates."""

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {level: code for code, level in enumerate(self.levels)}

    def encode(self, column: Column) -> Array:
        if self.type == "category":
            return _recoded(column, self._codes)
        return self.uncoded(_same_type(self.name, column, self.type))

    def uncoded(self, values: Array) -> Array:
        return _uncoded(values, self.missing_codes)


def checked_exposures(name: str, exposures: Array) -> Array:
    if (exposures < 0).any():
        row = int(np.argmax(exposures < 0))
        raise CellError(f"exposure: {quoted(name)} holds {exposures[row]:g} in ", row, ", and must be 0 or more.")
    return exposures


def rates(name: str, y: Array, exposures: Array) -> Array:
    """NaN where there was no exposure: such a row tells nothing."""
    if (impossible := (exposures < SMALLEST) & (y > 0)).any():
        row = int(np.argmax(impossible))
        raise CellError(f"exposure: {quoted(name)} is 0 in ", row, f", where the target is {y[row]:g}.")
    return y / np.where(exposures >= SMALLEST, exposures, np.nan)


@stored("target")
@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, ...] | None = None
    """A classifier's labels, in the order of their codes. Of two, the positive one is last."""
    missing_codes: tuple[float, ...] = ()

    def encode(self, column: Column) -> Array:
        if self.classes is None:
            return _uncoded(_same_type(self.name, column, "number"), self.missing_codes)
        encoded = _recoded(column, {name: code for code, name in enumerate(self.classes)})
        if (encoded == UNSEEN).any():
            row = int(np.argmax(encoded == UNSEEN))
            raise CellError(f"{quoted(self.name)} has a label in ", row, f" that is not among {listed(self.classes)}.")
        return encoded
