"""The penalised fit's predictors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Band, Banded, Predictor, Variance
from kernelwright.core.families import Family
from kernelwright.core.inference.posterior import MOST_RANK, Posterior, posterior
from kernelwright.core.kernels import Scaled
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import factor_cost
from kernelwright.core.ridge.spectrum import centred
from kernelwright.core.stored import stored

KEPT_ROWS = 6_000
"""For intervals: more would slow the first one and change it little."""
_NARROWER = 0.75
"""A bandwidth that was tuned on the same rows hides some bias, which a narrower kernel shows."""


@stored("linked_curve")
@dataclass(frozen=True)
class LinkedCurve(Predictor):
    """The mean of a family, given its linear predictor."""

    expansion: Expansion
    family: Family

    def predict(self, x: Array) -> Array:
        return self.family.mean(self.expansion.predict(x))

    def slopes(self, x: Array) -> Array:
        return self.family.mean_slope(self.expansion.predict(x))[:, None] * self.expansion.slopes(x)

    def seconds(self, rows: int) -> float:
        return self.expansion.seconds(rows)


@stored("ridge_curve")
@dataclass(frozen=True)
class RidgeCurve(Banded):
    """Least squares, with what its intervals need."""

    expansion: Expansion
    rows: Rows
    """The training rows, or a sample of them."""
    stands_for: float
    """Training rows for each of those."""
    ridge: float
    """For a descent, the ridge that smooths about as much."""
    intercept: bool
    exact: bool

    def predict(self, x: Array) -> Array:
        return self.expansion.predict(x)

    def slopes(self, x: Array) -> Array:
        return self.expansion.slopes(x)

    def seconds(self, rows: int) -> float:
        return self.expansion.seconds(rows)

    def band_seconds(self) -> float:
        rank = min(2 * len(self.expansion.centres), len(self.rows), MOST_RANK)
        return 3 * factor_cost(self.expansion.kernel, len(self.rows), rank).seconds + self.seconds(len(self.rows))

    def residuals(self) -> Rows:
        residual_df = self._posterior.residual_df
        residuals = self._posterior.residuals if self._refitted else self.rows.y - self.predict(self.rows.x)
        return replace(
            self.rows, y=residuals / np.sqrt(np.where(residual_df > 1e-14, residual_df, np.nan)), weights=residual_df
        )

    def band(self, noise: Variance) -> Band:
        own_band, level = self._posterior.band(noise(self.rows.x)), centred(self.rows, self.intercept)[1]
        vars(self).pop("_posterior", None)  # It holds every row's features.

        def band(x: Array) -> tuple[Array, Array]:
            means, errors = own_band(x)
            return means + level if self._refitted else self.predict(x), errors

        return band

    @property
    def _refitted(self) -> bool:
        """Whether every row is at hand, so that the band can centre on a fit of its own."""
        return self.stands_for == 1

    @cached_property
    def _posterior(self) -> Posterior:
        kernel, centres = self.expansion.kernel, None if self.exact or self._refitted else self.expansion.centres
        if isinstance(kernel, Scaled) and kernel.normalised and centres is None:
            kernel = kernel.at(kernel.bandwidth * _NARROWER)
        rows = centred(self.rows, self.intercept)[0]
        return posterior(rows, self.stands_for, kernel, self.ridge, self.intercept, centres)
