"""Points grouped into small boxes, so that whole groups can be skipped as too far."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kernelwright.core.arrays import Array, Index

_LEAF = 32
"""Points in a box: fewer rule out little more, and take longer to look through."""


def nearby_order(points: Array) -> Index:
    """An order in which runs of points lie close together: that of a k-d tree's leaves."""
    if points.shape[1] == 1:
        return np.argsort(points[:, 0])
    return np.asarray(KDTree(points, leafsize=_LEAF, compact_nodes=False).indices)


@dataclass(frozen=True)
class Boxes:
    """The bounds of each short run of points, of shape (features, runs)."""

    low: Array
    high: Array
    points: int

    @staticmethod
    def around(points: Array) -> "Boxes":
        starts = np.arange(0, len(points), _LEAF)
        low, high = (bound.reduceat(points.T, starts, axis=1) for bound in (np.minimum, np.maximum))
        return Boxes(low, high, len(points))

    def gaps(self, queries: Array) -> Array:
        """Along each feature, from the box around the queries to each box here; 0 where they overlap."""
        low, high = queries.min(axis=0)[:, None], queries.max(axis=0)[:, None]
        return np.asarray(np.maximum(np.maximum(self.low - high, low - self.high), 0))

    def members(self, runs: Index) -> Index | slice:
        """The points of these runs, as a slice that covers them where that wastes little."""
        if not len(runs):
            return slice(0, 0)
        if runs[-1] - runs[0] < 1.15 * len(runs):
            return slice(runs[0] * _LEAF, min((runs[-1] + 1) * _LEAF, self.points))
        members = (runs[:, None] * _LEAF + np.arange(_LEAF)).ravel()
        return members[: np.searchsorted(members, self.points)]
