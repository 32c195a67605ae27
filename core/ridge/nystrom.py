"""Ridge regression on m centres, for more rows than K or its factor could be held for.

With LLᵀ the centres' kernel matrix, a row's features are L⁻¹k(centres, x). They are made a block of rows at a time, on
threads or on a cluster, and never kept.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from kernelwright.core.arrays import Array, Index
from kernelwright.core.ridge.cholesky import Factor
from kernelwright.core.ridge.conjugate import iterates
from kernelwright.core.ridge.kernels import RADIAL
from kernelwright.core.ridge.planner import USUAL_PASSES, pass_seconds
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import blas_for, moments
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import spread, stage, step
from kernelwright.core.sums.kernels import Fill, Gaussian, Kernel, exponentiate_singly, exponents
from kernelwright.core.sums.tiles import TILE_PAIRS, kernel_matrix, runs

_TASK_PAIRS = 2**24
_BLOCK_PAIRS = 2**20
_GRAM_VALUES = 2**24
"""The tasks of a pass hand back no more numbers than this."""
_TOLERANCE = 1e-3
"""The share of the objective that may be left to gain."""
_IDLE = 0.5
_SINGLE_VARIANCE = 1e-15
"""Of a Gaussian value's error in single precision."""


@dataclass(frozen=True)
class _SingleGaussian(Gaussian):
    """Takes the exponential, which is most of a pass's time, in single precision."""

    def between(self, queries: Array, sources: Array) -> Fill:
        exponent = exponents(queries, sources)[0]

        def fill(rows: slice, columns: slice, out: Array) -> None:
            exponent(rows, columns, out)
            exponentiate_singly(out, out)

        return fill


@dataclass(frozen=True)
class _Table:
    """What every task of every pass needs."""

    rows: Rows
    space: Space
    centres: Array


