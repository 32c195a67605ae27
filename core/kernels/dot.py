"""Kernels of the product z·z′, where z = (x − mean) / bandwidth. They have finite rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from kernelwright.core import cost
from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels.base import Scaled, indicators
from kernelwright.core.kernels.stationary import Tiled
from kernelwright.core.linalg.distances import Fill
from kernelwright.core.linalg.tiles import kernel_sums

_HUGE = 1e150
"""A kernel value whose square would overflow."""


class Linear(Scaled):
    """z·z′. A point holds the numeric features, then each category's indicators over √2."""

    name, homogeneous = "linear", True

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
        return 2 * cost.EXPONENTIAL + 2 * cost.FLOP * self.width

    @cached_property
    def _divisors(self) -> Array:
        labels = [np.full(count + 1, 2**0.5 * self.bandwidth[at]) for at, count in enumerate(self.levels) if count]
        return np.concatenate([self.bandwidth[self.numeric], *labels])

    def points(self, x: Array) -> Array:
        labels = [indicators(x[:, column], count) for column, count in enumerate(self.levels) if count]
        return ((np.hstack([x[:, self.numeric], *labels]) if labels else x) - self.origin) / self._divisors

    def _of_products(self, products: Array, derivative: bool = False) -> Array:
        """Turns z·z′ into k or its derivative, in place."""
        if derivative:
            products.fill(1)
        return products

    def _finite(self, products: Array, derivative: bool = False) -> Array:
        self._of_products(products, derivative)[np.abs(products) > _HUGE] = np.nan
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
        slopes, derivative = np.zeros(x.shape), Tiled(lambda a, b: self.between(a, b, derivative=True), np.inf)
        moments = coefficients[:, None] * sources[:, : len(self.numeric)]
        slopes[:, self.numeric] = kernel_sums(derivative, self.points(x), sources, moments)
        return slopes / self.bandwidth


@dataclass(frozen=True, kw_only=True)
class Polynomial(Linear):
    """(1 + z·z′)^degree."""

    name, homogeneous = "polynomial", False
    defaults: ClassVar[dict[str, float | None]] = {"degree": 2}

    degree: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", int(self.degree))

    def _of_products(self, products: Array, derivative: bool = False) -> Array:
        base = products + 1
        products.fill(self.degree if derivative else 1)
        for _ in range(self.degree - derivative):  # Many times faster than `np.power`.
            products *= base
        return products
