"""The error of a ridge fit, read as the posterior mean of a Gaussian process.

A prediction is Σ aᵢ(x)·yᵢ. Its variance is Σ aᵢ²·σ²(xᵢ), for noise that may change along the curve. Its squared bias
is the mean over functions of covariance τ²K, where τ² = σ² / ridge. With z = (L⁻¹k(centres, x), 1), A = Σ w·zzᵀ + P and
P the ridge on all but the intercept, their sum is zᵀA⁻¹(Σ w²σ²·zzᵀ + τ²P²)A⁻¹z + τ²(k(x, x) − ‖L⁻¹k‖²).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from kernelwright.core.arrays import Array
from kernelwright.core.ridge.cholesky import pivoted_cholesky
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import blas_for
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import threaded
from kernelwright.core.sums.tiles import kernel_matrix, runs

MOST_RANK = 2_000
_LOWEST_RIDGE = 1e-12
"""Times the trace. An interpolating fit is judged as one with this ridge."""
_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class _Basis:
    space: Space
    centres: Array
    lower: Array
    intercept: bool

    def at(self, x: Array) -> tuple[Array, Array]:
        """z for each row, and what the centres leave of k(x, x)."""
        points, kernel = self.space.points(x), self.space.kernel
        across = kernel_matrix(kernel, points, self.centres).T
        features = solve_triangular(self.lower, across, lower=True, overwrite_b=True, check_finite=False).T
        missed = np.maximum(kernel.diagonal(points) - np.vecdot(features, features), 0)
        return np.column_stack([features, np.full(len(x), float(self.intercept))]), missed


@dataclass(frozen=True)
class Error:
    basis: _Basis
    theta: Array
    spread: Array
    """Its product with z has the variance and the bias within the centres' span as its squared length."""
    prior: float
    """τ²."""

    def at(self, x: Array) -> tuple[Array, Array]:
        """The posterior mean, and its mean squared error."""

        def block(run: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                z, missed = self.basis.at(x[run])
                return np.array([z @ self.theta, np.square(z @ self.spread).sum(axis=1) + self.prior * missed])

        means, errors = np.hstack(
            threaded(block, runs(len(x), _BLOCK_VALUES // (len(self.theta) + self.basis.space.width)))
        )
        return means, errors


class Posterior:
    def __init__(
        self, rows: Rows, stands_for: float, space: Space, ridge: float, intercept: bool, centres: Array | None
    ) -> None:
        """Each row stands for so many. Without `centres` the fit was exact, and the rows supply them."""
        points = space.points(rows.x)
        weights, diagonal = rows.w * stands_for, space.kernel.diagonal(points)
        self._ridge = max(ridge, _LOWEST_RIDGE * float(weights @ diagonal or 1))
        pool = points if centres is None else space.points(centres)
        factor = pivoted_cholesky(space.kernel, pool, 0.1 * self._ridge / weights.mean() / len(rows) ** 0.5, MOST_RANK)
        self._basis = _Basis(space, pool[factor.pivots], factor.features[factor.pivots], intercept)
        if centres is None:
            self._z = np.column_stack([factor.features, np.full(len(rows), float(intercept))])
            self._missed = np.maximum(factor.residuals, 0) * diagonal
        else:
            self._z, self._missed = self._basis.at(rows.x)
        # What an exact fit holds beyond these centres counts as more noise.
        self._kept = 1 / (1 + rows.w * self._missed / self._ridge * (centres is None))
        self._rows, self._weights, self._stands_for = rows, weights * self._kept, stands_for
        self._penalty = np.append(np.full(len(factor.pivots), self._ridge), not intercept)
        with blas_for(len(self._penalty)):
            scaled = self._z * np.sqrt(self._weights)[:, None]
            upper = np.linalg.cholesky(scaled.T @ scaled + np.diag(self._penalty), upper=True)
            self._root = lapack.dtrtri(upper)[0]
            self._z = self._z @ self._root
        self._whitened = (self._weights * rows.y) @ self._z

    @property
    def residuals(self) -> Array:
        """Of the posterior mean."""
        return np.asarray((self._rows.y - self._z @ self._whitened) * self._kept)

    def standardised(self, residuals: Array) -> tuple[Array, Array]:
        """Over √(1 − leverage), which gives them the noise's variance; and 1 − leverage."""
        leverages = (self._weights * np.vecdot(self._z, self._z)).clip(max=1)
        left = self._kept * (1 - leverages / (self._stands_for - (self._stands_for - 1) * leverages))
        return np.asarray(residuals / np.sqrt(np.where(left > 1e-14, left, np.nan))), left

    def error(self, variances: Array) -> Error:
        """`variances` is the noise's, at each row."""
        prior = float(np.mean(self._rows.w * variances)) / self._ridge
        with blas_for(len(self._penalty)):
            scaled = self._z * (self._weights * np.sqrt(variances / self._stands_for / self._kept))[:, None]
            inner = scaled.T @ scaled + prior * self._ridge**2 * (self._root[:-1].T @ self._root[:-1])
            inner.flat[:: len(inner) + 1] += 1e-12 * inner.trace() + 1e-300
            return Error(self._basis, self._root @ self._whitened, self._root @ np.linalg.cholesky(inner), prior)
