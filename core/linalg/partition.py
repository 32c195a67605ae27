"""Points halved again and again along their principal axis, with a smooth blend across each cut."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.stored import stored

_BLENDED = 0.08
"""The share of a cell's points, on each side of its cut, within which both halves answer."""


@stored("partition")
@dataclass(frozen=True)
class Partition:
    """A complete binary tree: cell i is cut into 2i + 1 and 2i + 2."""

    axes: Array
    cuts: Array
    margins: Array
    """Half the width of the blend."""

    def blend(self, points: Array) -> tuple[Index, Index, Array]:
        """Pairs of a point and a leaf, with weights that add up to 1 for each point and have continuous slopes."""
        owners, cells, weights = np.arange(len(points)), np.zeros(len(points), np.intp), np.ones(len(points))
        for _ in range(len(self.cuts).bit_length()):
            across = (np.vecdot(points[owners], self.axes[cells]) - self.cuts[cells]) / self.margins[cells]
            across = np.minimum(np.maximum(across, -1), 1)
            right = weights * right_share(across)
            weights = np.concatenate([weights - right, right])
            kept = weights.nonzero()[0]
            owners, cells = np.concatenate([owners, owners])[kept], np.concatenate([2 * cells + 1, 2 * cells + 2])[kept]
            weights = weights[kept]
        return owners, cells - len(self.cuts), weights


def right_share(across: Array) -> Array:
    """It rises smoothly from 0 to 1 as `across` goes from −1 to 1."""
    return 0.5 + across * (0.75 - 0.25 * across * across)


def partition(points: Array, most: int, overlap: float = 0.0) -> tuple[Partition, list[Index]]:
    """Leaves that own at most `most` points. Each lists its own, and then a share `overlap` more of the nearest."""
    depth = (max(len(points) - 1, 1) // most).bit_length()
    extra, nodes = int(overlap * len(points) / 2**depth), []
    # A cell: its members, how many are its own, and each one's squared distance outside its cuts.
    cells = [(np.arange(len(points)), len(points), np.zeros(len(points)))]
    for _ in range(2**depth - 1):
        members, own, outside = cells.pop(0)
        axis, spread = _principal_axis(points[members[: own : own // 2_000 + 1]])
        # Rounded, so that rounding in another choice of units breaks no tie.
        along = np.round(np.einsum("ij,j->i", points[members], axis) / spread, 6) * spread
        order = np.argsort(along[:own], kind="stable")
        low, before, after, high = along[
            order[[int(own * (0.5 - _BLENDED)), own // 2 - 1, own // 2, int(own * (0.5 + _BLENDED))]]
        ]
        nodes.append((axis, cut := (before + after) / 2, max((high - low) / 2, 1e-3 * spread)))
        for side, mine in zip((1, -1), np.split(order, [own // 2]), strict=True):
            distances = outside + np.maximum(side * (along - cut), 0) ** 2
            others = np.delete(np.arange(len(members)), mine)
            nearest = others[np.argsort(distances[others], kind="stable")[: extra and max(extra, len(mine) // 4)]]
            kept = np.concatenate([np.sort(mine), nearest])
            cells.append((members[kept], len(mine), distances[kept]))
    axes, cuts, margins = (np.array([node[part] for node in nodes]) for part in range(3))
    return Partition(axes, cuts, margins), [members[: own + extra] for members, own, _ in cells]


def _principal_axis(points: Array) -> tuple[Array, float]:
    """With the spread along it. Its sign follows the first point, and so not the order of the columns."""
    centred = points - points.mean(axis=0)
    axis = centred[:16].T @ np.cos(np.arange(len(centred[:16])))
    for _ in range(12):  # Any direction near the widest serves, and this many steps of power iteration find one.
        axis = (centred @ axis) @ centred
        axis /= np.linalg.norm(axis) or 1
    return axis, float((centred @ axis).std()) or 1.0
