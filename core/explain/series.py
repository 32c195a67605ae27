"""The error of an effect, for any model, from a series regression that has no penalty and so no shrinkage.

An effect is a linear functional L of the mean. Least squares on a basis estimates it as Σ aᵢ·yᵢ, with the sandwich
variance Σ aᵢ²·rᵢ², or that over clusters. What the basis misses of the model f is d = L(f) − Σ aᵢ·f(xᵢ). That is true
structure, which is to be added, or the model's noise, which is not: so half is added, and half counts as error.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kernelwright.core.arrays import Array, Index

_RANK_TOLERANCE = 1e-10
"""Of the Gram matrix's largest eigenvalue."""


@dataclass(frozen=True)
class Noise:
    weights: Array
    clusters: Index | None = None
    """The rows whose noise may be correlated."""
    shared: float = 0.0
    """The variance of a cluster's offset, over that of a row of weight 1."""

    def summed(self, values: Array) -> Array:
        """Over each cluster's rows."""
        if self.clusters is None:
            return values
        return np.asarray(csr_array((np.ones(len(values)), (self.clusters, np.arange(len(values))))) @ values)

    def whitened(self, values: Array) -> Array:
        """Generalised least squares for random offsets takes away a share of each cluster's mean."""
        if self.clusters is not None and self.shared:
            totals = self.summed(self.weights[:, None])
            means = self.summed(self.weights[:, None] * values) / totals
            values = values - ((1 - (1 + self.shared * totals) ** -0.5) * means)[self.clusters]
        return np.sqrt(self.weights)[:, None] * values


class Inferred(NamedTuple):
    """Each has an entry for each effect. The variance is infinite where the rows do not determine it."""

    centre: Array
    variance: Array
    df: Array


class Series:
    def __init__(self, design: Array, functionals: Array, noise: Noise) -> None:
        """`design` is the basis at the rows, and `functionals` has a row for each effect: L of each basis function."""
        design = noise.whitened(design)
        sizes = np.where((sizes := np.linalg.norm(design, axis=0)) > 0, sizes, 1)
        design, functionals = design / sizes, functionals / sizes
        values, vectors = np.linalg.eigh(design.T @ design)
        kept = values > _RANK_TOLERANCE * values[-1]
        root = vectors[:, kept] / np.sqrt(values[kept])
        self._noise, self._axes = noise, design @ root
        self._weights = self._axes @ (functionals @ root).T
        unseen, size = (np.linalg.norm(each, axis=1) for each in (functionals @ vectors[:, ~kept], functionals))
        self._determined = (unseen < 1e-3 * size) & (kept.sum() < len(design))

    def inferred(self, y: Array, fitted: Array, estimates: Array, held_out: Array | None) -> Inferred:
        """`fitted`, `estimates` and `held_out` are the model's. The degrees of freedom are Satterthwaite's."""
        noise, weights = self._noise, self._weights
        y, fitted, held_out = noise.whitened(
            np.column_stack([y, fitted, y if held_out is None else held_out]) - y.mean()
        ).T
        residuals = self._residuals(y)
        if noise.clusters is None and 0 < np.sum((y - held_out) ** 2) < residuals @ residuals:
            residuals = y - held_out
        missed = (estimates - fitted @ weights) / 2
        variance = np.square(noise.summed(weights * residuals[:, None])).sum(axis=0) + missed**2
        shares = noise.summed(weights**2) / np.maximum(np.sum(weights**2, axis=0), 1e-300)
        df = np.minimum(1 / np.maximum(np.sum(shares**2, axis=0), 1e-12), len(y) - self._axes.shape[1])
        return Inferred(y @ weights + missed, np.where(self._determined, variance, np.inf), np.maximum(df, 1))

    def _residuals(self, y: Array) -> Array:
        """Raised for the leverage of their row or their cluster, as in HC2 and CR2."""
        axes, clusters = self._axes, self._noise.clusters
        residuals = y - axes @ (y @ axes)
        if clusters is None:
            left = 1 - np.vecdot(axes, axes)
            usual = np.sqrt(residuals @ residuals / max(left.sum(), 1))
            return np.asarray(np.where(left > 1e-6, residuals / np.sqrt(np.maximum(left, 1e-6)), usual))
        for rows in np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))[:-1]):
            directions, sizes, _ = np.linalg.svd(axes[rows], full_matrices=False)
            factors = np.maximum(1 - sizes**2, 1e-6) ** -0.5 - 1
            residuals[rows] += directions @ (factors * (residuals[rows] @ directions))
        return np.asarray(residuals)
