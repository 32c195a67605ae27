"""Ridge regression on m centres, for more rows than K or its factor could be held for.

With LLᵀ the centres' kernel matrix, a row's features are L⁻¹k(centres, x). They are made a block of rows at a time, on
threads or on a cluster, and never kept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from kernelwright.core.arrays import Array, Index
from kernelwright.core.ridge.cholesky import Factor
from kernelwright.core.ridge.conjugate import iterates
from kernelwright.core.ridge.planner import USUAL_PASSES, pass_seconds
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import blas_for, moments
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import spread, stage, step
from kernelwright.core.sums.tiles import TILE_PAIRS, kernel_matrix, runs

_TASK_PAIRS = 2**24
_BLOCK_PAIRS = 2**20
_GRAM_VALUES = 2**24
"""The tasks of a pass hand back no more numbers than this."""
_TOLERANCE = 1e-3
"""The share of the objective that may be left to gain."""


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


def _gradient_part(table: _Table, task: tuple[slice, Array, float, bool]) -> Array:
    """With r = Kβ + b, less y if asked: Kᵀ(w∘r), then Σ w·r and Σ w·r². Each kernel value serves both products."""
    run, beta, intercept, less_y = task
    part, sums, height = table.rows.take(run), np.zeros(len(beta) + 2), max(TILE_PAIRS // len(beta), 16)
    fill, memory = table.space.kernel.between(table.space.points(part.x), table.centres), np.empty((height, len(beta)))
    residuals = intercept - part.y * less_y
    for block in runs(len(part), height):
        fill(block, slice(None), tile := memory[: block.stop - block.start])
        residuals[block] += tile @ beta
        sums[:-2] += (part.w[block] * residuals[block]) @ tile
    sums[-2:] = part.w @ residuals, part.w @ residuals**2
    return sums


class Nystrom:
    def __init__(self, rows: Rows, space: Space, sampled: Index, factor: Factor) -> None:
        """`factor` is that of the rows `sampled`, and its pivots are the centres."""
        self._table = _Table(rows, space, space.points(rows.x[sampled[factor.pivots]]))
        self._sampled, self._factor, self._rank = sampled, factor, len(factor.pivots)

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(lapack.dtrtri(self._factor.features[self._factor.pivots], lower=True)[0])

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

        def precondition(vector: Array) -> Array:
            return cho_solve(factored, vector, check_finite=False)

        def gradient(point: Array, less_y: bool) -> tuple[Array, float]:
            parts = self._pass(self.coefficients(point[: self._rank]), float(point[-1]) * intercept, less_y)
            slopes = np.append(self._inverse @ parts[:-2], parts[-2])[: len(free)] + penalty * point
            return slopes, float(parts[-1] + penalty @ point**2)

        start = precondition(sums[free, self._rank])
        with stage(0.05, 0.25):
            slopes, objective = gradient(start, less_y=True)
        steps = iterates(lambda direction: gradient(direction, less_y=False)[0], precondition, -slopes)
        for count in range(most):
            with stage(0.25, 1), step(max(count - 1, 0), 2 * USUAL_PASSES) if count else stage(0, 0):
                moved, _, energy = next(steps)
            if energy <= _TOLERANCE * (objective + slopes @ moved):
                point, freedom = start + moved, None
                if with_df:
                    inverse = np.triu(lapack.dtrtri(factored[0])[0])
                    freedom = len(free) - float(penalty @ np.vecdot(inverse, inverse))
                return point[: self._rank], float(point[-1]) * intercept, freedom
        return None

    def _sampled_moments(self) -> Array:
        """A centre stands for itself alone, since it may have been chosen for lying apart."""
        some, size = self._table.rows.take(self._sampled), len(self._table.rows)
        shares = np.full(len(some), (size - self._rank) / max(len(some) - self._rank, 1))
        shares[self._factor.pivots] = 1
        return moments(self._factor.features, some.y, some.w * shares)

    def _pass(self, beta: Array, intercept: float, less_y: bool) -> Array:
        size = len(self._table.rows)
        count = 2 * -(-size * (self._rank + 4 * self._table.space.width) // (2 * _TASK_PAIRS))
        tasks = [(run, beta, intercept, less_y) for run in runs(size, -(-size // count))]
        return np.asarray(np.sum(spread(_gradient_part, self._table, tasks, USUAL_PASSES * self._seconds(False)), 0))

    def _seconds(self, gram: bool) -> float:
        return pass_seconds(self._table.space, len(self._table.rows), self._rank, gram)
