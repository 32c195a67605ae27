"""The training rows of a table that is read a chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.encoder import Encoder
from kernelwright.core.data.features import find_name, rates
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.data.training import read_weights
from kernelwright.core.data.wild import STRUCTURE, wild_rows
from kernelwright.core.estimator import Predictor
from kernelwright.core.fitting import LISTED_ROWS
from kernelwright.core.streaming.passes import Source, Sums, by_chunk, total, total_of_tasks
from kernelwright.core.streaming.survey import Picked, read_chunk

_SUSPECTS = 100
"""Enough to tell a share of a third from one of a tenth."""


def foreseen(rows: Rows, judge: Predictor) -> bool:
    """Whether the rows that lie wild of a fit are detail that it lacks: their nearest rows then miss it likewise."""
    predicted = np.nan_to_num(judge.predict(rows.x))
    residuals, labels = rows.y - predicted, np.array(rows.levels) > 0
    suspects, agree = np.flatnonzero(wild_rows(residuals, predicted)), []
    for row in suspects[sample(len(suspects), _SUSPECTS)]:
        gaps = (rows.x - rows.x[row]) / rows.scales
        distances = np.square(np.where(labels, gaps != 0, gaps)).sum(axis=1)
        distances[row] = np.inf
        agree.append(abs(residuals[distances.argmin()] / residuals[row] - 1) < 0.5)
    return sum(agree) >= STRUCTURE * len(agree) > 0


@dataclass(frozen=True)
class Census:
    used: int
    """The complete rows. Those that are wild or weigh nothing are among them, but not in the sums."""
    counted: int
    weight: float
    weighted_target: float
    wild: int
    first_wild: Index

    def __add__(self, other: "Census") -> "Census":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "first_wild"}
        return Census(**sums, first_wild=np.append(self.first_wild, other.first_wild)[:LISTED_ROWS])


@dataclass(frozen=True)
class Stream:
    source: Source
    encoder: Encoder
    weights: str | None
    judge: Predictor | None = None
    """A robust fit on a sample. The rows that lie wild of it are left out."""
    maps: tuple[Callable[[Rows], Rows], ...] = ()

    def mapped(self, function: Callable[[Rows], Rows]) -> "Stream":
        """The function must pickle."""
        return replace(self, maps=(*self.maps, function))

    def _complete(self, picked: Picked) -> tuple[Rows, Index]:
        """With their positions."""
        table, encoder = picked.table, self.encoder
        with picked.naming_rows():
            x = encoder.filled(encoder.encode(table))
            y = encoder.target.encode(table[encoder.target.name])
            w: Array | None = None
            if self.weights:
                w = read_weights(self.weights, table[find_name(table, self.weights, "weights")])
            if encoder.exposure:
                exposures = encoder.exposures(table, "data")
                y = rates(encoder.exposure.name, y, exposures)
                w = exposures * (1 if w is None else w) if encoder.counts else w
        rows = Rows(x, y, w, encoder.levels)
        complete = ~np.isnan(x.sum(axis=1) + y + rows.w)
        return (rows, picked.positions) if complete.all() else (rows.take(complete), picked.positions[complete])

    def counted(self, picked: Picked) -> tuple[Rows, Index, Census]:
        """The rows that count for a fit, before any map, and their positions."""
        rows, positions = self._complete(picked)
        used, wild = len(rows), np.zeros(len(rows), dtype=np.bool_)
        if self.judge and used:
            predicted = self.judge.predict(rows.x)
            wild = wild_rows(np.nan_to_num(rows.y - predicted), np.nan_to_num(predicted))
        kept = (rows.w > 0) & ~wild
        rows, first = rows if kept.all() else rows.take(kept), positions[wild][:LISTED_ROWS]
        census = Census(used, len(rows), float(rows.w.sum()), float(rows.w @ rows.y), int(wild.sum()), first)
        return rows, positions[kept], census

    def applied(self, rows: Rows) -> Rows:
        for function in self.maps if len(rows) else ():
            rows = function(rows)
        return rows

    def _census_of(self, chunk: slice) -> Census:
        return self.counted(read_chunk(self.source, chunk))[2]

    def census(self) -> Census:
        return total(self._census_of, self.source)

    def _task(self, function: Callable[[Iterator[Rows]], Sums], chunks: list[slice]) -> Sums:
        return function(self.applied(self.counted(read_chunk(self.source, chunk))[0]) for chunk in chunks)

    def total_of_tasks(self, function: Callable[[Iterator[Rows]], Sums], size: float) -> Sums:
        """One pass, in which the function adds up a few chunks at a time. A chunk may have no row left."""
        return total_of_tasks(partial(self._task, function), self.source, size)

    def total(self, function: Callable[[Rows], Sums], size: float = 0) -> Sums:
        return self.total_of_tasks(partial(by_chunk, function), 2 * size)
