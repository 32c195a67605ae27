"""Ridge regression on features L, where K = LLᵀ, diagonalised once for every ridge value.

With C and g the weighted, centred Gram matrix of L and its product with y, θ = (C + ridge·I)⁻¹g and f = Lθ + b.
Arrays may have a leading axis over training sets.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import blas_for, threaded

EPSILON = float(np.finfo(np.float64).eps)
_BLOCK_VALUES = 2**18
"""A block that stays in the cache."""
_MOST_PARTS = 16
"""Partial Gram matrices held at once."""
CLEAR_RIDGE = 1e-13
"""Times the trace: above it, rounding cannot make Cholesky fail."""


def moments(features: Array, y: Array, weights: Array | None, rows: Index | None = None) -> Array:
    """Σ w·zzᵀ over the rows, where z = (features, y, 1). Those of separate rows add up."""
    count, rank = len(y) if rows is None else len(rows), features.shape[1]

    def block(run: slice) -> Array:
        index = run if rows is None else rows[run]
        z = np.empty((rank + 2, run.stop - run.start))
        z[:rank], z[rank], z[-1] = features.T[:, index], y[index], 1
        if weights is not None:
            z *= np.sqrt(weights[index])
        return z @ z.T

    height = max(_BLOCK_VALUES // (rank + 2), 1_000, 2 * rank)
    if count <= height:
        return block(slice(0, count))
    pairs = ceil(count / height / 2)  # Of equal blocks, so that two threads finish together.
    blocks = runs(count, ceil(count / pairs / 2))
    parts = runs(len(blocks), max(-(-len(blocks) // _MOST_PARTS), 1))
    zero = np.zeros((rank + 2, rank + 2))
    return sum(threaded(lambda part: sum(map(block, blocks[part]), zero), parts), zero)


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Of positive semi-definite matrices, so that no eigenvalue is negative."""
    if matrices.ndim == 3 and len(matrices) > 1 and matrices.size > 50_000:
        parts = threaded(eigh, np.array_split(matrices, min(len(matrices), 16)))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    with blas_for(matrices.shape[-1]):
        values, vectors = np.linalg.eigh(matrices)
    return np.maximum(values, 0), vectors


@dataclass(frozen=True)
class Problem:
    gram: Array
    """C."""
    cross: Array
    """g."""
    squares: Array
    """Σ w·(y − level)²."""
    centre: Array
    """The features' weighted mean, or zeros without an intercept."""
    level: Array
    """The same of y."""
    weight: Array

    @staticmethod
    def of(sums: Array, intercept: bool) -> "Problem":
        weight, totals = sums[..., -1, -1], sums[..., -1, :-1]
        means, inner = totals / weight[..., None] * intercept, sums[..., :-1, :-1]
        if intercept:
            inner = inner - means[..., None] * totals[..., None, :]
        gram, cross, squares = inner[..., :-1, :-1], inner[..., -1, :-1], inner[..., -1, -1]
        return Problem(gram, cross, squares, means[..., :-1], means[..., -1], weight)

    def intercepts(self, thetas: Array) -> Array:
        """For θ of shape (..., rank, candidates)."""
        return np.asarray(self.level[..., None] - (self.centre[..., None, :] @ thetas)[..., 0, :])

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        return eigh(self.gram)

    def gains(self, ridges: Array, rows: Array | float) -> Array:
        """1 / (eigenvalue + ridge), of shape (..., rank, ridges), or 0 where that sum is lost in rounding.

        Without a ridge that means under rows·ε of the largest eigenvalue, which gives the minimum-norm fit.
        """
        values = self.spectrum[0]
        largest = np.maximum(values.max(axis=-1, initial=0), self.weight * np.vecdot(self.centre, self.centre))
        cutoffs = EPSILON * largest[..., None] * np.where(ridges > 0, 4, np.asarray(rows)[..., None])
        sums = values[..., None] + ridges[..., None, :]
        return 1 / np.where(sums > cutoffs[..., None, :], sums, np.inf)

    def filtered(self, gains: Array) -> Array:
        """θ, of shape (..., rank, ridges)."""
        vectors = self.spectrum[1]
        return vectors @ (gains * (self.cross[..., None, :] @ vectors).mT)

    def solved(self, ridge: float, rows: int) -> tuple[Array, float]:
        """θ at one ridge, and the trace of the smoother matrix less the intercept's 1."""
        if ridge > CLEAR_RIDGE * (self.gram.trace() + self.weight * (self.centre @ self.centre)) and len(self.gram):
            with blas_for(len(self.gram)):
                inverse = lapack.inverse_factor(np.tril(self.gram) + ridge * np.eye(len(self.gram)))
            df = len(inverse) - ridge * float(np.sum(inverse**2))
            return inverse @ self.cross @ inverse, df
        gains = self.gains(np.array([ridge]), rows)
        return self.filtered(gains)[:, 0], float(self.spectrum[0] @ gains[:, 0])


def centred(rows: Rows, intercept: bool) -> tuple[Rows, float]:
    """The rows less a level that an intercept can take up, so that a far origin of the target costs no digits."""
    if not intercept:
        return rows, 0.0
    level = float(rows.y[0] + np.mean(rows.y - rows.y[0]))
    return replace(rows, y=rows.y - level), level
