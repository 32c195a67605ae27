"""K ≈ LLᵀ by pivoted Cholesky, a block of pivots at a time, from only the columns of K that it pivots on."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from kernelwright.core.arrays import Array, Index
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.tiles import kernel_matrix, runs
from kernelwright.core.runtime import threaded

ROUNDING = 1e-14
"""The share of k(x, x) under which what is left of it is rounding error."""
POOL = 192
"""Pivots tried at once: enough for matrix products to run at full speed."""
_LOWEST_PIVOT = 1e-2
"""A pivot this far under the largest residual magnifies rounding in the rows outside its pool."""
_TASK_VALUES = 2**16
"""A tile that stays in the cache."""


@dataclass(frozen=True)
class Factor:
    pivots: Index
    """The points that serve as centres."""
    features: Array
    """L, of shape (points, rank). Its pivots' rows form a lower triangle."""
    complete: bool
    """Whether the tolerance was met. If not, LLᵀ is the Nyström approximation on the pivots."""
    residuals: Array
    """The diagonal of K − LLᵀ, as a share of K's."""

    def coefficients(self, theta: Array) -> Array:
        """The β on the pivots for which K(·, pivots)·β = L·θ."""
        if not len(self.pivots):
            return theta
        lower = self.features[self.pivots]
        return np.asarray(solve_triangular(lower, theta, trans="T", lower=True, check_finite=False), np.float64)


def pivoted_cholesky(kernel: Kernel, points: Array, tolerance: float, most: int, even: bool = False) -> Factor:
    """Stops when no entry of K − LLᵀ is above `tolerance`, or at `most` pivots. It takes 8·points·rank bytes.

    Each round draws a pool of points in proportion to their residuals, which favours dense regions as a good Nyström
    approximation must, pivots greedily within the pool, and then extends the new columns to all the points.
    `even` draws by the residuals' fourth root. Where the rank is far too low, that spends fewer pivots on outliers.
    """
    count, diagonal = len(points), kernel.diagonal(points)
    most, scales = min(most, count), np.sqrt(np.where(diagonal > 0, diagonal, 1))
    tolerance = max(tolerance / float(scales.max()) ** 2, ROUNDING)
    if count <= POOL:
        matrix = np.empty((count, count))
        kernel.between(points, points)(slice(None), slice(None), matrix)
        order, lower = _greedy(matrix, scales, tolerance)
        features = np.empty((count, min(lower.shape[1], most)))
        features[order] = lower[:, :most]
        residuals = (diagonal - np.vecdot(features, features)) / scales**2
        return Factor(order[: features.shape[1]], features, lower.shape[1] <= most, residuals)

    columns, pivots = np.empty((most, count)), np.empty(most, dtype=np.intp)
    residuals, rank, generator = diagonal / scales**2, 0, np.random.default_rng(0)
    while (largest := residuals.max()) > tolerance and rank < most:
        lowest = max(_LOWEST_PIVOT ** (1 + even) * largest, tolerance)
        pool = _pool(residuals, lowest, min(POOL, 48 + rank), generator, even)
        known = columns[:rank, pool]
        schur = kernel_matrix(kernel, points[pool], points[pool]) - known.T @ known
        residuals[pool] = schur.diagonal() / scales[pool] ** 2
        order, lower = _greedy(schur, scales[pool], lowest)
        if not (added := min(lower.shape[1], most - rank)):
            continue
        pivots[rank : rank + added] = chosen = pool[order[:added]]
        gained = _extend(kernel, points, chosen, lower[:added, :added], columns[: rank + added])
        residuals -= gained / scales**2
        residuals[chosen] = 0
        rank += added
    return Factor(pivots[:rank], columns[:rank].T, bool(largest <= tolerance), residuals)


def numerical_rank(kernel: Kernel, x: Array) -> int:
    """Of the kernel matrix of a few rows."""
    points = kernel.points(x)
    matrix = np.nan_to_num(kernel_matrix(kernel, points, points))
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    return int(_greedy(matrix, scales, ROUNDING)[1].shape[1])


def _greedy(matrix: Array, scales: Array, tolerance: float) -> tuple[Index, Array]:
    """An order, and L with matrix[order][:, order] ≈ LLᵀ, until each residual is under tolerance·scale². Overwrites."""
    if scaled := bool((scales != 1).any()):
        matrix /= np.outer(scales, scales)
    if matrix.diagonal().max() <= tolerance:  # LAPACK takes the first pivot whatever the tolerance.
        return np.arange(len(matrix)), np.empty((len(matrix), 0))
    factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True, overwrite_a=True)
    order, lower = order.astype(np.intp) - 1, np.tril(factor[:, :rank])
    return order, lower * scales[order, None] if scaled else lower


def _pool(residuals: Array, lowest: float, size: int, generator: np.random.Generator, even: bool) -> Index:
    candidates = np.flatnonzero(residuals > lowest)
    if len(candidates) <= size:
        return candidates
    totals = np.cumsum(residuals[candidates] ** (0.25 if even else 1))
    drawn = np.searchsorted(totals, (np.arange(size) + generator.random(size)) * (totals[-1] / size))
    return np.union1d(candidates[drawn.clip(max=len(candidates) - 1)], [residuals.argmax()])


def _extend(kernel: Kernel, points: Array, chosen: Index, lower: Array, columns: Array) -> Array:
    """Fill the last rows of Lᵀ, one for each chosen point. Returns what they explain of each point's diagonal."""
    old, new = columns[: -len(chosen)], columns[-len(chosen) :]
    known, inverse = old[:, chosen].T.copy(), lapack.dtrtri(lower, lower=True)[0]
    fill = kernel.between(points[chosen], points)

    def work(run: slice) -> Array:
        tile = np.empty((len(chosen), run.stop - run.start))
        fill(slice(None), run, tile)
        tile -= known @ old[:, run]
        block = np.matmul(inverse, tile, out=new[:, run])
        return np.asarray(np.einsum("ij,ij->j", block, block))

    gained = np.concatenate(threaded(work, runs(len(points), _TASK_VALUES // len(chosen))))
    new[:, chosen] = lower.T
    return gained
