"""The error of a ridge fit, read as the posterior mean of a Gaussian process.

A prediction is Σ aᵢ(x)·yᵢ. Its variance is Σ aᵢ²·σ²(xᵢ), for noise that may change along the curve. Its squared bias
is the mean over functions of covariance τ²K, where τ² = σ² / ridge. With z = (L⁻¹k(centres, x), 1), A = Σ w·zzᵀ + P and
P the ridge on all but the intercept, their sum is zᵀA⁻¹(Σ w²σ²·zzᵀ + τ²P²)A⁻¹z + τ²(k(x, x) − ‖L⁻¹k‖²). That is the
process's own variance, plus Σ aᵢ²·(σ²(xᵢ) − τ²·ridge / wᵢ) where the noise is uneven.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.inference.band import Band
from kernelwright.core.inference.pairs import norms, priors, squares
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.cholesky import Factor, pivoted_cholesky
from kernelwright.core.linalg.precision import Precision
from kernelwright.core.linalg.tiles import kernel_matrix, runs
from kernelwright.core.ridge.dense import covariance
from kernelwright.core.runtime import blas_for, threaded

MOST_RANK = 2_000
"""Keeps the first interval to a few seconds."""
_WHOLE_ROWS = range(400, 3_001)
"""Where a factor of K itself saves time, and takes about the memory that the highest rank does."""
_LOWEST_RIDGE, _LOWEST_WHOLE_RIDGE = 1e-12, 1e-9
"""Times the trace. An interpolating fit is judged as one with the first."""
_BLOCK_VALUES = 2**20
"""Enough queries at once for the triangular products to run at full speed."""


class Posterior(Protocol):
    residuals: Array
    """Of the posterior mean."""
    residual_df: Array
    """1 − leverage, for each row."""

    def band(self, variances: Array) -> Band:
        """The posterior mean and its mean squared error, given the noise's variance at each row."""


