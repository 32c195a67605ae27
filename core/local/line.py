"""The linear-time method, for one numeric feature: every moment about every query, from `LineSums`."""

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Question, Smoother
from kernelwright.core.local.solve import Solution


class Line:
    def __init__(self, smoother: Smoother, question: Question, near: slice = slice(None)) -> None:
        """Under a compact kernel, `near` may leave out sites that are in no query's window."""
        sites, self._smoother = smoother.sites, smoother
        self._sums = smoother.cell_sums if smoother.gaussian else smoother.line_sums("plain", sites.values, near)
        if question.extra == "slopes":
            self._more = smoother.line_sums("derivative", sites.values, near)
        elif question.noise is not None:
            self._more = smoother.line_sums("squared", (sites.w**2 * question.noise)[None], near)

    def answer(self, question: Question) -> tuple[Array, Mask]:
        """For sorted queries: the answers, and which are in doubt."""
        smoother, terms, answer = self._smoother, self._smoother.terms, question.blank()
        with np.errstate(all="ignore"):
            sums, sizes = self._sums.at(question.x[0])
            sizes = sizes + np.abs(sums[0, ::2])
            if question.own is not None:  # About the query, its own site is in the zeroth moments alone.
                sums[:, 0] -= smoother.sites.values.take(question.own, axis=1)
            at_query = np.broadcast_to(np.eye(terms.count, 1), sizes.shape)
            solution = Solution(terms, sums[0, terms.products], sums[1, : terms.count], at_query, sizes)
            answer[VALUE], answer[PRECISION] = solution.value, solution.precision
            doubtful = solution.doubtful(question.extra == "slopes")
            if question.extra:
                (fitted, shares), (more, more_sizes) = solution.coefficients, self._more.at(question.x[0])
                gram = more[0, terms.products]
                if question.extra == "slopes":
                    pulls = more[1, : terms.count] - np.einsum("ijq,jq->iq", gram, fitted)
                    answer[EXTRA] = -np.einsum("iq,iq->q", shares, pulls) / smoother.widths[0, 0]
                    answer[EXTRA] += fitted[1] / self._sums.unit if terms.degree else 0
                else:
                    answer[EXTRA] = variance = np.einsum("iq,ijq,jq->q", shares, gram, shares)
                    doubtful |= ~((shares**2 * more_sizes).sum(axis=0) <= 1e5 * variance)
        return answer, doubtful
