"""Positive-definite kernels, between points that are already divided by their bandwidths."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from kernelwright.core.arrays import Array
from kernelwright.core.linalg.distances import LOWEST_EXPONENT, Fill, Gaussian, exponentiate, squared_distances
from kernelwright.core.linalg.tiles import kernel_sums

Profile = Callable[[Array], object]
"""Turns a tile of squared distances into a function of them, in place."""

_KINK = 1e-9
_HUGE = 1e150
"""A kernel value whose square would overflow."""


@dataclass(frozen=True)
class Radial:
    """A function of d² = Σ |u|^power that is 1 at 0."""

    value: Profile
    derivative: Profile
    """∂value/∂d²."""
    reach: float
    """The distance at which the value falls under 1e-18."""
    power: int = 2
    """2, or 1 for the city-block distance."""
    mismatches: tuple[float, ...] = ()
    """The points' last columns are categories' codes, one for each of these: what a mismatch adds to d²."""

    def between(self, queries: Array, sources: Array) -> Fill:
        width = queries.shape[1] - len(self.mismatches)
        if self.value is _GAUSSIAN and width > 2 and not self.mismatches:
            return Gaussian().between(queries, sources)
        distances = (squared_distances if self.power == 2 else _city_blocks)(queries[:, :width], sources[:, :width])

        def fill(rows: slice, columns: slice, out: Array) -> None:
            distances(rows, columns, out)
            for column, mismatch in enumerate(self.mismatches, width):
                out += mismatch * (queries[rows, column, None] != sources[columns, column])
            self.value(out)

        return fill

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    def gradients(self, queries: Array, sources: Array, values: Array, width: int) -> Array:
        """∂/∂a of Σ value·k(a, b), along the first `width` columns: Σ value·k′·∂d²/∂a."""
        derivative = replace(self, value=self.derivative)
        if self.power == 1:
            signed = (_Signed(derivative, column, self.reach) for column in range(width))
            return np.reshape([kernel_sums(each, queries, sources, values) for each in signed], (width, len(queries))).T
        moments = np.column_stack([values, values[:, None] * sources[:, :width]])
        sums = kernel_sums(derivative, queries, sources, moments)
        return 2 * (queries[:, :width] * sums[:, :1] - sums[:, 1:])


def _city_blocks(queries: Array, sources: Array) -> Fill:
    def fill(rows: slice, columns: slice, out: Array) -> None:
        cdist(queries[rows], sources[columns], "cityblock", out=out)

    return fill


@dataclass(frozen=True)
class _Signed:
    """k(a, b)·sign(a − b) along one column, which is 0 at the kink."""

    kernel: Radial
    column: int
    reach: float

    def between(self, queries: Array, sources: Array) -> Fill:
        unsigned = self.kernel.between(queries, sources)

        def fill(rows: slice, columns: slice, out: Array) -> None:
            unsigned(rows, columns, out)
            out *= np.sign(queries[rows, self.column, None] - sources[columns, self.column])

        return fill


@dataclass(frozen=True)
class Dot:
    """(offset + z·z′)^degree, and NaN where that overflows."""

    offset: float
    degree: int
    reach: float = np.inf

    def between(self, queries: Array, sources: Array) -> Fill:
        def fill(rows: slice, columns: slice, out: Array) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                self._raise(np.matmul(queries[rows], sources[columns].T, out=out))

        return fill

    def diagonal(self, points: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._raise(np.einsum("ij,ij->i", points, points))

    def gradients(self, queries: Array, sources: Array, values: Array, width: int) -> Array:
        """∂/∂a of Σ value·k(a, b), along the first `width` columns."""
        lower = replace(self, degree=self.degree - 1)
        return self.degree * kernel_sums(lower, queries, sources, values[:, None] * sources[:, :width])

    def _raise(self, products: Array) -> Array:
        base = products + self.offset
        products.fill(1)
        for _ in range(self.degree):  # Many times faster than `np.power`.
            products *= base
        products[np.abs(products, out=base) > _HUGE] = np.nan
        return products


@dataclass(frozen=True)
class _Exponential:
    """factor·exp(−rate·d²)."""

    rate: float
    factor: float = 1.0

    def __call__(self, tile: Array) -> None:
        tile *= -self.rate
        exponentiate(tile)
        if self.factor != 1:
            tile *= self.factor


_GAUSSIAN = _Exponential(0.5)


@dataclass(frozen=True)
class _Matern:
    """polynomial(t)·exp(t), where t = −√(order·d²). The coefficients start from the highest power."""

    order: int
    coefficients: tuple[float, ...]

    def __call__(self, tile: Array) -> None:
        np.sqrt(np.minimum(tile, LOWEST_EXPONENT**2 / self.order, out=tile), out=tile)
        tile *= -(self.order**0.5)
        if len(self.coefficients) == 1:
            np.exp(tile, out=tile)
            return
        polynomial = tile * self.coefficients[0]
        for coefficient in self.coefficients[1:-1]:
            polynomial += coefficient
            polynomial *= tile
        polynomial += self.coefficients[-1]
        np.multiply(np.exp(tile, out=tile), polynomial, out=tile)


def _matern12_derivative(tile: Array) -> None:
    """−exp(−d)/2d. At the kink, 0: the mean of the slopes on its two sides."""
    distances = np.sqrt(tile)
    distances[distances < _KINK] = np.inf
    RADIAL["matern12"].value(tile)
    tile /= -2 * distances


RADIAL = {
    "gaussian": Radial(_GAUSSIAN, _Exponential(0.5, -0.5), reach=9.2),
    "matern12": Radial(_Matern(1, (1,)), _matern12_derivative, reach=41.5),
    "matern32": Radial(_Matern(3, (-1, 1)), _Matern(3, (0, -3 / 2)), reach=26.2),
    "matern52": Radial(_Matern(5, (1 / 3, -1, 1)), _Matern(5, (5 / 6, -5 / 6)), reach=21.6),
    "laplacian": Radial(_Exponential(1), _Exponential(1, -1), reach=41.5, power=1),
}
DOT_OFFSETS = {"linear": 0.0, "polynomial": 1.0}

PositiveKernel = Radial | Dot
