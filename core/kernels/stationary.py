"""Kernels of the distance d = ‖u‖, where u = (x − x′) / bandwidth. Two different labels lie at u = 1 / bandwidth."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index, Matrix
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels.base import Derivatives, Scaled, indicators
from kernelwright.core.linalg.distances import LOWEST_EXPONENT, Fill, exponentiate, exponents, squared_distances
from kernelwright.core.linalg.tiles import kernel_sums

MOST_INDICATORS = 32
"""Past this many levels, comparing codes costs less than a column for each level does."""
_NEAR_ORIGIN = 20.0
"""In bandwidths. Squares of further points cancel too much for single precision."""
_KINK = 1e-9
"""A distance that is 0 but for rounding."""


@dataclass(frozen=True)
class Tiled:
    """Any function of pairs of points, as `kernel_sums` takes it."""

    between: Callable[[Array, Array], Fill]
    reach: float


class Stationary(Scaled):
    """A point holds the numeric features, then the categories as indicators, then the many-levelled ones as codes."""

    normalised, analytic = True, False
    power: ClassVar[int] = 2
    """The kernel is a function of s = Σ |u|^power."""
    columns_a_number: ClassVar[int] = 1
    support: ClassVar[float]
    """The distance at which its value falls under 1e-18."""

    @abstractmethod
    def profile(self, tile: Array) -> None:
        """Turns s into k, in place."""

    @abstractmethod
    def derivative(self, tile: Array) -> None:
        """Turns s into ∂k/∂s, in place."""

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        """Any origin among the rows keeps precision."""
        some = np.sort(rows.x[:: len(rows) // 1_000 + 1, np.array(rows.levels) == 0], axis=0)
        return np.asarray(some[len(some) // 2])

    @cached_property
    def _coded(self) -> list[int]:
        return [column for column, count in enumerate(self.levels) if count > MOST_INDICATORS]

    @cached_property
    def _indicated(self) -> list[int]:
        return [column for column, count in enumerate(self.levels) if 0 < count <= MOST_INDICATORS]

    @cached_property
    def width(self) -> int:
        labels = sum(self.levels[column] + 1 for column in self._indicated) + len(self._coded)
        return self.columns_a_number * len(self.numeric) + labels

    @cached_property
    def owners(self) -> Index:
        labels = (np.full(self.levels[column] + 1, column) for column in self._indicated)
        return np.concatenate([np.tile(self.numeric, self.columns_a_number), *labels])

    @property
    def reach(self) -> float:
        return np.inf if self._coded else self.support

    @property
    def pair_seconds(self) -> float:
        return cost.EXPONENTIAL * (1 if self.analytic else 2) + 2 * cost.FLOP * self.width

    def _numbers(self, x: Array) -> Array:
        return (x - self.origin) / self.bandwidth[self.numeric]

    def points(self, x: Array) -> Array:
        if not any(self.levels):
            return self._numbers(x)
        apart = 2 ** (1 / self.power) * self.bandwidth
        labels = [indicators(x[:, column], self.levels[column]) / apart[column] for column in self._indicated]
        return np.hstack([self._numbers(x[:, self.numeric]), *labels, x[:, self._coded]])

    def embedding(self, x: Array) -> Array:
        """A many-levelled category's labels are scattered round a circle."""
        points, count = self.points(x), len(self.owners)
        angles, radii = 2.39996 * points[:, count:], 2**-0.5 / self.bandwidth[self._coded]
        return np.hstack([points[:, :count], radii * np.cos(angles), radii * np.sin(angles)]) if self._coded else points

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    def between(self, queries: Array, sources: Array) -> Fill:
        return self._of_distances(self.profile, queries, sources)

    def _of_distances(self, function: Callable[[Array], object], queries: Array, sources: Array) -> Fill:
        width, mismatches = self.width - len(self._coded), self.bandwidth[self._coded] ** -self.power
        distances = self._distances(queries[:, :width], sources[:, :width])

        def fill(rows: slice, columns: slice, out: Array) -> None:
            distances(rows, columns, out)
            for column, mismatch in enumerate(mismatches, width):
                out += mismatch * (queries[rows, column, None] != sources[columns, column])
            function(out)

        return fill

    def _distances(self, queries: Array, sources: Array) -> Fill:
        return squared_distances(queries, sources)

    def linearised(self, points: Array, dtype: type) -> tuple[Matrix, Derivatives]:
        """∂s/∂log bandwidth = −2u², and Σ M∘(a − b)² = 2(Σ a²·rowsum(M) − aᵀMa)."""
        if self.power != 2:
            return super().linearised(points, dtype)
        distances = np.empty((len(points), len(points)))
        self._of_distances(id, points, points)(slice(None), slice(None), distances)
        matrix: Matrix = np.minimum(distances, self.support**2).astype(dtype)
        self.derivative(slope := matrix.copy())
        self.profile(matrix)
        np.fill_diagonal(slope, 0)
        count = len(self.owners)
        a = points[:, :count] - points[:, :count].mean(axis=0)
        if np.abs(a).max(initial=0) < _NEAR_ORIGIN:
            a = a.astype(dtype)

        def derivatives(weights: Matrix, alpha: Matrix) -> tuple[Matrix, Matrix]:
            weighted, first = weights * slope, a * alpha[:, None]
            traces = self.by_feature(
                2 * np.einsum("ij,ij->j", a, a * weighted.sum(axis=1, dtype=a.dtype)[:, None] - weighted @ a)
            )
            moves = self.by_feature(
                a * (a * (slope.astype(a.dtype, copy=False) @ alpha)[:, None] - 2 * (slope @ first))
                + slope @ (a * first)
            )
            for codes, feature in zip(points[:, count:].T, self._coded, strict=True):
                change = slope * (codes[:, None] != codes) / float(self.bandwidth[feature] ** 2)
                traces[feature], moves[:, feature] = np.vdot(weights, change), change @ alpha
            return -2 * traces, -2 * moves

        return matrix, derivatives

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        slopes = np.zeros(x.shape)
        gradients = self._gradients(self.points(x), sources, coefficients, len(self.numeric))
        slopes[:, self.numeric] = gradients / self.bandwidth[self.numeric]
        return slopes

    def _gradients(self, queries: Array, sources: Array, coefficients: Array, width: int) -> Array:
        """Σ coefficient·k′·2(a − b), along a point's first `width` columns."""
        derivative = Tiled(lambda a, b: self._of_distances(self.derivative, a, b), self.reach)
        moments = np.column_stack([coefficients, coefficients[:, None] * sources[:, :width]])
        sums = kernel_sums(derivative, queries, sources, moments)
        return 2 * (queries[:, :width] * sums[:, :1] - sums[:, 1:])


