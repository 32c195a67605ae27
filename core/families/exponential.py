"""The exponential families."""

import numpy as np
from scipy.special import expit, logit, xlogy

from kernelwright.core.arrays import Array
from kernelwright.core.families.base import Family

_HIGHEST_LOG = 300.0
"""Exponents stop here, so that a product of two means is still finite."""


class Gaussian(Family):
    """½(y − f)²."""

    name, metric, highest_curvature = "gaussian", "mse", 1.0

    def loss(self, y: Array, f: Array) -> Array:
        return self.error(y, f) / 2

    def error(self, y: Array, f: Array) -> Array:
        residuals = f - y
        return np.square(residuals, out=residuals)

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        return f - y, np.ones(f.shape)

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, f: Array) -> Array:
        return f

    def mean_slope(self, f: Array) -> Array:
        return np.ones(f.shape)


class Binomial(Family):
    """log(1 + exp(∓f)), for y of 1 or 0. The mean is 1 / (1 + exp(−f))."""

    name, metric, support, highest_curvature = "binomial", "log_loss", (0.0, 1.0), 0.25

    def loss(self, y: Array, f: Array) -> Array:
        margins = (1 - 2 * y) * f
        return np.maximum(margins, 0) + np.log1p(np.exp(-np.minimum(np.abs(margins), _HIGHEST_LOG)))

    def error(self, y: Array, f: Array) -> Array:
        return self.loss(y, f)

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        signs = 1 - 2 * y
        wrong = expit(signs * f)  # The probability given to the wrong class, with no cancellation.
        return signs * wrong, wrong * expit(-signs * f)

    def link(self, mean: Array) -> Array:
        return np.asarray(logit(mean))

    def mean(self, f: Array) -> Array:
        return np.asarray(expit(f))

    def mean_slope(self, f: Array) -> Array:
        return np.asarray(expit(f) * expit(-f))


class LogLink(Family):
    support = (0.0, np.inf)

    def link(self, mean: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(mean))

    def mean(self, f: Array) -> Array:
        return np.asarray(np.exp(f.clip(-_HIGHEST_LOG, _HIGHEST_LOG)))

    def mean_slope(self, f: Array) -> Array:
        return self.mean(f)


class Poisson(LogLink):
    """y·log(y/μ) − y + μ, with μ = exp(f)."""

    name, metric = "poisson", "deviance"

    def loss(self, y: Array, f: Array) -> Array:
        return np.asarray(xlogy(y, y) - y * (f + 1) + self.mean(f))

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        mean = self.mean(f)
        return mean - y, mean


class Gamma(LogLink):
    """y/μ − log(y/μ) − 1, with μ = exp(f)."""

    name, metric = "gamma", "deviance"

    def loss(self, y: Array, f: Array) -> Array:
        return np.asarray(y * self.mean(-f) - np.log(y) + f - 1)

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        ratio = y * self.mean(-f)
        return 1 - ratio, ratio

    def refusal(self, y: Array) -> str | None:
        return "more than 0" if y.min() <= 0 else None
