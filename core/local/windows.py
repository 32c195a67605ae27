"""The reference method: each query's own window, about that query, with its largest weight scaled to 1.

Nothing here cancels or underflows, so it defines the estimator, and serves where a faster method is ill-conditioned.
"""

from collections.abc import Iterator

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.kernels import Gaussian
from kernelwright.core.local.patch import FARTHEST, Patch, Where
from kernelwright.core.local.running_sums import window
from kernelwright.core.local.smoother import Queries, Smoother
from kernelwright.core.local.solve import NormalEquations
from kernelwright.core.local.terms import Terms
from kernelwright.core.runtime import threaded

_BATCH_VALUES = 200_000
"""A batch that stays in the cache."""
_WILD = 10.0
"""Where the rows leave the answer open, no answer is chosen that magnifies their noise by more than this."""
_LOWEST = -(Gaussian.reach**2) / 2


class Windows(Patch):
    def __init__(self, smoother: Smoother, queries: Queries, where: Where) -> None:
        """`where` is a slice of the points for all the queries, or a row of points for each."""
        super().__init__(smoother, queries)
        design, terms, self._where = self.design, smoother.terms, where
        points = design.numbers[:, None, where] if isinstance(where, slice) else design.numbers[:, where]
        u = points - self.places[:, :, None]
        u /= smoother.widths[:, :, None]
        self._weights, self.shift = self._weigh(points, u)
        weighted = self._weights * design.w[where]
        at_query = np.zeros((terms.count, len(queries)))
        at_query[0] = 1
        if terms.count == 1:
            self._monomials = np.ones((1, 1))
        else:
            u *= smoother.stretch[:, :, None]
            self._monomials = terms.at(u.clip(-FARTHEST, FARTHEST, out=u)).swapaxes(0, 1)
        self.solution = solved(terms, self._monomials, weighted, design.y[where], at_query)
        if queries.own is not None:
            self.solution.precision = np.nan_to_num(self.solution.precision * np.exp(self.shift))

    def _weigh(self, points: Array, u: Array) -> tuple[Array, Array]:
        """The weights, and the log of what each row of them was divided by."""
        smoother, queries, where = self.smoother, self.queries, self._where
        excluded = None if queries.own is None else self.design.excluded(queries.own, where)
        weights = None if smoother.gaussian else smoother.kernel.weights(u).prod(axis=0)
        shift, exponents = np.zeros(len(queries)), None
        if weights is not None and excluded is not None:
            weights[excluded] = 0
        if self.design.categorical:
            exponents = np.sum([self.mismatch(feature, where, -0.5) for feature in self.design.categorical], axis=0)
            shift += _lift(exponents, excluded if weights is None else weights == 0)
        if weights is None:
            numeric, beyond = self._exponents(points, u)
            exponents = numeric if exponents is None else exponents + numeric
            shift += _lift(exponents, excluded) + beyond
        if exponents is not None:
            counted = exponents > _LOWEST
            np.exp(np.fmax(exponents, _LOWEST, out=exponents), out=exponents)
            weights = np.multiply(exponents, counted if weights is None else counted * weights, out=exponents)
        assert weights is not None
        return weights, shift

    def _exponents(self, points: Array, u: Array) -> tuple[Array, Array | float]:
        """−½‖u‖², in a part per pair and one per query: far outside the data, u itself cannot tell points apart."""
        low, high = self.design.bounds
        nearest = np.minimum(np.maximum(self.places, low), high)
        if not (outside := nearest - self.places).any():
            return -0.5 * np.einsum("kqm,kqm->qm", u, u), 0.0
        outside = (outside / self.smoother.widths).clip(-1e150, 1e150)
        inside = (points - nearest[:, :, None]) / self.smoother.widths[:, :, None]
        return -np.einsum("kqm,kqm->qm", inside, inside / 2 + outside[:, :, None]), -0.5 * (outside**2).sum(axis=0)

    def pieces(self) -> list[tuple[Where, Array, Array]]:
        return [(self._where, self._weights, self._monomials)]


def solved(terms: Terms, monomials: Array, weights: Array, y: Array, at_query: Array) -> NormalEquations:
    """From each window's weights, of shape (queries, points), and monomials, (queries, terms, points)."""
    if terms.count == 1:
        gram, moments = weights.sum(axis=1)[None, None], np.vecdot(weights, y)[None]
    else:
        weights = monomials * weights[:, None]
        gram, moments = (weights @ monomials.swapaxes(1, 2)).transpose(1, 2, 0), np.vecdot(weights, y[..., None, :]).T
    solution = NormalEquations(terms, gram, moments, at_query, gram.diagonal().T, final=True)
    if terms.count > 1 and (undetermined := solution.precision == 0).any():
        parts = solution.coefficients[1].T[:, None] @ weights
        solution.flatten(undetermined & (np.abs(parts).sum(axis=(1, 2)) > _WILD))
    return solution


