"""The error that a local fit cannot see: far from every row it repeats the nearest, while the curve moves on."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.local.smoother import Smoother

_PROBES = 200
"""Their 20,000 pairs give a steady variogram."""


class ExtrapolationBias:
    """Distances are over the numeric features, in standard deviations of the kernel."""

    def __init__(self, smoother: Smoother, predict: Callable[[Array], Array]) -> None:
        self._smoother, self._design, self._predict = smoother, smoother.design, predict
        self._probes = self._design.x.T[sample(len(self._design), _PROBES)]

    def squared_bias(self, x: Array) -> Array:
        """How much more the curve changes over the distance to the nearest row than over a usual one."""
        if not len(self._design.numeric) or len(self._design) < 2:
            return np.zeros(len(x))
        distances = self._nearest(x)
        if distances.max() <= 1 or distances.max() <= self._usual:
            return np.zeros(len(x))
        return np.where(distances > self._usual, self._change(distances) - self._change(self._usual), 0).clip(min=0)

    def _nearest(self, x: Array, own: int = 0) -> Array:
        """With `own` = 1 the queries are points, and each passes over itself."""
        smoother, deviation = self._smoother, self._smoother.kernel.deviation
        if not self._design.on_line:
            return np.asarray(smoother.tree.query(smoother.points(x.T), [1 + own], eps=0.5)[0] / deviation)[:, 0]
        line = self._design.x[0]
        around = line.searchsorted(x[:, 0]) + np.array([[-1], [own]])
        gaps = np.where((around >= 0) & (around < len(line)), np.abs(line.take(around, mode="clip") - x[:, 0]), np.inf)
        return np.asarray(gaps.min(axis=0) / (smoother.widths[0, 0] * deviation))

    @cached_property
    def _usual(self) -> float:
        """Within this distance, the residuals already show the error."""
        nearest = self._nearest(self._probes, own=1)
        return max(float(np.quantile(nearest, 0.9, method="lower")), 1.0)

    @cached_property
    def _variogram(self) -> tuple[Array, Array]:
        """Distances between probes, and the curve's mean squared change over the pairs up to each."""
        distances = pdist(self._smoother.points(self._probes.T) / self._smoother.kernel.deviation)
        changes = pdist(self._predict(self._probes)[:, None]) ** 2
        order = np.argsort(distances)
        return np.asarray(distances[order], np.float64), np.cumsum(changes[order]) / np.arange(1, len(order) + 1)

    def _change(self, distances: Array | float) -> Array:
        """The pairs within twice a distance are that far apart on average."""
        return np.asarray(np.interp(2 * distances, *self._variogram))
