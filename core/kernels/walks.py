"""Kernels of things that wander in time, and never return to a mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels.base import Scaled
from kernelwright.core.kernels.periodic import Periodic
from kernelwright.core.linalg.distances import Fill


def _shared_time(a: Array, b: Array) -> Array:
    """min(|a|, |b|) on the same side of the origin, and 0 across it."""
    return np.asarray((np.abs(a)[:, None] + np.abs(b) - np.abs(a[:, None] - b)) / 2)


class Brownian(Scaled):
    """A random walk along each number: Σ min(u, u′), with u = (x − the lowest x) / bandwidth."""

    name, homogeneous, analytic, takes_labels, typical_bandwidth = "brownian", True, False, False, 1.0

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        return rows.low

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def owners(self) -> Index:
        return np.arange(self.width)

    @property
    def pair_seconds(self) -> float:
        return 2 * cost.ELEMENTWISE * self.width

    def points(self, x: Array) -> Array:
        return (x - self.origin) / self.bandwidth

    def between(self, queries: Array, sources: Array) -> Fill:
        return lambda rows, columns, out: np.copyto(out, sum(map(_shared_time, queries[rows].T, sources[columns].T)))

    def diagonal(self, points: Array) -> Array:
        return np.asarray(np.abs(points).sum(axis=1))


@dataclass(frozen=True, kw_only=True)
class Seasonal(Scaled):
    """A season whose shape drifts: the periodic kernel times min(t, t′), where t counts periods from the first row."""

    name, analytic, takes_labels, defaults = "seasonal", False, False, Periodic.defaults

    period: float

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        return rows.low

    @cached_property
    def _season(self) -> Periodic:
        return Periodic(bandwidth=self.bandwidth, levels=self.levels, origin=self.origin, period=self.period)

    @property
    def width(self) -> int:
        return self._season.width + 1

    @property
    def owners(self) -> Index:
        return self._season.owners

    @property
    def pair_seconds(self) -> float:
        return self._season.pair_seconds + 3 * cost.ELEMENTWISE

    def points(self, x: Array) -> Array:
        return np.column_stack([self._season.points(x), (x[:, 0] - self.origin[0]) / self.period])

    def between(self, queries: Array, sources: Array) -> Fill:
        season = self._season.between(queries[:, :-1], sources[:, :-1])

        def fill(rows: slice, columns: slice, out: Array) -> None:
            season(rows, columns, out)
            out *= _shared_time(queries[rows, -1], sources[columns, -1])

        return fill

    def diagonal(self, points: Array) -> Array:
        return np.abs(points[:, -1])
