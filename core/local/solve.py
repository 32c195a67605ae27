"""The weighted least squares of many windows at once. The last axis of every array runs over the queries."""

from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.local.terms import Terms

COLLINEAR = 1e-10
"""A term is dropped from a window, with its multiples, if the terms before it explain all but this share of it."""
_ROUNDING = 1e-12
"""Ten thousand times that of a direct sum, so that a term which is kept has four digits."""
_AMPLIFICATION = 1e5
"""Sums are good to about 1e-13 of their size, and an answer is trusted if it magnifies that by no more than this."""


class NormalEquations:
    """With S = Σ wφφᵀ = LLᵀ and t = Σ wφy, the fit at a query with monomials φ is zᵀb, where z = L⁻¹φ and b = L⁻¹t.

    `sizes` is what the rounding in each diagonal entry of S is relative to. Floating-point errors are the caller's to
    silence: an empty window gives NaN. A `final` solution, which no better one will replace, also drops a term
    if all that is left of it may be rounding, magnified by barely determined terms before it.
    """

    def __init__(
        self, terms: Terms, gram: Array, moments: Array, monomials: Array, sizes: Array, final: bool = False
    ) -> None:
        self._count, self._sizes, self.monomials = terms.count, sizes, monomials
        self._pivots, self._residues = gram[0], monomials
        if terms.count == 1:
            self.value, self.precision = moments[0] / gram[0, 0], gram[0, 0]
            return
        # Cholesky's steps on S, carried through two more rows, leave b and z in them.
        self._factor = factor = np.empty((terms.count + 2, *moments.shape))
        factor[:-2], factor[-2], factor[-1] = gram, moments, monomials
        self._pivots, self._residues, self._scales = np.empty((3, *moments.shape))
        floors, roundings = COLLINEAR * sizes, _ROUNDING * sizes if final else None
        for term, divisors in enumerate(terms.divisors):
            column, scale = factor[term:, term], self._scales[term]
            if term:
                column -= np.einsum("ijq,jq->iq", factor[term:, :term], factor[term, :term])
            self._pivots[term], self._residues[term] = column[0], column[-1]
            np.divide(1.0, np.sqrt(column[0]), out=scale)
            if term:
                kept = column[0] > floors[term]
                if roundings is not None:
                    slopes = factor[term, :term] * self._scales[:term]
                    roundings[term] += np.einsum("jq,jq->q", slopes * slopes, roundings[:term])
                    kept &= column[0] > roundings[term]
                for divisor in divisors:
                    kept &= self._scales[divisor] > 0
                if not kept.all():
                    scale[~kept] = self._pivots[term, ~kept] = 0
            column *= scale
        self.value, leverage = np.einsum("ijq,jq->iq", factor[-2:], factor[-1])
        self.precision = 1 / leverage
        """The weight of a row at the query that would pull the fit halfway to itself."""
        if not self._scales.all():
            free = (self._scales == 0) & (self._residues**2 * self._pivots[0] > floors)
            self.precision[free.any(axis=0)] = 0

    def flatten(self, windows: Mask) -> None:
        """Keep only the constant in these, which gives their weighted means."""
        self._factor[-2:, 1:, windows] = self._scales[1:, windows] = 0
        self.value[windows] = self._factor[-2, 0, windows] * self._factor[-1, 0, windows]
        vars(self).pop("coefficients", None)

    def ill_conditioned(self, derivatives: bool) -> Mask:
        """Where rounding may show. A barely determined term is harmless if the query has no part in it."""
        if self._count == 1:
            return np.asarray(self._sizes[0] > _AMPLIFICATION * self._pivots[0])
        pivots = np.maximum(self._pivots, COLLINEAR * self._sizes + 1e-290)
        leans = np.abs(self._residues) * np.sqrt(pivots[0] / pivots)
        if derivatives:
            leans = np.maximum(leans, 1.0)
        trusted = (leans * self._sizes / pivots).sum(axis=0) <= _AMPLIFICATION
        return np.asarray(~((trusted & (self._pivots[0] > 0)) | (self._sizes[0] == 0)))

    @cached_property
    def coefficients(self) -> Array:
        """Shape (2, terms, queries): the fitted polynomial S⁻¹t, and S⁻¹φ, which weighs each row's part in the fit."""
        if self._count == 1:
            return np.array([[self.value], [1 / self._pivots[0]]])
        solved = self._factor[-2:].copy()
        for term in reversed(range(self._count)):
            solved[:, term] -= np.einsum("jq,ijq->iq", self._factor[term + 1 : -2, term], solved[:, term + 1 :])
            solved[:, term] *= self._scales[term]
        return solved
