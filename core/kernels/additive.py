"""Kernels that give each feature a curve of its own, or each label an offset."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index, Matrix
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels.base import Derivatives, Scaled
from kernelwright.core.kernels.dot import Linear
from kernelwright.core.linalg.distances import Fill

_RAMPS = 8
"""For each feature. Sixteen are no more accurate on real tables, and slower."""


@dataclass(frozen=True, kw_only=True)
class Additive(Linear):
    """G, or G + G²/2 at degree 2, where G = Σ g(x, x′) / bandwidth² over the features.

    A number's g is a Brownian motion with straight lines between its octiles: the sum of the products of ramps that
    rise from one to the next. A category's is its indicators'. G² holds every interaction of two features.
    """

    name, homogeneous, typical_bandwidth = "additive", False, 6.0
    defaults: ClassVar[dict[str, float | None]] = {"degree": 2}

    degree: int

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        """For each ramp or indicator: its feature, start, length, height and mean."""
        parts = []
        for feature, (column, levels) in enumerate(zip(rows.x.T, rows.levels, strict=True)):
            if levels:
                starts, lengths = np.arange(float(levels)), np.zeros(levels)
                means, heights = np.bincount(column.astype(np.intp), minlength=levels) / len(column), np.ones(levels)
            else:
                knots = np.unique(np.quantile(column, np.linspace(0, 1, _RAMPS + 1), method="lower"))
                starts, lengths = knots[: max(len(knots) - 1, 1)], np.diff(knots) if len(knots) > 1 else np.ones(1)
                ramps = ((column[:: len(column) // 5_000 + 1, None] - starts) / lengths).clip(0, 1)
                means, shares = ramps.mean(axis=0), lengths / lengths.sum()
                heights = np.sqrt(shares / (shares @ ramps.var(axis=0) or 1)) * rows.scales[feature]
            parts.append([np.full(len(starts), feature), starts, lengths, heights, means])
        return np.hstack(parts)

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def owners(self) -> Index:
        return np.asarray(self.origin[0], np.intp)

    def points(self, x: Array) -> Array:
        _, starts, lengths, heights, means = self.origin
        gaps = x.take(self.owners, axis=1) - starts
        ramps = np.divide(gaps.clip(0, lengths), lengths, out=(gaps == 0).astype(np.float64), where=lengths > 0)
        ramps -= means
        ramps *= heights / self.bandwidth[self.owners]
        return np.asarray(ramps)

    def _of_products(self, products: Matrix, derivative: bool = False) -> Matrix:
        if self.degree == 1:
            return super()._of_products(products, derivative)
        if derivative:
            return np.add(products, 1, out=products)
        factors = products / 2
        factors += 1
        return np.multiply(products, factors, out=products)

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        _, starts, lengths, heights, _ = self.origin
        gaps = x.take(self.owners, axis=1) - starts
        rises = ((gaps >= 0) & (gaps < lengths)) * heights / np.where(lengths > 0, lengths, 1)
        by_ramp = rises * self._gradients(self.points(x), sources, coefficients, self.width)
        return self.by_feature(by_ramp) / self.bandwidth


class Group(Scaled):
    """Σ [x = x′] / bandwidth²: an independent offset for each value of each feature."""

    name, homogeneous, typical_bandwidth = "group", True, 1.0

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def owners(self) -> Index:
        return np.arange(0)

    @property
    def pair_seconds(self) -> float:
        return cost.ELEMENTWISE * self.width

    def points(self, x: Array) -> Array:
        return x

    def between(self, queries: Array, sources: Array) -> Fill:
        def fill(rows: slice, columns: slice, out: Array) -> None:
            out.fill(0)
            for feature, variance in enumerate(self.bandwidth**-2):
                out += variance * (queries[rows, feature, None] == sources[columns, feature])

        return fill

    def diagonal(self, points: Array) -> Array:
        return np.full(len(points), np.sum(self.bandwidth**-2))

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        return np.zeros(x.shape)

    def linearised(self, points: Array, dtype: type) -> tuple[Matrix, Derivatives]:
        pairs = zip(points.T, self.bandwidth**-2, strict=True)
        matrices: Matrix = np.array([np.multiply(x[:, None] == x, variance, dtype=dtype) for x, variance in pairs])
        return matrices.sum(axis=0), lambda weights, alpha: (
            -2 * matrices.reshape(len(matrices), -1) @ weights.ravel(),
            -2 * (matrices @ alpha).T,
        )
