"""A fitted kernel ridge curve, with what its intervals need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Band, Variance
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import factor_cost
from kernelwright.core.ridge.posterior import MOST_RANK, Posterior, posterior
from kernelwright.core.ridge.spectrum import centred
from kernelwright.core.stored import stored

KEPT_ROWS = 6_000
_NARROWER = 0.75
"""A bandwidth that was tuned on the same rows hides some bias, which a narrower kernel shows."""


@stored("ridge_curve")
@dataclass(frozen=True)
class RidgeCurve:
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
        return 3 * factor_cost(self.expansion.space, len(self.rows), rank).seconds + self.seconds(len(self.rows))

    def residuals(self) -> Rows:
        freedoms = self._posterior.freedoms
        residuals = self._posterior.residuals if self._refitted else self.rows.y - self.predict(self.rows.x)
        return replace(self.rows, y=residuals / np.sqrt(np.where(freedoms > 1e-14, freedoms, np.nan)), weights=freedoms)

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
        space, centres = self.expansion.space, None if self.exact or self._refitted else self.expansion.centres
        if space.radial and centres is None:
            space = space.at(space.bandwidth * _NARROWER)
        rows = centred(self.rows, self.intercept)[0]
        return posterior(rows, self.stands_for, space, self.ridge, self.intercept, centres)
