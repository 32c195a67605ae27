"""The error of a linear smoother's curve, from its own residuals."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.special import stdtrit

from kernelwright.core.arrays import Array
from kernelwright.core.data.replicates import merged, replicated_points
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.inference.noise import estimate_noise
from kernelwright.core.inference.pairs import squares

FEWEST_RESIDUALS = 3
"""Fewer say nothing of the noise."""
_LEAST_DF = 0.25
"""For each residual. Those of an interpolating fit are held-out errors, which still tell something of the noise."""

Variances = Callable[[Rows], Array]
"""The noise's variance at each training row."""


class Band(Protocol):
    def __call__(self, x: Array, paired: bool = False) -> tuple[Array, Array]:
        """At each encoded row: a centre for the true curve, and its mean squared error. NaN where unknown."""


def reach(error: Array, df: Array, level: float) -> Array:
    """Half the width of a confidence interval."""
    dfs, positions = np.unique(np.floor(df), return_inverse=True)
    return np.asarray(-stdtrit(dfs, (1 - level) / 2)[positions] * np.sqrt(error))


class Banded(Predictor):
    @abstractmethod
    def residuals(self) -> tuple[Rows, Array]:
        """Training rows, or a sample of many, with y replaced by a residual whose variance is the noise's; and the
        share of a degree of freedom that the fit has left to each."""

    @abstractmethod
    def band(self, noise: Variances) -> Band:
        """The error of the curve: the noise carried through the smoother, and its bias."""

    @property
    def tuned_df(self) -> float:
        """What choosing the settings adds to the fit's degrees of freedom, where the band does not show it."""
        return 0.0

    def spreader(self, weighs_precision: bool) -> Spreader:
        rows, shares = self.residuals()
        rows, shares = rows.take(known := np.isfinite(rows.y)), shares[known]
        if len(rows) < FEWEST_RESIDUALS:
            return lambda x, paired=False: Spread(unknown := np.full(len(x), np.nan), squares(unknown, paired), unknown)
        inflation = 1 + weighs_precision * self.tuned_df / max(len(rows) - float(shares.sum()), 1)
        twins, points = 1.0, replicated_points(rows) if weighs_precision else None
        if points is not None:  # Replicates may share their noise, and it is their mean's that reaches the curve.
            means, twins = merged(rows, points), len(rows) / (points.max() + 1)
            shares = np.maximum(1 - np.bincount(points, 1 - shares), _LEAST_DF)[points] / (
                own := np.bincount(points)[points]
            )
            rows = replace(rows, y=(means.y * np.sqrt(means.w))[points] / np.sqrt(rows.w * own * shares))
        weighted = weighs_precision and np.ptp(rows.w) > 0

        def standardised(some: Rows) -> tuple[Array, Array]:
            """The noise goes as 1 / weight, and a factor of the weight mends that where it does not."""
            return (np.column_stack([some.x, some.w]), some.w) if weighted else (some.x, np.ones(len(some)))

        columns, weights = standardised(rows)
        categorical, df = (
            [count > 0 for count in rows.levels] + [False],
            max(float(shares.sum()), _LEAST_DF * len(rows) / twins),
        )
        noise = estimate_noise(columns, rows.y * np.sqrt(weights), categorical, df, twins=twins)

        def variances(some: Rows) -> Array:
            columns, weights = standardised(some)
            return inflation * noise.variance(columns) / weights

        band = self.band(variances)
        by_features = replace(noise, factors=tuple(each for each in noise.factors if each.column < len(rows.levels)))
        return lambda x, paired=False: Spread(*band(x, paired), by_features.degrees_of_freedom(x))
