"""The first pass: a random sample of the rows, and the rare rows that an encoder must see."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernelwright.core.arrays import Index
from kernelwright.core.data.features import as_categories, find_name
from kernelwright.core.data.joining import join_tables, take_rows
from kernelwright.core.data.table import Categories, Column, Table, missing
from kernelwright.core.data.text_columns import MAX_LEVELS
from kernelwright.core.errors import CellError
from kernelwright.core.spec import FitSpec
from kernelwright.core.streaming.passes import Source, total

_WITNESSES = 3
"""Of each label and each extreme: enough to show that it recurs, as a class or a missing value's code does."""


@dataclass(frozen=True)
class Picked:
    """Some rows, with their positions in the whole table."""

    table: Table
    positions: Index

    def take(self, rows: Index) -> "Picked":
        return Picked(take_rows(self.table, rows), self.positions[rows])

    @staticmethod
    def join(parts: list["Picked"]) -> "Picked":
        """In the table's order, with each row once."""
        whole = Picked(join_tables(part.table for part in parts), np.concatenate([part.positions for part in parts]))
        return whole.take(np.unique(whole.positions, return_index=True)[1])

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """A faulty cell is named by its row in the whole table."""
        try:
            yield
        except CellError as error:
            if error.table != "data":
                raise
            raise CellError(error.args[0], int(self.positions[error.row]), error.args[2]) from None


def read_chunk(source: Source, chunk: slice) -> Picked:
    return Picked(source.read(chunk), np.arange(chunk.start, chunk.stop))


def _rare(column: Column, labelled: bool) -> Index:
    """A few rows of each label, or at each end; and a few gaps. An id stops at one label past those allowed."""
    gaps = missing(column)
    present = np.flatnonzero(~gaps)
    if labelled or isinstance(column, Categories):
        codes = as_categories(column).codes[present]
        order = np.argsort(codes, kind="stable")
        ordered = codes[order]
        firsts = np.arange(len(order)) - ordered.searchsorted(ordered) < _WITNESSES
        chosen = order[firsts & (np.cumsum(np.diff(ordered, prepend=-1) > 0) <= MAX_LEVELS + 1)]
    else:
        values, ends = column[present], min(_WITNESSES, len(present))
        order = np.argpartition(values, [ends - 1, -ends]) if ends else present
        chosen = np.append(order[:ends], order[len(order) - ends :])
    return np.append(present[chosen], np.flatnonzero(gaps)[:_WITNESSES])


def _witnesses(rows: Picked, spec: FitSpec) -> Picked:
    """Among the rows that a fit would keep."""
    table = rows.table
    roles = {role: find_name(table, name, role) for role, name in spec.roles.items()}
    labelled = {find_name(table, name, "categories") for name in spec.categories or []} | {roles.get("group")}
    needed = [name for role, name in roles.items() if role != "group"] if spec.keeps_gaps else table
    kept = np.flatnonzero(~np.logical_or.reduce([missing(table[name]) for name in needed]))
    rare = [_rare(column, name in labelled) for name, column in take_rows(table, kept).items()]
    return rows.take(kept[np.unique(np.concatenate(rare))])


@dataclass(frozen=True)
class _Survey:
    spec: FitSpec
    samples: list[Picked]
    witnesses: Picked

    def __add__(self, other: "_Survey") -> "_Survey":
        witnesses = _witnesses(Picked.join([self.witnesses, other.witnesses]), self.spec)
        return replace(self, samples=self.samples + other.samples, witnesses=witnesses)


def _surveyed(source: Source, spec: FitSpec, size: int, chunk: slice) -> _Survey:
    rows, count = read_chunk(source, chunk), chunk.stop * size // source.rows - chunk.start * size // source.rows
    drawn = np.random.default_rng(chunk.start).choice(len(rows.positions), count, replace=False)
    return _Survey(spec, [rows.take(drawn)], _witnesses(rows, spec))


def survey(source: Source, spec: FitSpec, size: int) -> tuple[Picked, Picked]:
    """Up to `size` rows, drawn evenly from every chunk; and rows with each label, each extreme and each kind of gap."""
    found = total(partial(_surveyed, source, spec, min(size, source.rows)), source)
    return Picked.join(found.samples), found.witnesses
