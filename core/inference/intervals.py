"""Confidence and prediction intervals, from a curve's own error and the noise around it."""

import numpy as np
from scipy.special import stdtrit

from kernelwright.core.arrays import Array
from kernelwright.core.estimator import Banded
from kernelwright.core.inference.noise import estimate_noise
from kernelwright.core.spec import Interval

FEWEST_RESIDUALS = 3
"""Fewer say nothing of the noise."""
_LEAST_DF = 0.25
"""For each residual. Those of an interpolating fit are held-out errors, which still tell something of the noise."""


class Intervals:
    """centre ± t·√(the curve's mean squared error + σ²(x), for a new observation). Building this may take a while."""

    def __init__(self, curve: Banded) -> None:
        residuals = curve.residuals()
        residuals = residuals.take(np.isfinite(residuals.y))
        self._noise = None
        if len(residuals) >= FEWEST_RESIDUALS:
            df = max(float(residuals.w.sum()), _LEAST_DF * len(residuals))
            self._noise = estimate_noise(residuals.x, residuals.y, [count > 0 for count in residuals.levels], df)
            self._band = curve.band(self._noise.variance)

    def bounds(self, x: Array, predicted: Array, interval: Interval) -> tuple[Array, Array]:
        """NaN where there are none. They always hold the prediction, which a bias correction may have moved from."""
        if self._noise is None:
            return np.full(len(x), np.nan), np.full(len(x), np.nan)
        centre, variance = self._band(x)
        if interval.kind == "prediction":
            variance = variance + self._noise.variance(x)
        dfs, positions = np.unique(np.floor(self._noise.degrees_of_freedom(x)), return_inverse=True)
        half_width = -stdtrit(dfs, (1 - interval.level) / 2)[positions] * np.sqrt(variance)
        return np.minimum(centre - half_width, predicted), np.maximum(centre + half_width, predicted)
