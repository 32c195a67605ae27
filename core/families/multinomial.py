"""The family of three or more classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from kernelwright.core.arrays import Array
from kernelwright.core.families.base import Family


@dataclass(frozen=True)
class Multinomial(Family):
    """−Σ y·log softmax(f), with a column of y and of f for each class, on the last axis."""

    name, metric, support = "multinomial", "log_loss", (0.0, 1.0)

    classes: int = 3

    def outputs(self, y: Array) -> Array:
        return np.equal(y[..., None], np.arange(self.classes)).astype(np.float64)

    def loss(self, y: Array, f: Array) -> Array:
        return np.asarray(-y * log_softmax(f, axis=-1))

    def error(self, y: Array, f: Array) -> Array:
        return np.asarray(self.loss(self.outputs(y), f).sum(axis=-1))

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        """The curvature's diagonal is p(1 − p), and it is given as p, from which `curved` has the rest."""
        probabilities = self.mean(f)
        return probabilities - y, probabilities

    def curved(self, curvature: Array, change: Array) -> Array:
        return np.asarray(curvature * (change - (curvature * change).sum(axis=-1, keepdims=True)))

    def link(self, mean: Array) -> Array:
        return np.log(np.maximum(mean, 1e-15))

    def mean(self, f: Array) -> Array:
        return np.asarray(softmax(f, axis=-1))

    def mean_slope(self, f: Array) -> Array:
        return self.mean(f) * (1 - self.mean(f))