def _gram_part(table: _Table, task: tuple[slice, Array]) -> Array:
    part, inverse = table.rows.take(task[0]), task[1]
    sums = np.zeros((len(inverse) + 2, len(inverse) + 2))
    for run in runs(len(part), _BLOCK_PAIRS // (len(inverse) + table.space.width)):
        block = part.take(run)
        features = inverse @ kernel_matrix(table.space.kernel, table.centres, table.space.points(block.x))
        sums += moments(features.T, block.y, block.weights)
    return sums


def _gradient_part(table: _Table, task: tuple[slice, Kernel, Array, float, bool]) -> Array:
    """With r = Kβ + b, less y if asked: Kᵀ(w∘r), then Σ w·r and Σ w·r². Each kernel value serves both products."""
    run, kernel, beta, intercept, less_y = task
    part, sums, height = table.rows.take(run), np.zeros(len(beta) + 2), max(TILE_PAIRS // len(beta), 16)
    fill, memory = kernel.between(table.space.points(part.x), table.centres), np.empty((height, len(beta)))
    residuals = intercept - part.y * less_y
    for block in runs(len(part), height):
        fill(block, slice(None), tile := memory[: block.stop - block.start])
        residuals[block] += tile @ beta
        sums[:-2] += (part.w[block] * residuals[block]) @ tile
    sums[-2:] = part.w @ residuals, part.w @ residuals**2
    return sums


class Nystrom:
    def __init__(self, rows: Rows, space: Space, sampled: Index, factor: Factor, ridge: float) -> None:
        """`factor` is that of the rows `sampled`. Its pivots are the centres, less any last ones that together would
        bring under a degree of freedom at this ridge."""
        squares = np.einsum("ij,ij,i->j", factor.features, factor.features, rows.w[sampled]) * len(rows) / len(sampled)
        self._rank = max(int(np.count_nonzero(np.cumsum(squares[::-1]) >= _IDLE * ridge)), 1)
        self._sampled, self._pivots = sampled, factor.pivots[: self._rank]
        self._features, self.centres = factor.features[:, : self._rank], rows.x[sampled[self._pivots]]
        self._table = _Table(rows, space, space.points(self.centres))
        self._inverse: Array = lapack.dtrtri(self._features[self._pivots], lower=True)[0]

    def coefficients(self, theta: Array) -> Array:
        return theta @ self._inverse

    def moments(self) -> Array:
        """Of all the rows, in one pass."""
        size, at_once = len(self._table.rows), max(_GRAM_VALUES // self._rank**2, 2)
        tasks = [(run, self._inverse) for run in runs(size, max(_TASK_PAIRS // (4 * self._rank), 4 * self._rank))]
        sums, seconds = np.zeros((self._rank + 2, self._rank + 2)), self._seconds(gram=True)
        for run in runs(len(tasks), at_once):
            with stage(run.start / len(tasks), run.stop / len(tasks)):
                sums = sum(spread(_gram_part, self._table, tasks[run], seconds), sums)
        return sums

    def iterated(self, ridge: float, intercept: bool, with_df: bool) -> tuple[Array, float, float | None] | None:
        """θ, b and estimated degrees of freedom, by conjugate gradients from the sample's own fit, preconditioned by
        its Gram matrix. None where `moments` is quicker, from the start or by the time that this has not converged."""
        most = int(self._seconds(gram=True) / self._seconds(gram=False))
        if most <= USUAL_PASSES:
            return None
        free = np.append(np.arange(self._rank), np.arange(intercept) + self._rank + 1)
        penalty = ridge * (free < self._rank)
        with stage(0, 0.05):
            sums = self._sampled_moments()
        hessian = sums[np.ix_(free, free)]
        hessian.flat[:: len(free) + 1] += np.maximum(penalty, 1e-13 * hessian.trace())
        with blas_for(len(free)):
            factored = cho_factor(hessian.T, overwrite_a=True, check_finite=False)

        kernel = self._quickest_kernel(float(factored[0].diagonal().min()) ** 2)

        def precondition(vector: Array) -> Array:
            return np.asarray(cho_solve(factored, vector, check_finite=False), np.float64)

        def gradient(point: Array, less_y: bool) -> tuple[Array, float]:
            parts = self._pass(kernel, self.coefficients(point[: self._rank]), float(point[-1]) * intercept, less_y)
            slopes = np.append(self._inverse @ parts[:-2], parts[-2])[: len(free)] + penalty * point
            return slopes, float(parts[-1] + penalty @ point**2)

        start = precondition(sums[free, self._rank])
        with stage(0.05, 0.25):
            slopes, objective = gradient(start, less_y=True)
        steps = iterates(lambda direction: gradient(direction, less_y=False)[0], precondition, -slopes)
        next(steps)
        for count in range(most):
            with stage(0.25, 1), step(count, USUAL_PASSES):
                moved, _, energy = next(steps)
            if energy <= _TOLERANCE * (objective + slopes @ moved):
                point, freedom = start + moved, None
                if with_df:
                    inverse = np.triu(lapack.dtrtri(factored[0])[0])
                    freedom = len(free) - float(penalty @ np.vecdot(inverse, inverse))
                return point[: self._rank], float(point[-1]) * intercept, freedom
        return None

    def _quickest_kernel(self, least_curvature: float) -> Kernel:
        """Errors in K act as a penalty on β, which must be nothing beside the objective's own curvature."""
        kernel, weight = self._table.space.kernel, self._table.rows.w.sum()
        penalty = _SINGLE_VARIANCE * weight * np.sum(self._inverse**2)
        return _SingleGaussian() if kernel == RADIAL["gaussian"] and penalty < 0.1 * least_curvature else kernel

    def _sampled_moments(self) -> Array:
        """A centre stands for itself alone, since it may have been chosen for lying apart."""
        some, size = self._table.rows.take(self._sampled), len(self._table.rows)
        shares = np.full(len(some), (size - self._rank) / max(len(some) - self._rank, 1))
        shares[self._pivots] = 1
        return moments(self._features, some.y, some.w * shares)

    def _pass(self, kernel: Kernel, beta: Array, intercept: float, less_y: bool) -> Array:
        size = len(self._table.rows)
        count = 2 * -(-size * (self._rank + 4 * self._table.space.width) // (2 * _TASK_PAIRS))
        tasks = [(run, kernel, beta, intercept, less_y) for run in runs(size, -(-size // count))]
        return np.asarray(np.sum(spread(_gradient_part, self._table, tasks, USUAL_PASSES * self._seconds(False)), 0))

    def _seconds(self, gram: bool) -> float:
        return pass_seconds(self._table.space, len(self._table.rows), self._rank, gram)
