"""Tables one after another, as one table; and some rows of a table."""

from collections.abc import Iterable, Sequence

import numpy as np

from kernelwright.core.arrays import Index
from kernelwright.core.data.table import Categories, Column, ColumnType, Table, as_column, column_type, missing


def _empty(kind: ColumnType, rows: int) -> Column:
    if kind == "category":
        return Categories(np.full(rows, -1, np.int32), ())
    return np.full(rows, np.datetime64("NaT", "us") if kind == "date" else np.nan)


def _merged(parts: Sequence[Categories]) -> Categories:
    """Labels are numbered in the order in which the parts bring them."""
    levels: dict[str, int] = {}
    codes = [
        np.array([*(levels.setdefault(level, len(levels)) for level in part.levels), -1], np.int32)[part.codes]
        for part in parts
    ]
    return Categories(np.concatenate(codes), tuple(levels))


def _joined(parts: Sequence[Column]) -> Column | None:
    """None where the types clash. A part with no value fits any type."""
    kinds = {column_type(part) for part in parts if not missing(part).all()} or {column_type(parts[0])}
    if len(kinds) > 1:
        return None
    [kind] = kinds
    typed = [part if column_type(part) == kind else _empty(kind, len(part)) for part in parts]
    if kind == "category":
        return _merged([part for part in typed if isinstance(part, Categories)])
    return as_column(np.concatenate([part for part in typed if not isinstance(part, Categories)]))


def join_tables(tables: Iterable[Table]) -> Table:
    """The columns that all have, with one type. Each one's parts are let go once it is joined."""
    parts, whole = [dict(table) for table in tables], dict[str, Column]()
    for name in list(parts[0]):
        if all(name in part for part in parts) and (column := _joined([part.pop(name) for part in parts])) is not None:
            whole[name] = column
    return whole


def take_rows(table: Table, rows: Index | slice) -> Table:
    """With only the labels that these rows have."""

    def taken(column: Column) -> Column:
        if not isinstance(column, Categories):
            return column[rows]
        used, codes = np.unique(np.append(column.codes[rows], -1), return_inverse=True)
        return Categories(codes[:-1].astype(np.int32) - 1, tuple(column.levels[code] for code in used[1:].tolist()))

    return {name: taken(column) for name, column in table.items()}
