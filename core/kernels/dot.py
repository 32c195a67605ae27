"""Kernels of the product z·z′, where z = (x − mean) / bandwidth. They have finite rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index, Matrix
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels.base import Derivatives, Scaled, indicators
from kernelwright.core.kernels.stationary import Tiled
from kernelwright.core.linalg.distances import Fill
from kernelwright.core.linalg.tiles import kernel_sums

_HUGE = 1e150
"""A kernel value whose square would overflow."""


class Linear(Scaled):
    """z·z′. A point holds the numeric features, then each category's indicators over √2."""

    name, homogeneous, typical_bandwidth = "linear", True, 1.0

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        numeric, shares = np.array(rows.levels) == 0, rows.w / rows.w.sum()
        means = [(rows.x[0] + shares @ (rows.x - rows.x[0]))[numeric]]
        for column in np.flatnonzero(~numeric):
            means.append(np.bincount(rows.x[:, column].astype(np.intp) + 1, shares, rows.levels[column] + 1))
        return np.concatenate(means)

    @property
    def width(self) -> int:
        return len(self.origin)

    @property
    def pair_seconds(self) -> float:
        return 2 * cost.ELEMENTWISE + 2 * cost.FLOP * self.width

    @cached_property
    def owners(self) -> Index:
        return np.concatenate(
            [self.numeric, *(np.full(count + 1, at) for at, count in enumerate(self.levels) if count)]
        )

    @cached_property
    def _divisors(self) -> Array:
        return np.asarray((self.bandwidth * np.where(self.levels, 2**0.5, 1))[self.owners])

    def points(self, x: Array) -> Array:
        labels = [indicators(x[:, column], count) for column, count in enumerate(self.levels) if count]
        return ((np.hstack([x[:, self.numeric], *labels]) if labels else x) - self.origin) / self._divisors

    def _of_products(self, products: Matrix, derivative: bool = False) -> Matrix:
        """Turns z·z′ into k or its derivative, in place."""
        if derivative:
            products.fill(1)
        return products

    def _finite(self, products: Matrix, derivative: bool = False) -> Matrix:
        self._of_products(products, derivative)
        if not -_HUGE <= products.min(initial=0) <= products.max(initial=0) <= _HUGE:
            products[np.abs(products) > _HUGE] = np.nan
        return products

    def between(self, queries: Array, sources: Array, derivative: bool = False) -> Fill:
        """NaN where a value overflows."""

        def fill(rows: slice, columns: slice, out: Array) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                self._finite(np.matmul(queries[rows], sources[columns].T, out=out), derivative)

        return fill

    def diagonal(self, points: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._finite(np.einsum("ij,ij->i", points, points))

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        slopes = np.zeros(x.shape)
        slopes[:, self.numeric] = self._gradients(self.points(x), sources, coefficients, len(self.numeric))
        return slopes / self.bandwidth

    def _gradients(self, queries: Array, sources: Array, coefficients: Array, width: int) -> Array:
        """Σ coefficient·k′·b, along a point's first `width` columns."""
        derivative = Tiled(lambda a, b: self.between(a, b, derivative=True), np.inf)
        return kernel_sums(derivative, queries, sources, coefficients[:, None] * sources[:, :width])

    def linearised(self, points: Array, dtype: type) -> tuple[Matrix, Derivatives]:
        """∂(z·z′)/∂log bandwidth = −2zz′ over the feature's own columns."""
        z: Matrix = points.astype(dtype)
        products = z @ z.T.copy()  # numpy would use syrk, which is slower at this size.
        slope = self._of_products(products.copy(), derivative=True)

        def derivatives(weights: Matrix, alpha: Matrix) -> tuple[Matrix, Matrix]:
            traces, moves = np.einsum("ij,ij->j", z, (weights * slope) @ z), z * (slope @ (z * alpha[:, None]))
            return -2 * self.by_feature(traces), -2 * self.by_feature(moves)

        return self._of_products(products), derivatives


@dataclass(frozen=True, kw_only=True)
class Polynomial(Linear):
    """(1 + z·z′)^degree."""

    name, homogeneous = "polynomial", False
    defaults: ClassVar[dict[str, float | None]] = {"degree": 2}

    degree: int

    def _of_products(self, products: Matrix, derivative: bool = False) -> Matrix:
        base = products + 1
        products.fill(self.degree if derivative else 1)
        for _ in range(self.degree - derivative):  # Many times faster than `np.power`.
            products *= base
        return products
