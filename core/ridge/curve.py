"""A fitted kernel ridge curve, with the error of its Gaussian process reading.

A prediction is Σ aᵢ(x)·yᵢ. Its variance is Σ aᵢ²·σ²(xᵢ), for noise that may change along the curve. Its squared bias
is the mean over functions drawn with covariance τ²K, where τ² = σ² / ridge makes the fit their posterior mean.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from kernelwright.core.arrays import Array
from kernelwright.core.family import Band, Variance
from kernelwright.core.ridge.cholesky import pivoted_cholesky
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import factor_cost
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import threaded
from kernelwright.core.stored import stored
from kernelwright.core.sums.tiles import kernel_matrix, runs

KEPT_ROWS = 6_000
_MOST_RANK = 2_000
_LOWEST_RIDGE = 1e-12
"""Times the trace. An interpolating fit is judged as one with this ridge."""
_BLOCK_VALUES = 2**20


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
        rank = min(2 * len(self.expansion.centres), len(self.rows), _MOST_RANK)
        return 3 * factor_cost(self.expansion.space, len(self.rows), rank).seconds + self.seconds(len(self.rows))

    def residuals(self) -> Rows:
        return replace(self.rows, y=self._posterior.residuals)

    def band(self, noise: Variance) -> Band:
        error = self._posterior.error(noise(self.rows.x))
        del self.__dict__["_posterior"]  # It holds the rows' features.
        return lambda x: (self.predict(x), error(x))

    @cached_property
    def _posterior(self) -> "_Posterior":
        return _Posterior(self)


class _Posterior:
    """On features z = (L⁻¹k(centres, x), 1), with A = Σ w·zzᵀ + ridge·I, and no ridge on the intercept."""

    def __init__(self, curve: RidgeCurve) -> None:
        rows, space = curve.rows, curve.expansion.space
        points, weights = space.points(rows.x), rows.w * curve.stands_for
        diagonal = space.kernel.diagonal(points)
        lowest = _LOWEST_RIDGE * float(weights @ diagonal or 1)
        self._curve, self._ridge = curve, max(curve.ridge, lowest)
        factor = pivoted_cholesky(space.kernel, points, 0.1 * self._ridge / weights.sum(), _MOST_RANK)
        self._centres, self._lower = points[factor.pivots], factor.features[factor.pivots]
        missed = np.maximum(factor.residuals, 0) * diagonal
        self._weights = weights / (1 + rows.w * missed / self._ridge)
        self._z = np.column_stack([factor.features, np.full(len(rows), float(curve.intercept))])
        scaled = self._z * np.sqrt(self._weights)[:, None]
        penalty = np.append(np.full(len(factor.pivots), self._ridge), not curve.intercept)
        self._root = np.linalg.inv(np.linalg.cholesky(scaled.T @ scaled + np.diag(penalty)))
        self._z = self._z @ self._root.T
        leverages = self._weights * np.vecdot(self._z, self._z)
        leverages /= curve.stands_for - (curve.stands_for - 1) * leverages.clip(max=1)
        residuals = rows.y - curve.predict(rows.x)
        if curve.ridge < lowest and curve.stands_for == 1:
            y = rows.y - rows.mean * curve.intercept
            residuals = (y - self._z @ ((self._weights * y) @ self._z)) * self._weights / weights
        left = (1 - leverages) * self._weights / weights
        self.residuals = residuals / np.sqrt(np.where(left > 1e-14, left, np.nan))

    def error(self, variances: Array) -> Variance:
        curve, space, centres, lower = self._curve, self._curve.expansion.space, self._centres, self._lower
        prior, root = float(np.nanmean(curve.rows.w * self.residuals**2)) / self._ridge, self._root
        scaled = self._z * (self._weights * np.sqrt(variances / curve.stands_for))[:, None]
        inner = scaled.T @ scaled + prior * self._ridge**2 * (root[:, :-1] @ root[:, :-1].T)

        def block(x: Array) -> Array:
            points = space.points(x)
            features = solve_triangular(
                lower, kernel_matrix(space.kernel, centres, points), lower=True, check_finite=False
            )
            missed = np.maximum(space.kernel.diagonal(points) - np.vecdot(features.T, features.T), 0)
            z = features.T @ root[:, :-1].T + curve.intercept * root[:, -1]
            return np.asarray(np.vecdot(z @ inner, z) + prior * missed)

        height = _BLOCK_VALUES // (len(centres) + space.width)
        return lambda x: np.concatenate(threaded(lambda run: block(x[run]), runs(len(x), height)))
