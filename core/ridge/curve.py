"""The penalised fit's predictors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.families import Binomial, Family
from kernelwright.core.inference.band import Band, Banded, Variances
from kernelwright.core.inference.posterior import MOST_RANK, Posterior, posterior
from kernelwright.core.kernels import Scaled
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.newton import LIMIT
from kernelwright.core.ridge.planner import factor_cost
from kernelwright.core.ridge.spectrum import centred
from kernelwright.core.stored import stored

KEPT_ROWS = 6_000
"""For intervals: more would slow the first one and change it little."""
_NARROWER = 0.75
"""A bandwidth that was tuned on the same rows hides some bias, which a narrower kernel shows."""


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

    @staticmethod
    def of(expansion: Expansion, rows: Rows, ridge: float, intercept: bool, exact: bool) -> "RidgeCurve":
        kept = rows if len(rows) <= KEPT_ROWS else rows.take(sample(len(rows), KEPT_ROWS))
        return RidgeCurve(expansion, kept, len(rows) / len(kept), ridge, intercept, exact)

    def predict(self, x: Array) -> Array:
        return self.expansion.predict(x)

    def slopes(self, x: Array) -> Array:
        return self.expansion.slopes(x)

    def seconds(self, rows: int) -> float:
        return self.expansion.seconds(rows)

    def spread_seconds(self) -> float:
        rank = min(2 * len(self.expansion.centres), len(self.rows), MOST_RANK)
        return 3 * factor_cost(self.expansion.kernel, len(self.rows), rank).seconds + self.seconds(len(self.rows))

    def residuals(self) -> tuple[Rows, Array]:
        residual_df = self._posterior.residual_df
        residuals = self._posterior.residuals if self._refitted else self.rows.y - self.predict(self.rows.x)
        return replace(
            self.rows, y=residuals / np.sqrt(np.where(residual_df > 1e-14, residual_df, np.nan))
        ), residual_df

    def errors(self, noise: Variances) -> Band:
        """The band of the posterior alone, about a target that is centred."""
        band = self._posterior.band(noise(self.rows))
        vars(self).pop("_posterior", None)  # It holds every row's features.
        return band

    def band(self, noise: Variances) -> Band:
        own_band, level = self.errors(noise), centred(self.rows, self.intercept)[1]

        def band(x: Array, paired: bool = False) -> tuple[Array, Array]:
            means, errors = own_band(x, paired)
            return means + level if self._refitted else self.predict(x), errors

        return band

    @property
    def tuned_df(self) -> float:
        """A bandwidth and a ridge. It matters to a nearly straight curve, which has few of its own."""
        kernel = self.expansion.kernel
        return 1.5 if isinstance(kernel, Scaled) and kernel.normalised else 0.0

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


@stored("linked_curve")
@dataclass(frozen=True)
class LinkedCurve(Predictor):
    """The mean of a family, given its linear predictor."""

    expansion: Expansion
    family: Family
    working: RidgeCurve | None = None
    """The least squares of a Newton step from the fit, whose band is the linear predictor's. Format 1 has none."""

    def predict(self, x: Array) -> Array:
        return self.family.mean(self.expansion.predict(x))

    def slopes(self, x: Array) -> Array:
        return self.family.mean_slope(self.expansion.predict(x))[:, None] * self.expansion.slopes(x)

    def seconds(self, rows: int) -> float:
        return self.expansion.seconds(rows)

    def spread_seconds(self) -> float:
        return self.working.spread_seconds() if self.working else np.inf

    def spreader(self, weighs_precision: bool) -> Spreader:
        """The residuals give the dispersion of counts and amounts. That of classes is known."""
        if self.working is None:
            raise InputError("interval: this model was stored without what its intervals need. Fit it again.")
        if self.family.metric != "log_loss":
            spreader = self.working.spreader(weighs_precision)
            return lambda x, paired=False: spreader(x, paired)._replace(
                centre=self.expansion.predict(x), family=self.family
            )
        band = self.working.errors(lambda rows: 1 / rows.w)
        return lambda x, paired=False: Spread(
            self.expansion.predict(x), band(x, paired)[1], np.full(len(x), np.inf), self.family
        )


@stored("softmax_curve")
@dataclass(frozen=True)
class SoftmaxCurve(Predictor):
    """The probabilities of three or more classes. Each answer has a first axis over them."""

    expansion: Expansion
    rows: Rows
    """The training rows, or a sample of them."""
    stands_for: float
    ridge: float

    def predict(self, x: Array) -> Array:
        return np.asarray(softmax(self.expansion.predict(x), axis=1).T)

    def slopes(self, x: Array) -> Array:
        probabilities = self.predict(x)[..., None]
        slopes = np.array(
            [replace(self.expansion, coefficients=each).slopes(x) for each in self.expansion.coefficients.T]
        )
        return np.asarray(probabilities * (slopes - (probabilities * slopes).sum(axis=0)))

    def seconds(self, rows: int) -> float:
        return self.expansion.seconds(rows)

    def _against_the_rest(self, code: int) -> RidgeCurve:
        """A class's logit is a difference of two independent curves, which doubles the prior's variance."""
        rows = Binomial().working(replace(self.rows, y=1.0 * (self.rows.y == code)), self._logits(self.rows.x)[code])
        return RidgeCurve(self.expansion, rows, self.stands_for, self.ridge / 2, True, False)

    def _logits(self, x: Array) -> Array:
        return Binomial().link(self.predict(x)).clip(-LIMIT, LIMIT)

    def spread_seconds(self) -> float:
        return (
            len(self.expansion.intercept)
            * RidgeCurve(self.expansion, self.rows, 1, self.ridge, True, False).spread_seconds()
        )

    def spreader(self, weighs_precision: bool) -> Spreader:
        errors = [
            self._against_the_rest(code).errors(lambda rows: 1 / rows.w)
            for code in range(len(self.expansion.intercept))
        ]
        return lambda x, paired=False: Spread(
            self._logits(x), np.array([each(x, paired)[1] for each in errors]), np.full(len(x), np.inf), Binomial()
        )
