"""A kernel with its bandwidths: how encoded rows become the points that it compares."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.ridge.kernels import DOT_OFFSETS, RADIAL, Dot, PositiveKernel
from kernelwright.core.stored import stored

_MOST_INDICATORS = 32
"""Past this many levels, comparing codes costs a radial kernel less than a column for each level does."""
_ORIGIN_ROWS = 1_000


@stored("space")
@dataclass(frozen=True)
class Space:
    """A point holds the numeric features, then the categories as indicators, then the many-levelled ones as codes.

    Indicators are scaled so that two different categories lie at u = 1 / bandwidth. Unseen ones have their own.
    """

    name: str
    degree: int | None
    """The polynomial kernel's."""
    bandwidth: Array
    levels: tuple[int, ...]
    origin: Array
    """Each numeric feature's centre, then for a dot-product kernel each indicator's."""

    @staticmethod
    def of(rows: Rows, name: str, bandwidth: Array, degree: int | None = None) -> "Space":
        """Dot-product kernels centre on the weighted mean. For the others any origin among the rows keeps precision."""
        numeric = np.array(rows.levels) == 0
        if name in RADIAL:
            some = np.sort(rows.x[:: len(rows) // _ORIGIN_ROWS + 1, numeric], axis=0)
            return Space(name, None, bandwidth, rows.levels, some[len(some) // 2])
        shares = rows.w / rows.w.sum()
        means = [(rows.x[0] + shares @ (rows.x - rows.x[0]))[numeric]]
        for column in np.flatnonzero(~numeric):
            means.append(np.bincount(rows.x[:, column].astype(np.intp) + 1, shares, rows.levels[column] + 1))
        return Space(name, degree, bandwidth, rows.levels, np.concatenate(means))

    def at(self, bandwidth: Array) -> "Space":
        return Space(self.name, self.degree, bandwidth, self.levels, self.origin)

    @property
    def radial(self) -> bool:
        return self.name in RADIAL

    @cached_property
    def kernel(self) -> PositiveKernel:
        if not self.radial:
            return Dot(DOT_OFFSETS[self.name], self.degree or 1)
        if not self._coded:
            return RADIAL[self.name]
        mismatches = tuple((1 / self.bandwidth[self._coded]) ** self._power)
        return replace(RADIAL[self.name], reach=np.inf, mismatches=mismatches)

    @cached_property
    def numeric(self) -> Index:
        """The features that are a point's first columns."""
        return np.flatnonzero(np.array(self.levels) == 0)

    @cached_property
    def width(self) -> int:
        return len(self.levels) + sum(self.levels[column] for column in self._indicated)

    @property
    def _power(self) -> int:
        return RADIAL[self.name].power if self.radial else 2

    @cached_property
    def _coded(self) -> list[int]:
        return [column for column, count in enumerate(self.levels) if self.radial and count > _MOST_INDICATORS]

    @cached_property
    def _indicated(self) -> list[int]:
        return [column for column, count in enumerate(self.levels) if count and column not in self._coded]

    def points(self, x: Array) -> Array:
        """Shape (rows, `width`)."""
        if not any(self.levels):
            return (x - self.origin) / self.bandwidth
        points, start = np.zeros((len(x), self.width)), len(self.numeric)
        points[:, :start] = (x[:, self.numeric] - self.origin[:start]) / self.bandwidth[self.numeric]
        for column in self._indicated:
            part = slice(start, start + self.levels[column] + 1)
            points[np.arange(len(x)), start + 1 + x[:, column].astype(np.intp)] = 1
            if not self.radial:
                points[:, part] -= self.origin[part]
            points[:, part] /= 2 ** (1 / self._power) * self.bandwidth[column]
            start = part.stop
        points[:, start:] = x[:, self._coded]
        return points
