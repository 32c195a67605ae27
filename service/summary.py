"""What a table holds, for someone checking that it was read as they meant."""

from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from kernelwright.core.data.table import Categories, Column, ColumnType, Table, column_type, missing, row_count
from kernelwright.core.report import Notice

_PREVIEW_ROWS = 5
_PREVIEW_LETTERS = 100


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: ColumnType
    missing: int


@dataclass(frozen=True, kw_only=True)
class TableSummary:
    rows: int
    columns: list[ColumnSummary]
    preview: dict[str, list[float | str | None]]
    """The first rows, as an object of columns."""
    notices: list[Notice]
    """What the reader of a file decided or left out."""


SUMMARY = TypeAdapter(TableSummary)


def _preview(column: Column) -> list[float | str | None]:
    if isinstance(column, Categories):
        return [column.levels[code][:_PREVIEW_LETTERS] if code >= 0 else None for code in column.codes[:_PREVIEW_ROWS]]
    head = column[:_PREVIEW_ROWS]
    cells = np.datetime_as_string(head.astype("datetime64[us]"), unit="auto") if head.dtype.kind == "M" else head
    return [cell if present else None for cell, present in zip(cells.tolist(), np.isfinite(head), strict=True)]


def summarise(table: Table, notices: list[Notice]) -> TableSummary:
    return TableSummary(
        rows=row_count(table),
        columns=[ColumnSummary(name, column_type(cells), int(missing(cells).sum())) for name, cells in table.items()],
        preview={name: _preview(cells) for name, cells in table.items()},
        notices=notices,
    )
