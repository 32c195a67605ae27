"""A kernel that repeats."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.kernels.stationary import Gaussian


@dataclass(frozen=True, kw_only=True)
class Periodic(Gaussian):
    """exp(−Σ u²/2), with u = (period/π)·sin(π(x − x′)/period) / bandwidth.

    It is the Gaussian kernel of points wound round a circle whose circumference is the period.
    """

    name, columns_a_number = "periodic", 2
    defaults: ClassVar[dict[str, float | None]] = {"period": None}

    period: float

    def _numbers(self, x: Array) -> Array:
        angles = 2 * np.pi * ((x - self.origin) / self.period % 1)
        radii = self.period / (2 * np.pi * self.bandwidth[self.numeric])
        return np.hstack([radii * np.cos(angles), radii * np.sin(angles)])

    def _gradients(self, queries: Array, sources: Array, coefficients: Array, width: int) -> Array:
        """Along each circle's tangent."""
        by_cosine, by_sine = np.hsplit(super()._gradients(queries, sources, coefficients, 2 * width), 2)
        cosines, sines = np.hsplit(queries[:, : 2 * width], 2)
        return np.asarray((by_sine * cosines - by_cosine * sines) / np.hypot(cosines, sines))
