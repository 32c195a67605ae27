"""How far a window must reach to hold a share of the rows.

Its radius is the distance to the ⌊span·n⌋-th nearest row, and √span times that past a span of 1. Where no row would be
strictly inside, it reaches halfway to the next row beyond: the nearest rows then weigh alike.
"""

from typing import NamedTuple

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.running_sums import window
from kernelwright.core.local.smoother import Queries, Smoother

_TIED = 1 + 1e-9
"""Distances within this ratio differ by rounding, as those to either side on a grid of tenths do."""
_ROUNDED_UP = 1e-5
"""So that a span of 0.29 takes 29 rows of 100, though their product falls short of it."""


class Reach(NamedTuple):
    """In the units of `Smoother.widths`."""

    radius: Array
    drift: Array
    """∂log(radius)/∂query, shape (numeric features, queries)."""

    def take(self, index: Index | slice) -> "Reach":
        return Reach(self.radius[index], self.drift[:, index])


def _rank(span: float, rows: Index) -> Index:
    return np.clip(rows * min(span, 1) + _ROUNDED_UP, 1, None).astype(np.intp)


def _halfway(nearest: Array, beyond: Array) -> Array:
    return np.where(np.isfinite(beyond), (nearest + beyond) / 2, 2 * nearest + 1)


def _offset(line: Array, places: Array, ranks: Index) -> Array:
    """From each place to its nearest row of that rank: an end of the run of so many rows that is best centred on it."""
    offsets = np.empty(len(places))
    for rank in np.flatnonzero(np.bincount(ranks)).tolist():
        some, last = np.flatnonzero(ranks == rank), len(line) - rank
        at = places[some]
        start = line.searchsorted(at) if rank == 1 else (line[: last + 1] + line[rank - 1 :]).searchsorted(2 * at)
        left = np.where(start > 0, line.take(start - 1, mode="clip") - at, -np.inf)
        right = np.where(start <= last, line.take(start + rank - 1, mode="clip") - at, np.inf)
        offsets[some] = np.where(-left < right, left, right)
    return offsets


def line_reach(smoother: Smoother, queries: Queries) -> tuple[Reach, Index, Index]:
    """On a line without folds. With the run of points in each window."""
    x, places, span, width = smoother.design.x[0], queries.x[0], smoother.span, smoother.widths[0, 0]
    line = x if smoother.counts is None else x.repeat(smoother.counts)
    own = np.full(len(places), int(queries.own is not None))
    if queries.own is not None and smoother.smoothing.replicated and smoother.counts is not None:
        own = smoother.counts[queries.own]
    edge, nearest = _offset(line, places, _rank(span, len(line) - own) + own), np.abs(_offset(line, places, 1 + own))
    radius = np.abs(edge) * np.sqrt(max(span, 1))
    if len(tied := np.flatnonzero(radius <= nearest * _TIED)):
        start, end = window(x, places[tied], nearest[tied] * _TIED)
        padded = np.concatenate([[-np.inf], x, [np.inf]])
        beyond = np.minimum(places[tied] - padded[start], padded[end + 1] - places[tied])
        radius[tied], edge[tied] = _halfway(nearest[tied], beyond), np.inf
    return Reach(radius / width, -width / edge[None]), *window(x, places, radius)


def reach_among(smoother: Smoother, queries: Queries, distances: Array) -> Reach:
    """From the distance of every point to each query, which is infinite where the point does not train its fit."""
    span, counts, each = smoother.span, smoother.counts, np.arange(len(queries))
    if counts is None:
        ranks = _rank(span, np.isfinite(distances).sum(axis=1)) - 1
        edge = np.argpartition(distances, np.unique(ranks), axis=1)[each, ranks]
    else:
        order = np.argsort(distances, axis=1)
        ranks = _rank(span, np.isfinite(distances) @ counts)
        edge = order[each, (counts[order].cumsum(axis=1) < ranks[:, None]).sum(axis=1)]
    far, nearest = distances[each, edge], distances.min(axis=1)
    offsets = (smoother.design.numbers[:, edge] - queries.x[smoother.design.numeric]) / smoother.widths
    radius, drift = far * np.sqrt(max(span, 1)), -offsets / far**2
    if len(tied := np.flatnonzero(radius <= nearest * _TIED)):
        beyond = distances[tied].min(axis=1, where=distances[tied] > nearest[tied, None] * _TIED, initial=np.inf)
        radius[tied], drift[:, tied] = _halfway(nearest[tied], beyond), 0
    return Reach(radius, drift)
