"""The first pass: a random sample of the rows, and the rare rows that an encoder must see."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernelwright.core.arrays import Index
from kernelwright.core.data.features import as_categories, find_name
from kernelwright.core.data.joining import join_tables, take_rows
from kernelwright.core.data.table import Categories, Column, Table, missing
from kernelwright.core.data.text_columns import MAX_LEVELS
from kernelwright.core.errors import CellError
from kernelwright.core.spec import FitSpec
from kernelwright.core.streaming.passes import Source, chunks, total

_WITNESSES = 3
"""Of each label and each extreme: enough to show that it recurs, as a class or a missing value's code does."""
_ENOUGH = 0.9
"""Where a smaller share of the rows is usable, the sample is drawn again."""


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


def _usable(rows: Picked, spec: FitSpec) -> Index:
    """About those that a fit would keep. A column with no value may not be a feature."""
    gaps = {name: missing(column) for name, column in rows.table.items()}
    needed = [gaps[find_name(gaps, name, role)] for role, name in spec.roles.items() if role != "group"]
    needed += [each for each in gaps.values() if not spec.keeps_gaps and not each.all()]
    if spec.weights and isinstance(weights := rows.table[find_name(gaps, spec.weights, "weights")], np.ndarray):
        needed.append(weights == 0)
    return np.flatnonzero(~np.logical_or.reduce(needed))


def _witnesses(rows: Picked, spec: FitSpec) -> Picked:
    rows = rows.take(_usable(rows, spec))
    labelled = {find_name(rows.table, name, "categories") for name in spec.categories or []}
    labelled |= {find_name(rows.table, spec.group, "group")} if spec.group else set()
    return rows.take(np.unique(np.concatenate([_rare(each, name in labelled) for name, each in rows.table.items()])))


@dataclass(frozen=True)
class _Survey:
    spec: FitSpec
    usable: int
    samples: list[Picked]
    witnesses: Picked

    def __add__(self, other: "_Survey") -> "_Survey":
        witnesses = _witnesses(Picked.join([self.witnesses, other.witnesses]), self.spec)
        return _Survey(self.spec, self.usable + other.usable, self.samples + other.samples, witnesses)


def _surveyed(source: Source, spec: FitSpec, share: float, chunk: slice) -> _Survey:
    usable = _usable(rows := read_chunk(source, chunk), spec)
    drawn = usable[np.random.default_rng(chunk.start).random(len(usable)) < share]
    return _Survey(spec, len(usable), [rows.take(drawn)], _witnesses(rows, spec))


def survey(source: Source, spec: FitSpec, size: int) -> tuple[Picked, Picked]:
    """About `size` usable rows, drawn at random; and rows with each label, each extreme and each kind of gap."""
    found = total(partial(_surveyed, source, spec, size / source.rows), source)
    if not found.usable:  # The fit will say why.
        return (first := read_chunk(source, chunks(source)[0])), first
    if found.usable < _ENOUGH * source.rows:
        found = total(partial(_surveyed, source, spec, size / found.usable), source)
    return Picked.join(found.samples), found.witnesses
