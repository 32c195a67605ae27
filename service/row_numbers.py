"""A table's rows as its file numbers them, so that an error names the row that its reader sees."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from kernelwright.core.arrays import Index
from kernelwright.core.data.table import Column, Table
from kernelwright.core.errors import CellError, InputError


class NumberedTable(dict[str, Column]):
    """`first` is the first row's number. `gaps` has, for each row that was left out, the position of the next."""

    def __init__(self, columns: Table, first: int, gaps: Index | None = None) -> None:
        super().__init__(columns)
        self.first, self.gaps = first, np.empty(0, np.intp) if gaps is None else gaps

    def number(self, position: int) -> int:
        return self.first + position + int(np.searchsorted(self.gaps, position, "right"))


def numbering(table: Table) -> Callable[[int], int] | None:
    """None where a row's number is its position."""
    return table.number if isinstance(table, NumberedTable) and (table.first or len(table.gaps)) else None


@contextmanager
def naming_rows(data: object, test: Table | None = None, holdout: Table | None = None) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        if not isinstance(table := {"data": data, "test": test, "cv.data": holdout}.get(error.table), NumberedTable):
            raise
        source = "" if error.table == "data" else f" of {error.table}"
        raise InputError(error.stated(f"row {table.number(error.row)}{source}")) from None
