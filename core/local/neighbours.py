"""The reference method for a span: each query's own nearest rows, weighed by their distance over the radius."""

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.patch import FARTHEST, Patch, Where
from kernelwright.core.local.reach import Reach, reach_among
from kernelwright.core.local.smoother import Queries, Smoother
from kernelwright.core.local.windows import batch_pairs, like_lengths, solved
from kernelwright.core.runtime import threaded


def _distances(smoother: Smoother, queries: Queries, where: Where) -> Array:
    """Euclidean, in units of each feature's scale. Infinite for a point that does not train the query's fit."""
    design, scales = smoother.design, smoother.smoothing.bandwidth
    if design.on_line:
        distances = np.abs(design.x[0, where] - queries.x[0, :, None]) / scales[0]
    else:
        distances = np.zeros(())
        for feature, levels in enumerate(design.rows.levels):
            gaps = design.x[feature, where] - queries.x[feature, :, None]
            gaps = (gaps != 0 if levels else gaps) / scales[feature]
            distances = np.add(distances, np.square(gaps, out=gaps), out=gaps)
        np.sqrt(distances, out=distances)
    if queries.own is not None:
        distances[design.excluded(queries.own, where)] = np.inf
    return np.asarray(distances)


class _Neighbours(Patch):
    """Monomials are about each window's nearest point, so that a distant query does not make them collinear."""

    def __init__(self, smoother: Smoother, queries: Queries, where: Index, distances: Array, reach: Reach) -> None:
        super().__init__(smoother, queries)
        self._where, self._distances, self._reach = where, distances, reach
        self._weights = smoother.kernel.weights(distances / reach.radius[:, None])
        centres = self.design.numbers[:, where[np.arange(len(where)), distances.argmin(axis=1)]]
        units = smoother.widths / smoother.stretch
        points = (self.design.numbers[:, where] - centres[:, :, None]) / units[:, :, None]
        self._monomials = smoother.terms.at(points.clip(-FARTHEST, FARTHEST, out=points)).swapaxes(0, 1)
        at_query = smoother.terms.at((self.places - centres) / units)
        weights = self._weights * self.design.w[where]
        self.solution = solved(smoother.terms, self._monomials, weights, self.design.y[where], at_query)

    def pieces(self) -> list[tuple[Where, Array, Array]]:
        return [(self._where, self._weights, self._monomials)]

    def moved(self, influences: Array, where: Where) -> Array:
        """The weight is K(ρ), with ρ = distance / radius, and the query moves both."""
        inside = np.minimum(self._distances, self._reach.radius[:, None])
        ratios = inside / self._reach.radius[:, None]
        influences *= self.smoother.kernel.log_slope(ratios) * ratios
        nearer = np.divide(influences, inside**2, out=np.zeros_like(inside), where=inside > 0)
        moved = [np.vecdot(nearer, self.u(number, where)) for number in range(len(self.places))]
        return np.asarray(-np.reshape(moved, self.places.shape) - influences.sum(axis=1) * self._reach.drift)


def within_reach(smoother: Smoother, queries: Queries, where: Index, reach: Reach | None) -> Patch:
    """Without a `reach`, each query's points must be all of them."""
    distances = _distances(smoother, queries, where)
    return _Neighbours(smoother, queries, where, distances, reach or reach_among(smoother, queries, distances))


def among_all(smoother: Smoother, queries: Queries) -> Array:
    """For any design: every point's distance is taken."""
    answers, count = queries.blank(), len(smoother.design)

    def work(run: slice) -> None:
        some = queries.take(run)
        with np.errstate(all="ignore"):
            distances = _distances(smoother, some, slice(None))
            reach = reach_among(smoother, some, distances)
            inside = distances <= reach.radius[:, None]
            where = np.argsort(~inside, axis=1, kind="stable")[:, : max(inside.sum(axis=1).max(), 1)]
            distances = np.take_along_axis(distances, where, axis=1)
            answers[:, run] = _Neighbours(smoother, some, where, distances, reach).evaluate()

    threaded(work, runs(len(queries), max(2 * batch_pairs(smoother) // count, 1)))
    return answers


def among_runs(smoother: Smoother, queries: Queries, reach: Reach, start: Index, end: Index) -> Array:
    """On a line, where each window is a known run of points."""
    answers = queries.blank()

    def work(batch: tuple[Index, Index, int]) -> None:
        members, starts, length = batch
        some, where = queries.take(members), starts[:, None] + np.arange(length)
        with np.errstate(all="ignore"):
            answers[:, members] = within_reach(smoother, some, where, reach.take(members)).evaluate()

    threaded(work, list(like_lengths(smoother, start, end)))
    return answers
