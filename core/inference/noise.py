"""How the noise's variance changes across the features, estimated from residuals."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kernelwright.core.arrays import Array, Index

_BINS = 128
"""Several to the narrowest width."""
_WIDTHS = np.array([0.3, 0.2, 0.13, 0.09, 0.06, 0.04, 0.025, 0.015], dtype=np.float32)
"""Smoothing widths to try, as shares of the rows."""
_SHARES = np.array([0.1, 0.01, 0.0])
"""The same for a category: what a row of another one counts for."""
_PRIOR_ROWS = 0.5
"""Each local estimate is pulled towards no change by this many rows, so that it is never zero."""
_WORTHWHILE = 6.0
"""The gain in leave-one-out deviance that a factor must bring: chance alone seldom gives it."""
_FEWEST_APART = 12
"""Sets of twins that a local estimate must rest on."""
_MOST_FACTORS = 4
"""Each adds the error of its own estimate."""


@dataclass(frozen=True)
class _Factor:
    column: int
    edges: Array
    values: Array
    """The multiplier within each bin."""
    rows: Array
    """How many rows each multiplier rests on, in effect."""

    def bins(self, x: Array) -> Index:
        return np.searchsorted(self.edges, x[:, self.column])


@dataclass(frozen=True)
class Noise:
    """σ²(x) = level · Π factor(one column of x), with each factor a smooth function of that column's rank."""

    level: float
    rows: float
    """How many rows the level rests on, in effect."""
    factors: tuple[_Factor, ...]

    def variance(self, x: Array) -> Array:
        variance = np.full(len(x), self.level)
        for factor in self.factors:
            variance *= factor.values[factor.bins(x)]
        return variance

    def degrees_of_freedom(self, x: Array) -> Array:
        """Of the variance's estimate, by Satterthwaite: the relative variances of the factors add."""
        inverse = np.full(len(x), 1 / self.rows)
        for factor in self.factors:
            inverse += 1 / factor.rows[factor.bins(x)]
        return np.asarray(1 / np.minimum(inverse, 1.0))


def estimate_noise(
    x: Array, residuals: Array, categorical: list[bool], df: float, worthwhile: float = _WORTHWHILE, twins: float = 1.0
) -> Noise:
    """Add the factor that most lowers the leave-one-out Gaussian deviance Σ log σ² + r²/σ², while any does.

    `twins` is how many residuals share their noise, on average. They vouch for one another, so less detail is tried.
    """
    level = float(np.mean(residuals**2))
    factors: list[_Factor] = []
    ratios = residuals**2 / (level or 1)
    left = set(range(x.shape[1])) if level else set()
    while left and len(factors) < _MOST_FACTORS:
        trials = [_best_factor(x, column, categorical[column], ratios, twins) for column in sorted(left)]
        deviance, factor = min(trials, key=lambda trial: trial[0])
        if deviance > ratios.sum() - worthwhile * twins:
            break
        factors.append(factor)
        left.remove(factor.column)
        ratios = ratios / factor.values[factor.bins(x)]
    return Noise(level, df, tuple(factors))


@lru_cache(maxsize=4)
def _rank_smoothers(counts: tuple[int, ...]) -> Array:
    """Between bins of these sizes, for each width. All the columns without ties have the same."""
    ranks = (np.cumsum(counts) - np.divide(counts, 2)) / sum(counts)
    squares = np.square(ranks[:, None] - ranks, dtype=np.float32)
    return np.asarray(np.exp(np.maximum(squares * (-0.5 / _WIDTHS[:, None, None] ** 2), -30)), dtype=np.float64)


def _best_factor(x: Array, column: int, categorical: bool, ratios: Array, twins: float) -> tuple[float, _Factor]:
    ordered = np.sort(x[:, column])
    tops = np.unique(ordered if categorical else ordered[np.linspace(0, len(x) - 1, _BINS).astype(np.intp)])
    edges = (tops[:-1] + tops[1:]) / 2
    bins = np.searchsorted(edges, x[:, column])
    counts, totals = np.bincount(bins, minlength=len(tops)), np.bincount(bins, ratios, len(tops))
    if categorical:
        smoothers = np.where(np.eye(len(tops)), 1.0, _SHARES[:, None, None])
    else:
        smoothers = _rank_smoothers(tuple(counts.tolist()))
    total, count = smoothers @ totals + _PRIOR_ROWS, smoothers @ counts.astype(np.float64) + _PRIOR_ROWS
    without_own = np.maximum(total[:, bins] - ratios, _PRIOR_ROWS) / (count[:, bins] - 1)
    deviances = np.sum(np.log(without_own) + ratios / without_own, axis=1)
    rows = count**2 / (smoothers**2 @ counts)
    apart = np.full(len(rows), counts.mean()) if categorical else rows.mean(axis=1)
    deviances[apart < _FEWEST_APART * (twins - 1)] = np.inf
    best = int(deviances.argmin())
    return float(deviances[best]), _Factor(column, edges, total[best] / count[best], rows[best])
