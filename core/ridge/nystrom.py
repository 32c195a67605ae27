"""Ridge regression on m centres, for more rows than K or its factor could be held for.

With LLᵀ the centres' kernel matrix, a row's features are L⁻¹k(centres, x). They are made a block of rows at a time, on
threads or on a cluster, and never kept.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import Factor
from kernelwright.core.linalg.conjugate import iterates
from kernelwright.core.linalg.distances import Singles
from kernelwright.core.linalg.tiles import TILE_PAIRS, kernel_matrix, runs
from kernelwright.core.ridge.planner import USUAL_PASSES, pass_seconds
from kernelwright.core.ridge.spectrum import moments
from kernelwright.core.runtime import blas_for, spread

_TASK_PAIRS = 2**24
"""A twentieth of a second, beside which a cluster's overhead is small."""
_BLOCK_PAIRS = 2**20
"""Enough rows at once for the Gram matrix's product to run at full speed."""
_GRAM_VALUES = 2**24
"""The tasks of a pass hand back no more numbers than this."""
_TOLERANCE = 1e-3
"""The share of the objective that may be left to gain."""
_IDLE = 0.5
"""Degrees of freedom that are not worth their centres."""
_PROBES = 3
"""Random directions that estimate each row's leverage under the sample's Gram matrix."""
_UNREPRESENTATIVE = 2.0
"""Where the table's leverages add up to this many times the sample's, it has rows unlike any sampled one."""


@dataclass(frozen=True)
class _Table:
    """What every task of every pass needs."""

    rows: Rows
    kernel: Kernel
    centres: Array


