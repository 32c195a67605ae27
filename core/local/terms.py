"""The monomials of a local polynomial."""

from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np

from kernelwright.core.arrays import Array, Index


class Terms:
    """Every monomial up to a total degree, lowest degree first. Each is written as the features that it multiplies."""

    def __init__(self, features: int, degree: int) -> None:
        self.features, self.degree = features, degree
        by_degree = [list(combinations_with_replacement(range(features), total)) for total in range(degree + 1)]
        self._terms = [term for terms in by_degree for term in terms]
        self._position = {term: position for position, term in enumerate(self._terms)}
        self.count = len(self._terms)
        self.degrees = np.array([len(term) for term in self._terms])
        # Among the terms of one degree, those that start with a feature are that feature times a run of lower terms.
        self._steps = [
            (feature, self._position[(feature,) * (total - 1)], self._position[(feature,) * total], ends)
            for total in range(2, degree + 1)
            for ends in [int(np.searchsorted(self.degrees, total))]
            for feature in range(features)
        ]

    def at(self, points: Array, factor: Array | float = 1.0, out: Array | None = None) -> Array:
        """factor × each monomial, of shape (terms, ...), for points of shape (features, ...)."""
        values = np.empty((self.count, *points.shape[1:])) if out is None else out
        values[0] = factor
        if self.degree:
            np.multiply(points, factor, out=values[1 : 1 + self.features])
        for feature, source, target, end in self._steps:
            np.multiply(values[source:end], points[feature], out=values[target : target + end - source])
        return values

    @cached_property
    def doubled(self) -> "Terms":
        """These terms, then the rest of their products."""
        return terms_of(self.features, 2 * self.degree)

    @cached_property
    def products(self) -> Index:
        """Where the product of each two terms is in `doubled`."""
        return np.array([[self.doubled._position[tuple(sorted(a + b))] for b in self._terms] for a in self._terms])

    @cached_property
    def divisors(self) -> list[list[int]]:
        """For each term, those that are one feature short of it, the constant apart."""
        lower = ({term[:at] + term[at + 1 :] for at in range(len(term))} - {()} for term in self._terms)
        return [[self._position[term] for term in terms] for terms in lower]

    @cached_property
    def _derivatives(self) -> tuple[Array, Index]:
        powers, lower = np.zeros((self.features, self.count)), np.zeros((self.features, self.count), dtype=np.intp)
        for position, term in enumerate(self._terms):
            for at, feature in enumerate(term):
                powers[feature, position] += 1
                lower[feature, position] = self._position[term[:at] + term[at + 1 :]]
        return powers, lower

    def gradient(self, coefficients: Array, monomials: Array) -> Array:
        """Of each query's polynomial, at the point that has these monomials: shape (features, queries)."""
        powers, lower = self._derivatives
        return np.asarray(np.einsum("kt,ktq,tq->kq", powers, monomials[lower], coefficients))


@cache
def terms_of(features: int, degree: int) -> Terms:
    return Terms(features, degree if features else 0)
