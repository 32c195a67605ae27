"""What the two direct methods share: slopes, gradients and variances from the weights of each pair.

A row's part in the fit at a query is l = w·K·φᵀS⁻¹φ(query). The variance is Σ l²σ², and when some θ moves the weights,
the fit moves by Σ l·r·∂log K/∂θ, where r is the row's residual from that query's polynomial.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother
from kernelwright.core.local.solve import NormalEquations

Where = Index | slice
FARTHEST = 1e6
"""Monomials stop growing here. A source this far from a query has no weight, and its powers must not overflow."""


class Patch(ABC):
    """Some queries, and the points that can weigh on them."""

    solution: NormalEquations

    def __init__(self, smoother: Smoother, queries: Queries) -> None:
        self.smoother, self.design, self.queries = smoother, smoother.design, queries
        self.places = queries.x[self.design.numeric] if self.design.categorical else queries.x

    @abstractmethod
    def pieces(self) -> Iterable[tuple[Where, Array, Array]]:
        """Points; K, of shape (queries, points), to be used up; and monomials, ([queries,] terms, points)."""

    def u(self, number: int, where: Where) -> Array:
        gaps = self.design.numbers[number, where] - self.places[number, :, None]
        return np.asarray(np.divide(gaps, self.smoother.widths[number, 0], out=gaps))

    def mismatch(self, feature: int, where: Where, factor: float = 1.0) -> Array:
        """factor·u² of a category, shape (queries, where): u is 1/bandwidth where the two differ."""
        codes, size = self.design.x[feature, where], factor / self.smoother.smoothing.bandwidth[feature] ** 2
        return np.asarray((codes != self.queries.x[feature, :, None]) * size)

    def evaluate(self) -> Array:
        answer = self.queries.blank()
        answer[VALUE], answer[PRECISION] = self.solution.value, self.solution.precision
        if self.queries.extra:
            answer[EXTRA] = self._variance() if self.queries.extra == "variance" else self._derivatives()
        return answer

    def parts(self) -> Iterator[tuple[Where, Array]]:
        """Points, and their l, to be used up."""
        for where, parts, monomials in self.pieces():
            parts *= _polynomials(self.solution.coefficients[1], monomials)
            parts *= self.design.w[where]
            yield where, parts

    def _variance(self) -> Array:
        assert self.queries.noise is not None
        variance = np.zeros(len(self.queries))
        for where, parts in self.parts():
            variance += np.vecdot(np.square(parts, out=parts), self.queries.noise[where])
        return variance

    def _derivatives(self) -> Array:
        smoother, derivatives = self.smoother, self.weight_derivatives()
        if self.queries.extra == "slopes":
            slopes = smoother.terms.gradient(self.solution.coefficients[0], self.solution.monomials) * smoother.stretch
            derivatives[self.design.numeric] = (derivatives[self.design.numeric] + slopes) / smoother.widths
        return derivatives

    def weight_derivatives(self) -> Array:
        """The fit's change through its weights alone: per bandwidth that the query moves, or per log bandwidth."""
        derivatives, (fitted, shares) = np.zeros(self.queries.x.shape), self.solution.coefficients
        for where, influences, monomials in self.pieces():
            influences *= _polynomials(shares, monomials * self.design.w[where][..., None, :])
            influences *= self.design.y[where] - _polynomials(fitted, monomials)
            derivatives[self.design.numeric] += self.moved(influences, where)
            for feature in self.design.categorical if self.queries.extra == "gradient" else []:
                derivatives[feature] += np.vecdot(influences, self.mismatch(feature, where))
        return derivatives

    def moved(self, influences: Array, where: Where) -> Array:
        """Σ influences·∂log K/∂θ for each numeric feature."""
        moved = np.empty(self.places.shape)
        for number in range(len(moved)):
            u = self.u(number, where)
            slope = self.smoother.kernel.log_slope(u)
            if self.queries.extra == "gradient":
                slope *= u
            moved[number] = -np.vecdot(influences, slope)
        return moved


def _polynomials(coefficients: Array, monomials: Array) -> Array:
    if len(coefficients) == 1:
        return coefficients.T * monomials[..., 0, :]
    return coefficients.T @ monomials if monomials.ndim == 2 else (coefficients.T[:, None] @ monomials)[:, 0]