def _gram_part(table: _Table, task: tuple[slice, Array]) -> Array:
    part, inverse = table.rows.take(task[0]), task[1]
    sums = np.zeros((len(inverse) + 2, len(inverse) + 2))
    for run in runs(len(part), _BLOCK_PAIRS // (len(inverse) + table.kernel.width)):
        block = part.take(run)
        features = inverse @ kernel_matrix(table.kernel, table.centres, table.kernel.points(block.x))
        sums += moments(features.T, block.y, block.weights)
    return sums


def _gradient_part(table: _Table, task: tuple[slice, Array, bool]) -> tuple[Array, Singles]:
    """Each row of `fits` is a β and a b. With r = Kβ + b for the first, less y if asked: Kᵀ(w∘r), Σ w·r and Σ w·r².
    The others are probes, and give each row's w·mean((Kβ + b)²). Each kernel value serves all the products."""
    run, fits, less_y = task
    part, rank = table.rows.take(run), len(table.centres)
    fill, height = table.kernel.between(table.kernel.points(part.x), table.centres), max(TILE_PAIRS // rank, 16)
    sums, memory, betas = np.zeros(rank + 2), np.empty((height, rank)), fits[:, :-1].T.copy()
    values = np.tile(fits[:, -1], (len(part), 1))
    residuals = values[:, 0]
    residuals -= part.y * less_y
    for block in runs(len(part), height):
        fill(block, slice(None), tile := memory[: block.stop - block.start])
        values[block] += tile @ betas
        sums[:-2] += (part.w[block] * residuals[block]) @ tile
    sums[-2:] = part.w @ residuals, part.w @ residuals**2
    squares = part.w * np.square(values[:, 1:]).mean(axis=1) if len(fits) > 1 else np.empty(0)
    return sums, squares.astype(np.float32)


class Nystrom:
    def __init__(self, rows: Rows, kernel: Kernel, sampled: Index, factor: Factor, ridge: float) -> None:
        """`factor` is that of the rows `sampled`. Its pivots are the centres, less any last ones that together would
        bring under a degree of freedom at this ridge."""
        squares = np.einsum("ij,ij,i->j", factor.features, factor.features, rows.w[sampled]) * len(rows) / len(sampled)
        self._rank = max(int(np.count_nonzero(np.cumsum(squares[::-1]) >= _IDLE * ridge)), 1)
        self._sampled, self._pivots = sampled, factor.pivots[: self._rank]
        self._features, self.centres = factor.features[:, : self._rank], rows.x[sampled[self._pivots]]
        self._table = _Table(rows, kernel, kernel.points(self.centres))
        self._inverse: Array = lapack.dtrtri(self._features[self._pivots], lower=True)[0]

    def coefficients(self, theta: Array) -> Array:
        return theta @ self._inverse

    def moments(self) -> Array:
        """Of all the rows, in one pass."""
        return self._moments(self._table)

    def _moments(self, table: _Table) -> Array:
        size, at_once = len(table.rows), max(_GRAM_VALUES // self._rank**2, 2)
        tasks = [(run, self._inverse) for run in runs(size, max(_TASK_PAIRS // (4 * self._rank), 2 * self._rank))]
        sums, seconds = np.zeros((self._rank + 2, self._rank + 2)), pass_seconds(table.kernel, size, self._rank, True)
        for run in runs(len(tasks), at_once):
            sums = sum(spread(_gram_part, table, tasks[run], seconds), sums)
        return sums

    def iterated(self, ridge: float, intercept: bool, with_df: bool) -> tuple[Array, float, float | None] | None:
        """θ, b and estimated degrees of freedom, by conjugate gradients from the sample's own fit, preconditioned by
        its Gram matrix. None where `moments` is quicker, from the start or by the time that this has not converged."""
        most = int(self._seconds(gram=True) / self._seconds(gram=False))
        if most <= USUAL_PASSES:
            return None
        free = np.append(np.arange(self._rank), np.arange(intercept) + self._rank + 1)
        penalty = ridge * (free < self._rank)

        def root(sums: Array) -> Array:
            hessian = sums[np.ix_(free, free)]
            hessian.flat[:: len(free) + 1] += np.maximum(penalty, 1e-13 * hessian.trace())
            with blas_for(len(free)):
                return np.asarray(cholesky(hessian.T, overwrite_a=True, check_finite=False), np.float64)

        def precondition(vector: Array) -> Array:
            return np.asarray(cho_solve((upper, False), vector, check_finite=False), np.float64)

        def gradient(points: Array, less_y: bool = False) -> tuple[Array, float, Singles]:
            fits = np.column_stack([self.coefficients(points[:, : self._rank]), points[:, -1] * intercept])
            parts, squares = self._pass(fits, less_y)
            slopes = np.append(self._inverse @ parts[:-2], parts[-2])[: len(free)] + penalty * points[0]
            return slopes, float(parts[-1] + penalty @ points[0] ** 2), squares

        upper = root(sums := self._sampled_moments())
        start = precondition(sums[free, self._rank])
        probes = solve_triangular(upper, np.random.default_rng(0).normal(size=(len(free), _PROBES)), check_finite=False)
        slopes, objective, leverages = gradient(np.vstack([start, probes.T]), less_y=True)
        if leverages.sum() > _UNREPRESENTATIVE * (self._shares @ leverages[self._sampled]):
            upper = root(self._moments(replace(self._table, rows=self._drawn_by(leverages))))
        steps = iterates(lambda direction: gradient(direction[None])[0], precondition, -slopes)
        next(steps)
        for _ in range(most):
            moved, _, energy = next(steps)
            if energy <= _TOLERANCE * (objective + slopes @ moved):
                point, df = start + moved, None
                if with_df:
                    inverse = lapack.dtrtri(upper)[0]
                    df = len(free) - float(penalty @ np.vecdot(inverse, inverse))
                return point[: self._rank], float(point[-1]) * intercept, df
        return None

    def _drawn_by(self, leverages: Singles) -> Rows:
        """A sample that misses no row on which the fit leans, weighted to stand for the table (priority sampling)."""
        rows, count = self._table.rows, len(self._sampled)
        priorities = leverages / (1 - np.random.default_rng(0).random(len(rows)))
        order = np.argpartition(-priorities, count)
        drawn = np.sort(order[:count])
        shares = np.maximum(priorities[order[count]] / np.maximum(leverages[drawn], 1e-30), 1)
        return replace(rows.take(drawn), weights=rows.w[drawn] * shares)

    @cached_property
    def _shares(self) -> Array:
        """The rows that each sampled one stands for: a centre only itself, since it may be one for lying apart."""
        count = len(self._sampled)
        shares = np.full(count, (len(self._table.rows) - self._rank) / max(count - self._rank, 1))
        shares[self._pivots] = 1
        return shares

    def _sampled_moments(self) -> Array:
        some = self._table.rows.take(self._sampled)
        return moments(self._features, some.y, some.w * self._shares)

    def _pass(self, fits: Array, less_y: bool) -> tuple[Array, Singles]:
        size = len(self._table.rows)
        count = 2 * -(-size * (self._rank + 4 * self._table.kernel.width) // (2 * _TASK_PAIRS))
        tasks = [(run, fits, less_y) for run in runs(size, -(-size // count))]
        parts = spread(_gradient_part, self._table, tasks, USUAL_PASSES * self._seconds(False))
        return np.sum([sums for sums, _ in parts], 0), np.concatenate([squares for _, squares in parts])

    def _seconds(self, gram: bool) -> float:
        return pass_seconds(self._table.kernel, len(self._table.rows), self._rank, gram)
