"""The linear-time method, for one numeric feature: every moment about every query, from `LineSums`."""

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother
from kernelwright.core.local.solve import NormalEquations


class LineMoments:
    def __init__(self, smoother: Smoother, queries: Queries, near: slice = slice(None)) -> None:
        """Under a compact kernel, `near` may leave out points that are in no query's window."""
        design, self._smoother = smoother.design, smoother
        self._sums = smoother.cell_sums if smoother.gaussian else smoother.line_sums("plain", design.values, near)
        if queries.extra == "slopes":
            self._more = smoother.line_sums("derivative", design.values, near)
        elif queries.noise is not None:
            self._more = smoother.line_sums("squared", (design.w**2 * queries.noise)[None], near)

    def evaluate(self, queries: Queries) -> tuple[Array, Mask]:
        """For sorted queries: the answers, and which are ill-conditioned."""
        smoother, terms, answer = self._smoother, self._smoother.terms, queries.blank()
        with np.errstate(all="ignore"):
            sums, sizes = self._sums.at(queries.x[0])
            sizes = sizes + np.abs(sums[0, ::2])
            if queries.own is not None:  # About the query, its own point is in the zeroth moments alone.
                sums[:, 0] -= smoother.design.values.take(queries.own, axis=1)
            at_query = np.broadcast_to(np.eye(terms.count, 1), sizes.shape)
            solution = NormalEquations(terms, sums[0, terms.products], sums[1, : terms.count], at_query, sizes)
            answer[VALUE], answer[PRECISION] = solution.value, solution.precision
            ill_conditioned = solution.ill_conditioned(queries.extra == "slopes")
            if queries.extra:
                (fitted, shares), (more, more_sizes) = solution.coefficients, self._more.at(queries.x[0])
                gram = more[0, terms.products]
                if queries.extra == "slopes":
                    influences = more[1, : terms.count] - np.einsum("ijq,jq->iq", gram, fitted)
                    answer[EXTRA] = -np.einsum("iq,iq->q", shares, influences) / smoother.widths[0, 0]
                    answer[EXTRA] += fitted[1] / self._sums.unit if terms.degree else 0
                else:
                    answer[EXTRA] = variance = np.einsum("iq,ijq,jq->q", shares, gram, shares)
                    ill_conditioned |= ~((shares**2 * more_sizes).sum(axis=0) <= 1e5 * variance)
        return answer, ill_conditioned
