"""A penalised fit on centres (Nyström), from moments that add up over chunks.

With LLᵀ the centres' kernel matrix, a row's features are z = L⁻¹k(centres, x), and the penalty is ridge·‖θ‖².
The moments take time in the square of the centres, so on very many rows they come from a share of them. They then
precondition passes over every row for the gradient alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import ConvergenceError
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.cholesky import ROUNDING, pivoted_cholesky
from kernelwright.core.linalg.tiles import TILE_PAIRS, runs
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.spectrum import EPSILON, Problem, moments
from kernelwright.core.streaming.stream import Stream

_BLOCK_PAIRS = 2**19
"""Enough rows at once for the products to run at full speed."""
_MOST_STEPS = 25
_TOLERANCE = 1e-4
"""A Newton step that gains this share of the objective leaves about the square of it."""
_LEFT = 0.02
"""The share of the fit's own sampling variance that the iteration may leave to gain."""


@dataclass(frozen=True)
class Centres:
    """A point is (θ, b)."""

    kernel: Kernel
    x: Array
    inverse: Array
    """L⁻¹."""
    family: Family
    ridge: float
    intercept: bool

    @staticmethod
    def among(x: Array, kernel: Kernel, most: int, family: Family, ridge: float, intercept: bool) -> "Centres":
        factor = pivoted_cholesky(kernel, kernel.points(x), ROUNDING, most, even=True)
        inverse = solve_triangular(factor.features[factor.pivots], np.eye(len(factor.pivots)), lower=True)
        return Centres(kernel, x[factor.pivots], np.ascontiguousarray(inverse), family, ridge, intercept)

    def expansion(self, point: Array) -> Expansion:
        return Expansion(self.kernel, self.x, point[:-1] @ self.inverse, float(point[-1]))

    def penalty(self, point: Array) -> float:
        return self.ridge / 2 * float(point[:-1] @ point[:-1])

    def _tiles(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        points, rank = self.kernel.points(self.x), len(self.x)
        for run in runs(len(rows), max(_BLOCK_PAIRS // (rank + self.kernel.width), rank)):
            fill = self.kernel.between(self.kernel.points(rows.x[run]), points)
            tile = np.empty((run.stop - run.start, rank))
            for some in runs(len(tile), max(TILE_PAIRS // rank, 16)):
                fill(some, slice(None), tile[some])
            yield run, tile

    def moments(self, point: Array, rows: Rows) -> Array:
        """Those of the least squares of a Newton step from the point, less its b; and then the loss there."""
        sums = np.zeros((len(self.x) + 2) ** 2 + 1)
        for run, tile in self._tiles(rows):
            block, features = rows.take(run), lapack.multiply(self.inverse, tile)
            with np.errstate(all="ignore"):
                linear = features @ point[:-1] + point[-1]
                working = block if self.family == Gaussian() else self.family.working(block, linear)
                sums[:-1] += moments(features, working.y - point[-1], working.weights).ravel()
                sums[-1] += block.w @ self.family.loss(block.y, linear)
        return sums

    def gradient(self, point: Array, rows: Rows) -> tuple[Array, Array]:
        """The loss's, and then the loss itself; and each row's linear predictor."""
        sums, linear, coefficients = np.zeros(len(self.x) + 2), np.empty(len(rows)), point[:-1] @ self.inverse
        for run, tile in self._tiles(rows):
            linear[run] = f = tile @ coefficients + point[-1]
            slopes = rows.w[run] * self.family.derivatives(rows.y[run], f)[0]
            sums += np.append(slopes @ tile, [slopes.sum(), rows.w[run] @ self.family.loss(rows.y[run], f)])
        sums[:-2] = self.inverse @ sums[:-2]
        return sums, linear

    def solved(self, sums: Array, start: Array, rows: int) -> "Solved":
        """From the `moments` at `start`."""
        square = sums[:-1].reshape(len(self.x) + 2, -1)
        problem, free = Problem.of(square, self.intercept), np.delete(np.arange(len(square)), -2)
        theta, df = problem.solved(self.ridge, rows)
        hessian = square[np.ix_(free, free)] + np.diag(np.append(np.full(len(theta), self.ridge), 0))
        point = np.append(theta, problem.intercepts(theta[:, None]) + start[-1])
        return Solved(self, point, hessian, df + self.intercept)


@dataclass(frozen=True)
class Solved:
    centres: Centres
    point: Array
    hessian: Array
    df: float

    @cached_property
    def _root(self) -> Array:
        """R, with RᵀR the inverse Hessian of what is free."""
        free, root = slice(len(self.point) - (not self.centres.intercept)), np.zeros(self.hessian.shape)
        hessian = self.hessian[free, free]
        root[free, free] = lapack.inverse_factor(np.tril(hessian + EPSILON * hessian.trace() * np.eye(len(hessian))))
        return root

    def _slopes(self, sums: Array, point: Array) -> Array:
        return np.asarray(self._root @ (sums[:-1] + np.append(self.centres.ridge * point[:-1], 0)))

    def stepped(self, sums: Array) -> "Solved":
        """By Newton's step, given the `gradient` of every row at this point."""
        return replace(self, point=self.point - self._slopes(sums, self.point) @ self._root)

    def refined(self, stream: Stream, rows: int) -> "Solved":
        """To the optimum of every row, by BFGS. It takes two passes where this Hessian is near theirs."""

        def at(point: Array) -> tuple[float, Array]:
            sums = stream.total(partial(_gradient, self.centres, point))
            return sums[-1] + self.centres.penalty(point), self._slopes(sums, point)

        def scaled(move: Array) -> tuple[float, Array]:
            objective, slopes = at(self.point + unit * move @ self._root) if move.any() else first
            return objective / unit**2, slopes / unit

        first = at(self.point)
        unit, least = first[0] ** 0.5 or 1.0, (2 * _LEFT * self.df / rows) ** 0.5
        options: Any = {"gtol": least, "norm": 2, "maxiter": _MOST_STEPS}
        found = minimize(scaled, 0 * self.point, jac=True, method="BFGS", options=options)
        if found.nit >= _MOST_STEPS:
            raise _diverged()
        return replace(self, point=self.point + unit * found.x @ self._root)


def _gradient(centres: Centres, point: Array, rows: Rows) -> Array:
    return centres.gradient(point, rows)[0]


def _diverged() -> ConvergenceError:
    return ConvergenceError("The passes over the rows did not converge: use a larger ridge or a smaller max_rank.")


def newton(stream: Stream, centres: Centres, start: Array, extra: Rows) -> Solved:
    """On the stream and the `extra` rows: a pass for each step, and one in all for least squares."""
    point, best, lowest = start, start, np.inf
    for _ in range(_MOST_STEPS):
        sums = stream.total(partial(centres.moments, point), centres.inverse.nbytes) + centres.moments(point, extra)
        if not (objective := sums[-1] + centres.penalty(point)) < lowest:
            point = (point + best) / 2
            continue
        solved, best, lowest = centres.solved(sums, point, stream.source.rows), point, objective
        move, point = solved.point - best, solved.point
        if centres.family == Gaussian() or move @ solved.hessian @ move <= 2 * _TOLERANCE * objective:
            return solved
    raise _diverged()
