"""Monotone maps of the numeric features, which keep skew and far values from ruling a kernel's distances."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.stored import stored

_KEPT, _TAIL = 2.0, 3.0
"""In standard deviations: a feature is left as it is within the first, and levels off within the second beyond."""
_KNOTS = 33
"""Ranks between so many quantiles are smooth enough for slopes."""


@stored("warp")
@dataclass(frozen=True)
class Warp:
    """A blend of the softly clipped feature and its rank, at about the feature's own scale."""

    columns: Index
    centres: Array
    scales: Array
    clipped: float
    """The share of the clipped feature."""
    knots: Array
    """Shape (columns, knots), in standard deviations."""
    ranks: Array

    @staticmethod
    def of(rows: Rows, columns: Index, ranked: float) -> "Warp":
        x = np.sort(rows.x[:20_000, columns] - rows.low[columns], axis=0)
        centres, scales = x.mean(axis=0), np.where(x[-1] > 0, x.std(axis=0), 1)
        z = ((x - centres) / scales).T
        knots = z[:, np.linspace(0, len(x) - 1, _KNOTS).round().astype(np.intp)]
        ranks = np.reshape(
            [a.searchsorted(b) + a.searchsorted(b, "right") for a, b in zip(z, knots, strict=True)], knots.shape
        )
        spreads = np.array([np.interp(*each).std() or 1 for each in zip(z, knots, ranks, strict=True)])
        return Warp(
            columns,
            centres + rows.low[columns],
            scales,
            1 - ranked,
            knots,
            ranked * (ranks - len(x)) / spreads[:, None],
        )

    def __call__(self, x: Array) -> Array:
        z = (x[:, self.columns] - self.centres) / self.scales
        kept = z.clip(-_KEPT, _KEPT)
        values = self.clipped * (kept + _TAIL * np.tanh((z - kept) / _TAIL))
        for at in range(len(self.columns) if self.clipped < 1 else 0):
            values[:, at] += np.interp(z[:, at], self.knots[at], self.ranks[at])
        warped = x.copy()
        warped[:, self.columns] = values * self.scales
        return warped

    def slopes(self, x: Array) -> Array:
        z, slopes = (x[:, self.columns] - self.centres) / self.scales, np.ones(x.shape)
        slopes[:, self.columns] = self.clipped * (1 - np.tanh((z - z.clip(-_KEPT, _KEPT)) / _TAIL) ** 2)
        for column, values, knots, ranks in zip(self.columns, z.T, self.knots, self.ranks, strict=True):
            rises = np.diff(ranks) / np.where(np.diff(knots) > 0, np.diff(knots), 1)
            slopes[:, column] += np.pad(rises, 1)[knots.searchsorted(values, "right")]
        return slopes