def posterior(
    rows: Rows, stands_for: float, kernel: Kernel, ridge: float, intercept: bool, centres: Array | None
) -> Posterior:
    """Each row stands for so many. Without `centres` the fit was exact, and the rows supply them."""
    points, weights = kernel.points(rows.x), rows.w * stands_for
    trace = float(weights @ kernel.diagonal(points) or 1)
    ridge, pool = max(ridge, _LOWEST_RIDGE * trace), points if centres is None else kernel.points(centres)
    whole = centres is None and stands_for == 1 and len(rows) in _WHOLE_ROWS
    whole &= ridge > _LOWEST_WHOLE_RIDGE * trace
    tolerance = 0.1 * ridge / weights.mean() / len(rows) ** 0.5
    factor = pivoted_cholesky(kernel, pool, tolerance, len(rows) // 2 if whole else MOST_RANK)
    if whole and not factor.complete:
        return _ByKernel(rows, kernel, ridge, intercept)
    basis = _Basis(kernel, pool[factor.pivots], factor.features[factor.pivots], intercept)
    return _ByFeatures(rows, stands_for, basis, ridge, factor if centres is None else None)


def _in_blocks(band: Band, width: int) -> Band:
    def blocked(x: Array, paired: bool = False) -> tuple[Array, Array]:
        def block(run: slice) -> tuple[Array, Array]:
            with np.errstate(over="ignore", invalid="ignore"):
                return band(x[run], paired)

        means, errors = zip(*threaded(block, runs(len(x), _BLOCK_VALUES // width // 2 * 2)), strict=True)
        return np.concatenate(means), np.concatenate(errors, axis=-1)

    return blocked


def _unevenness(rows: Rows, variances: Array) -> tuple[float, Array]:
    """The mean of w·σ², which is τ²·ridge, and each row's excess over it."""
    noise = rows.w * variances
    level = float(noise[0] + np.mean(noise - noise[0]))
    return level, noise - level


@dataclass(frozen=True)
class _Basis:
    kernel: Kernel
    centres: Array
    lower: Array
    intercept: bool

    def at(self, x: Array, paired: bool = False) -> tuple[Array, Array]:
        """z for each row, and what the centres leave of k(x, x)."""
        points, kernel = self.kernel.points(x), self.kernel
        across = kernel_matrix(kernel, points, self.centres).T
        solved = solve_triangular(self.lower, across, lower=True, overwrite_b=True, check_finite=False)
        features = np.asarray(solved.T, np.float64)
        missed = np.maximum(priors(kernel, points, paired) - norms(features, paired), 0)
        return np.column_stack([features, np.full(len(x), float(self.intercept))]), missed


class _ByFeatures:
    """In terms of z·R, where RRᵀ = A⁻¹."""

    def __init__(self, rows: Rows, stands_for: float, basis: _Basis, ridge: float, factor: Factor | None) -> None:
        """`factor` is that of the rows, if they supplied the centres."""
        if factor is None:
            z, kept = basis.at(rows.x)[0], np.ones(len(rows))
        else:  # What an exact fit holds beyond these centres counts as more noise.
            z = np.column_stack([factor.features, np.full(len(rows), float(basis.intercept))])
            missed = np.maximum(factor.residuals, 0) * basis.kernel.diagonal(basis.kernel.points(rows.x))
            kept = 1 / (1 + rows.w * missed / ridge)
        self._rows, self._basis, self._ridge, self._weights = rows, basis, ridge, rows.w * stands_for * kept
        penalty = np.append(np.full(len(basis.centres), ridge), not basis.intercept)
        with blas_for(len(penalty)):
            scaled = z * np.sqrt(self._weights)[:, None]
            self._root = lapack.inverse_factor(np.tril(scaled.T @ scaled) + np.diag(penalty)).T
            self._z = z @ self._root
        self._whitened = (self._weights * rows.y) @ self._z
        self.residuals = (rows.y - self._z @ self._whitened) * kept
        leverages = (self._weights * np.einsum("ij,ij->i", self._z, self._z)).clip(max=1)
        self.residual_df = kept * (1 - leverages / (stands_for - (stands_for - 1) * leverages))

    def band(self, variances: Array) -> Band:
        level, excess = _unevenness(self._rows, variances)
        basis, theta, prior = self._basis, self._root @ self._whitened, level / self._ridge
        if excess.any():
            with blas_for(len(theta)):
                scaled = self._z * np.sqrt(self._weights * self._rows.w * variances)[:, None]
                inner = scaled.T @ scaled + level * self._ridge * (self._root[:-1].T @ self._root[:-1])
                inner.flat[:: len(inner) + 1] += 1e-12 * inner.trace() + 1e-300
                spread = self._root @ np.linalg.cholesky(inner)
        else:
            spread = self._root * level**0.5

        def band(x: Array, paired: bool = False) -> tuple[Array, Array]:
            z, missed = basis.at(x, paired)
            return z @ theta, norms(z @ spread, paired) + prior * missed

        return _in_blocks(band, len(theta) + basis.kernel.width)


class _ByKernel:
    """At full rank, in rows scaled by √w and with LLᵀ = K + ridge·I: a = L⁻ᵀ(t + μv), where t = L⁻¹k and v = L⁻¹√w.

    μ makes the aᵢ add up to 1 for an intercept, and the process's variance is τ²(k(x, x) − t·t + μ²·v·v).
    """

    def __init__(self, rows: Rows, kernel: Kernel, ridge: float, intercept: bool) -> None:
        self._rows, self._kernel, self._ridge, roots = rows, kernel, ridge, np.sqrt(rows.w)
        self._precision = Precision(covariance(rows, kernel, ridge), intercept * roots)
        self.residuals = ridge * self._precision.solved(roots * rows.y)[0] / roots
        self.residual_df = np.maximum(ridge * self._precision.diagonal, 0)

    def band(self, variances: Array) -> Band:
        (level, excess), kernel, roots = _unevenness(self._rows, variances), self._kernel, np.sqrt(self._rows.w)
        sources, precision = kernel.points(self._rows.x), self._precision
        target = precision.whitened(roots * self._rows.y)

        def band(x: Array, paired: bool = False) -> tuple[Array, Array]:
            points = kernel.points(x)
            t = precision.whitened(kernel_matrix(kernel, points, sources) * roots)
            shortfall = 1 - t @ precision.constant
            left = priors(kernel, points, paired) - norms(t, paired) + squares(shortfall, paired) / precision.weight
            t += np.outer(shortfall / precision.weight, precision.constant)
            means, errors = t @ target, level / self._ridge * left
            if excess.any():
                errors += norms(precision.unwhitened(t), paired, excess)
            return means, np.maximum(errors, 0)

        return _in_blocks(band, len(roots) + kernel.width)