class Gaussian(Stationary):
    """exp(−d²/2)."""

    name, support, analytic = "gaussian", 9.2, True

    def profile(self, tile: Array) -> None:
        tile *= -0.5
        exponentiate(tile)

    def derivative(self, tile: Array) -> None:
        self.profile(tile)
        tile *= -0.5

    def settings(self) -> dict[str, Any]:
        shared = type(self) is Gaussian and (self.bandwidth == self.bandwidth[0]).all()
        return super().settings() | ({"gamma": float(0.5 / self.bandwidth[0] ** 2)} if shared else {})

    def between(self, queries: Array, sources: Array) -> Fill:
        """With no square root to take, the exponents can come straight from one matrix product."""
        if self._coded or self.width <= 2:
            return super().between(queries, sources)
        exponent, lowest = exponents(queries, sources)

        def fill(rows: slice, columns: slice, out: Array) -> None:
            exponent(rows, columns, out)
            exponentiate(out, lowest)

        return fill


def _matern(tile: Array, order: int, *coefficients: float) -> None:
    """polynomial(t)·exp(t), where t = −√(order·d²). The coefficients start from the highest power."""
    np.sqrt(np.minimum(tile, LOWEST_EXPONENT**2 / order, out=tile), out=tile)
    tile *= -(order**0.5)
    polynomial: Array | float = coefficients[0]
    for coefficient in coefficients[1:]:
        polynomial *= tile
        polynomial += coefficient
    np.exp(tile, out=tile)
    if coefficients != (1,):
        tile *= polynomial


class Matern12(Stationary):
    """exp(−d)."""

    name, support = "matern12", 41.5

    def profile(self, tile: Array) -> None:
        _matern(tile, 1, 1)

    def derivative(self, tile: Array) -> None:
        """At the kink it is 0, the mean of the slopes on its two sides."""
        distances = np.sqrt(tile)
        distances[distances < _KINK] = np.inf
        self.profile(tile)
        tile /= -2 * distances


class Matern32(Stationary):
    """(1 + √3·d)·exp(−√3·d)."""

    name, support = "matern32", 26.2

    def profile(self, tile: Array) -> None:
        _matern(tile, 3, -1, 1)

    def derivative(self, tile: Array) -> None:
        _matern(tile, 3, -3 / 2)


class Matern52(Stationary):
    """(1 + √5·d + 5d²/3)·exp(−√5·d)."""

    name, support = "matern52", 21.6

    def profile(self, tile: Array) -> None:
        _matern(tile, 5, 1 / 3, -1, 1)

    def derivative(self, tile: Array) -> None:
        _matern(tile, 5, 5 / 6, -5 / 6)


class Laplacian(Stationary):
    """exp(−Σ |u|)."""

    name, support, power = "laplacian", 41.5, 1

    def profile(self, tile: Array) -> None:
        exponentiate(np.negative(tile, out=tile))

    def derivative(self, tile: Array) -> None:
        self.profile(tile)
        np.negative(tile, out=tile)

    def _distances(self, queries: Array, sources: Array) -> Fill:
        return lambda rows, columns, out: cdist(queries[rows], sources[columns], "cityblock", out=out)

    def _gradients(self, queries: Array, sources: Array, coefficients: Array, width: int) -> Array:
        """−Σ coefficient·k·sign(a − b), which is 0 at the kink."""

        def along(column: int) -> Array:
            def between(a: Array, b: Array) -> Fill:
                unsigned = self.between(a, b)

                def fill(rows: slice, columns: slice, out: Array) -> None:
                    unsigned(rows, columns, out)
                    out *= np.sign(b[columns, column] - a[rows, column, None])

                return fill

            return kernel_sums(Tiled(between, self.reach), queries, sources, coefficients)

        return np.reshape([along(column) for column in range(width)], (width, len(queries))).T
