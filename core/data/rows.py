"""Training rows as the estimators see them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.stored import stored

SCALE_ROWS = 20_000
"""Enough to know a scale within a percent."""
_FENCE, _INFLATION = 20, 3
"""Values so many interquartile ranges out, such as −9999, set no scale if they inflate it so many times."""


@stored("rows")
@dataclass(frozen=True)
class Rows:
    """Complete, finite rows. Numbers keep their own units and origin, dates are days, and categories are codes.

    Two different categories lie at distance 1, so that u = 1 / bandwidth between them under every estimator.
    """

    x: Array
    """Shape (rows, features)."""
    y: Array
    weights: Array | None
    """All positive; None where they are all 1."""
    levels: tuple[int, ...]
    """Per feature: how many categories it has, or 0 for a number or a date."""
    copies: float = 1.0
    """The table's rows per row here, for `ridge_per_row`: above 1 once copies or weightless rows are gone."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Index | Mask | slice) -> "Rows":
        weights = None if self.weights is None else self.weights[index]
        return replace(self, x=self.x[index], y=self.y[index], weights=weights)

    def only(self, columns: Index) -> "Rows":
        return replace(self, x=self.x[:, columns], levels=tuple(self.levels[at] for at in columns))

    @cached_property
    def w(self) -> Array:
        """The weights, always as an array."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def mean(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    @cached_property
    def low(self) -> Array:
        return self._by_feature(np.minimum)

    @cached_property
    def high(self) -> Array:
        return self._by_feature(np.maximum)

    def _by_feature(self, bound: np.ufunc) -> Array:
        """numpy reduces a matrix a row at a time, which is slow where the rows are short."""
        return np.array(bound.reduce(self.x) if len(self.levels) > 4 else [bound.reduce(each) for each in self.x.T])

    @cached_property
    def scales(self) -> Array:
        """Each feature's standard deviation, held down where outliers inflate it; 1 for a constant one.

        It follows a feature's units and ignores its origin, so a search in these units is the same in any.
        """
        columns = self.x[sample(len(self), SCALE_ROWS)]
        lower, first, third, upper = np.quantile(columns, [0.05, 0.25, 0.75, 0.95], axis=0)
        deviation = (columns - lower).std(axis=0)
        scales = np.where(upper > lower, np.minimum(deviation, upper - lower), deviation)
        fence = _FENCE * (third - first)
        inside = (columns >= first - fence) & (columns <= third + fence)
        for feature in np.flatnonzero((fence > 0) & ~inside.all(axis=0)):
            bulk = (columns[inside[:, feature], feature] - first[feature]).std()
            if 0 < _INFLATION * bulk < deviation[feature]:
                scales[feature] = min(scales[feature], bulk)
        scales = np.where(scales > 0, scales, self.high - self.low)
        return np.where((scales > 0) & (np.array(self.levels) == 0), scales, 1.0)


def sample(count: int, most: int) -> Index:
    """Up to `most` of `count` positions, in order: drawn at random, but the same each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))