def _lift(exponents: Array, excluded: Mask | None) -> Array:
    if excluded is not None:
        exponents[excluded] = -np.inf
    tops: Array = exponents.max(axis=1)
    exponents -= tops[:, None]
    return tops


def line_windows(smoother: Smoother, queries: Queries) -> tuple[Index, Index]:
    """On a line without folds: a run of points around each query that holds all those that count."""
    x, places, width = smoother.design.x[0], queries.x[0], float(smoother.widths[0, 0])
    if not smoother.gaussian:
        return window(x, places, width)
    after = x.searchsorted(places) if queries.own is None else queries.own + 1
    before = after - (1 if queries.own is None else 2)
    left = np.where(before >= 0, places - x.take(before, mode="clip"), np.inf)
    right = np.where(after < len(x), x.take(after, mode="clip") - places, np.inf)
    radius = np.hypot(np.minimum(left, right), Gaussian.reach * width) * (1 + 1e-12)
    start, end = x.searchsorted(places - radius), x.searchsorted(places + radius, side="right")
    return np.minimum(start, np.maximum(before, 0)), np.maximum(end, np.minimum(after + 1, len(x)))


def batch_pairs(smoother: Smoother) -> int:
    """A batch's solve takes a round of Python for each term, so many terms want many queries at once."""
    terms = smoother.terms.count
    return _BATCH_VALUES * min(1 + terms // 6, 10) // (len(smoother.design.x) + 2 * terms)


def among_nearest(smoother: Smoother, queries: Queries, count: int) -> tuple[Array, Mask]:
    """The answers from each query's nearest points alone, and where a further point might have counted."""
    tree, gaussian = smoother.tree, smoother.gaussian
    answers, ill_conditioned = queries.blank(), np.empty(len(queries), dtype=np.bool_)

    def work(run: slice) -> None:
        some = queries.take(run)
        distances, nearest = tree.query(smoother.points(some.x), count, p=2 if gaussian else np.inf)
        beyond = np.asarray(distances)[:, -1] * (1 - 1e-9) - 1e-14 * tree.maxes.max()  # Less their rounding.
        with np.errstate(all="ignore"):
            windows = Windows(smoother, some, np.sort(nearest, axis=1))
            answers[:, run] = windows.evaluate()
            ill_conditioned[run] = ~(beyond > (np.sqrt(-2 * (windows.shift + _LOWEST)) if gaussian else 1))

    threaded(work, runs(len(queries), max(batch_pairs(smoother) // count, 1)))
    return answers, ill_conditioned


def batches(smoother: Smoother, queries: Queries) -> Iterator[tuple[Where, slice | tuple[Index, int]]]:
    """Queries to take together, with their points: a slice for all, or where each one's start and how many."""
    design, pairs = smoother.design, batch_pairs(smoother)
    if not design.on_line or design.labels is not None or len(queries) * len(design) < pairs // 8:
        yield from ((run, slice(None)) for run in runs(len(queries), max(pairs // len(design), 1)))
        return
    for members, starts, length in like_lengths(smoother, *line_windows(smoother, queries)):
        low, high = starts.min(), starts.max() + length
        yield members, slice(low, high) if high - low < 1.3 * length else (starts, length)


def like_lengths(smoother: Smoother, start: Index, end: Index) -> Iterator[tuple[Index, Index, int]]:
    """Batches of runs of points, with their starts and one length: a shorter run is filled up with its neighbours."""
    classes = np.log2(np.maximum(end - start, 16)).astype(np.intp)
    for members in (np.flatnonzero(classes == size) for size in np.unique(classes)):
        length = max(int((end - start)[members].max()), 1)
        for run in runs(len(members), max(batch_pairs(smoother) // length, 1)):
            yield members[run], np.minimum(start[members[run]], len(smoother.design) - length), length


def reference(smoother: Smoother, queries: Queries, design: slice | tuple[Index, int]) -> Array:
    with np.errstate(all="ignore"):
        where = design if isinstance(design, slice) else design[0][:, None] + np.arange(design[1])
        return Windows(smoother, queries, where).evaluate()
