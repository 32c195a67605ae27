"""A quick, robust additive fit, whose residuals show a table's structure before its model is chosen."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows

_SWEEPS = 4
"""Backfitting has then settled enough to judge residuals by."""


def robust_scale(residuals: Array) -> float:
    """The standard deviation of Gaussian residuals, from their median size."""
    return 1.4826 * float(np.median(np.abs(residuals)))


@dataclass(frozen=True)
class Pilot:
    residuals: Array
    components: Array
    """Each feature's part of the fit: shape (features, rows)."""

    def without(self, features: list[int]) -> Array:
        """The residuals, with these features' parts put back."""
        return np.asarray(self.residuals + self.components[features].sum(axis=0))

    @staticmethod
    def of(rows: Rows) -> "Pilot":
        """Each feature's curve joins the means of its bins. Large residuals are clipped, as in Huber's estimate."""
        count = int(np.clip(len(rows) / 8 / len(rows.levels) ** 0.5, 2, 40))
        bins = []
        for x, levels in zip(rows.x.T, rows.levels, strict=True):
            edges = np.unique(
                np.quantile(x[:: len(x) // 20_000 + 1], np.linspace(0, 1, count + 1)[1:-1], method="lower")
            )
            bins.append(np.unique(x if levels else edges.searchsorted(x), return_inverse=True)[1])
        residuals, components = rows.y - np.median(rows.y), np.zeros(rows.x.T.shape)
        for _ in range(_SWEEPS + 4 * (len(bins) < 3)):
            limit = 3 * robust_scale(residuals) or np.inf
            for x, levels, own, component in zip(rows.x.T, rows.levels, bins, components, strict=True):
                sizes = np.bincount(own)
                means = np.bincount(own, component + residuals.clip(-limit, limit)) / sizes
                fitted = (
                    (means * sizes / (sizes + 1))[own]
                    if levels
                    else _joined(x - x[0], np.bincount(own, x - x[0]) / sizes, means)
                )
                residuals += component - fitted
                component[:] = fitted
        return Pilot(residuals, components)


def _joined(x: Array, centres: Array, means: Array) -> Array:
    """By straight lines, which go on past the ends."""
    if len(centres) < 2:
        return np.full(len(x), means[0])
    lower = (centres.searchsorted(x) - 1).clip(0, len(centres) - 2)
    return np.asarray(
        means[lower] + (x - centres[lower]) * (np.diff(means) / np.maximum(np.diff(centres), 1e-200))[lower]
    )
