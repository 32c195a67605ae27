"""A sum of kernels, each over its own columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.kernels.base import Kernel, Scaled
from kernelwright.core.linalg.distances import Fill
from kernelwright.core.stored import stored


@stored("sum")
@dataclass(frozen=True)
class Sum(Kernel):
    """Σ variance·k(x[columns], x′[columns]). A point holds each term's point in turn."""

    terms: tuple[Scaled, ...]
    columns: tuple[Index, ...]
    variances: Array

    name, analytic = "sum", False

    @cached_property
    def parts(self) -> list[slice]:
        """Of a point, for each term."""
        return [slice(*ends) for ends in pairwise(accumulate((term.width for term in self.terms), initial=0))]

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @property
    def pair_seconds(self) -> float:
        return sum(term.pair_seconds for term in self.terms)

    def points(self, x: Array) -> Array:
        return np.hstack([term.points(x[:, own]) for term, own in zip(self.terms, self.columns, strict=True)])

    def between(self, queries: Array, sources: Array) -> Fill:
        fills = [term.between(queries[:, at], sources[:, at]) for term, at in zip(self.terms, self.parts, strict=True)]

        def fill(rows: slice, columns: slice, out: Array) -> None:
            fills[0](rows, columns, out)
            out *= self.variances[0]
            tile = np.empty_like(out)
            for term, variance in zip(fills[1:], self.variances[1:], strict=True):
                term(rows, columns, tile)
                tile *= variance
                out += tile

        return fill

    def diagonal(self, points: Array) -> Array:
        return self.variances @ [term.diagonal(points[:, at]) for term, at in zip(self.terms, self.parts, strict=True)]

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        slopes = np.zeros(x.shape)
        for term, own, at, variance in zip(self.terms, self.columns, self.parts, self.variances, strict=True):
            slopes[:, own] += term.slopes(x[:, own], sources[:, at], variance * coefficients)
        return slopes
