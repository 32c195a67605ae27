"""What the two direct methods share: slopes, gradients and variances from the weights of each pair.

A row's part in the fit at a query is l = w·K·φᵀS⁻¹φ(query). The variance is Σ l²σ², and when some θ moves the weights,
the fit moves by Σ l·r·∂log K/∂θ, where r is the row's residual from that query's polynomial.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Question, Smoother
from kernelwright.core.local.solve import Solution

Where = Index | slice
_FEW_QUERIES = 64
FARTHEST = 1e6
"""Monomials stop growing here. A source this far from a query has no weight, and its powers must not overflow."""


class Patch(ABC):
    """Some queries, and the sites that can weigh on them."""

    solution: Solution

    def __init__(self, smoother: Smoother, question: Question) -> None:
        self.smoother, self.sites, self.question = smoother, smoother.sites, question
        self.queries = question.x[self.sites.numeric] if self.sites.categorical else question.x

    @abstractmethod
    def pieces(self) -> Iterable[tuple[Where, Array, Array]]:
        """Sites; K, of shape (queries, sites), to be used up; and monomials, ([queries,] terms, sites)."""

    def u(self, number: int, where: Where) -> Array:
        gaps = self.sites.numbers[number, where] - self.queries[number, :, None]
        return np.asarray(np.divide(gaps, self.smoother.widths[number, 0], out=gaps))

    def mismatch(self, feature: int, where: Where, factor: float = 1.0) -> Array:
        """factor·u² of a category, shape (queries, where): u is 1/bandwidth where the two differ."""
        codes, size = self.sites.x[feature, where], factor / self.smoother.smoothing.bandwidth[feature] ** 2
        if codes.ndim > 1 or len(self.question) < _FEW_QUERIES:
            return np.asarray((codes != self.question.x[feature, :, None]) * size)
        distinct, positions = self._categories[feature]
        return np.asarray(((codes != distinct[:, None]) * size).take(positions, axis=0))

    @cached_property
    def _categories(self) -> dict[int, tuple[Array, Index]]:
        return {k: np.unique(self.question.x[k], return_inverse=True) for k in self.sites.categorical}

    def answer(self) -> Array:
        answer = self.question.blank()
        answer[VALUE], answer[PRECISION] = self.solution.value, self.solution.precision
        if self.question.extra:
            answer[EXTRA] = self._variance() if self.question.extra == "variance" else self._derivatives()
        return answer

    def _variance(self) -> Array:
        assert self.question.noise is not None
        variance = np.zeros(len(self.question))
        for where, parts, monomials in self.pieces():
            parts *= _polynomials(self.solution.coefficients[1], monomials)
            parts *= self.sites.w[where]
            variance += np.vecdot(np.square(parts, out=parts), self.question.noise[where])
        return variance

    def _derivatives(self) -> Array:
        smoother, derivatives = self.smoother, self.weight_derivatives()
        if self.question.extra == "slopes":
            slopes = smoother.terms.gradient(self.solution.coefficients[0], self.solution.monomials) * smoother.stretch
            derivatives[self.sites.numeric] = (derivatives[self.sites.numeric] + slopes) / smoother.widths
        return derivatives

    def weight_derivatives(self) -> Array:
        """The fit's change through its weights alone: per bandwidth that the query moves, or per log bandwidth."""
        derivatives, (fitted, shares) = np.zeros(self.question.x.shape), self.solution.coefficients
        for where, pulls, monomials in self.pieces():
            pulls *= _polynomials(shares, monomials * self.sites.w[where][..., None, :])
            pulls *= self.residuals(fitted, monomials, where)
            derivatives[self.sites.numeric] += self.moved(pulls, where)
            for feature in self.sites.categorical if self.question.extra == "gradient" else []:
                derivatives[feature] += np.vecdot(pulls, self.mismatch(feature, where))
        return derivatives

    def residuals(self, fitted: Array, monomials: Array, where: Where) -> Array:
        return self.sites.y[where] - _polynomials(fitted, monomials)

    def moved(self, pulls: Array, where: Where) -> Array:
        """Σ pulls·∂log K/∂θ for each numeric feature."""
        moved = np.empty(self.queries.shape)
        for number in range(len(moved)):
            u = self.u(number, where)
            slope = self.smoother.kernel.log_slope(u)
            if self.question.extra == "gradient":
                slope *= u
            moved[number] = -np.vecdot(pulls, slope)
        return moved


def _polynomials(coefficients: Array, monomials: Array) -> Array:
    if len(coefficients) == 1:
        return coefficients.T * monomials[..., 0, :]
    return coefficients.T @ monomials if monomials.ndim == 2 else (coefficients.T[:, None] @ monomials)[:, 0]
