"""Kernel ridge for many targets from one diagonalisation. Y has a column for each target, and each its own ridge."""

import numpy as np

from kernelwright.core import report
from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import Factor
from kernelwright.core.linalg.tiles import kernel_matrix
from kernelwright.core.ridge.covering import covering
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.hat import FeatureHat, Hat, KernelHat
from kernelwright.core.ridge.solver import Solution
from kernelwright.core.ridge.spectrum import Problem, moments
from kernelwright.core.runtime import blas_for


def _levels(rows: Rows, targets: Array, intercept: bool) -> Array:
    """What the intercepts take up first, so that a far origin of a target costs no digits."""
    return np.asarray(intercept * (targets[0] + np.average(targets - targets[0], axis=0, weights=rows.w)))


class ManyHat:
    """The hat's R = I − H takes any target to its residuals, so a further target costs only a product with R."""

    def __init__(self, rows: Rows, targets: Array, kernel: Kernel, features: Array | None, intercept: bool) -> None:
        """`features` are L, with K = LLᵀ. Without them K itself is diagonalised."""
        self._rows, self._targets, self._kernel, self._intercept = rows, targets, kernel, intercept
        self._hat: Hat
        if features is None:
            matrix = kernel_matrix(kernel, points := kernel.points(rows.x), points)
            self._mean_row = rows.w @ matrix / rows.w.sum()
            self._hat = KernelHat(rows, matrix, intercept)
        else:
            self._hat = FeatureHat(rows, features, intercept)
        self._basis, self._roots = self._hat.basis(np.arange(len(rows))), self._hat.roots[:, None]
        self._levels = _levels(rows, targets, intercept)
        self._scaled = self._roots * (targets - self._levels)
        self._coordinates = self._basis.T @ self._scaled

    def held_out(self, held: Index, ridges: Array, which: Index) -> Array:
        """For folds of one size, given as (folds, size): predictions (folds, size, targets, ridges).

        `ridges` is one path for all the targets `which`, or has a row for each.
        """
        distinct, places = np.unique(ridges, return_inverse=True)
        places = np.broadcast_to(places.reshape(ridges.shape), (len(which), ridges.shape[-1]))
        basis, gains = self._basis[held], self._hat.gains(distinct)
        filtered = gains[:, places] * self._coordinates[:, which, None]
        with blas_for(len(gains)):
            residuals = basis.reshape(held.size, -1) @ filtered.reshape(len(gains), -1)
        residuals = residuals.reshape(*held.shape, *places.shape)
        if self._hat.low_rank:
            np.subtract(self._scaled[held][..., which, None], residuals, out=residuals)
        if held.shape[1] == 1:
            diagonal = np.square(basis, out=basis)[:, 0] @ gains
            residuals /= (1 - diagonal if self._hat.low_rank else diagonal)[:, None, places]
        else:
            for place, scales in enumerate(np.sqrt(gains.T)):
                residuals[:, :, places == place] = self._solved(basis * scales, residuals[:, :, places == place])
        residuals /= self._roots[held][..., None]
        return np.subtract(self._targets[held][..., which, None], residuals, out=residuals)

    def _solved(self, scaled: Array, residuals: Array) -> Array:
        """R_ff⁻¹ times each fold's residuals; by Woodbury where a fold has more rows than the basis has columns."""
        size, rank = scaled.shape[1:]
        with blas_for(rank):
            if self._hat.low_rank and size > rank:
                inner = np.eye(rank) - scaled.mT @ scaled
                return np.asarray(residuals + scaled @ np.linalg.solve(inner, scaled.mT @ residuals))
            blocks = scaled @ scaled.mT
        return np.asarray(np.linalg.solve(np.eye(size) - blocks if self._hat.low_rank else blocks, residuals))

    def solutions(self, ridges: Array) -> list[Solution]:
        """At full rank α = √w·RY / ridge, and the intercept leaves weighted residuals that sum to zero."""
        assert not self._hat.low_rank
        gains, size = self._hat.gains(ridges), len(self._rows)
        alphas = self._roots * (self._basis @ (gains * self._coordinates)) / ridges
        intercepts = self._levels - self._intercept * (self._mean_row @ alphas)
        solver = report.Solver("eigendecomposition", True, size)
        return [
            Solution(Expansion(self._kernel, self._rows.x, alpha.copy(), level), solver, df)
            for alpha, level, df in zip(alphas.T, intercepts.tolist(), (size - gains.sum(axis=0)).tolist(), strict=True)
        ]


def low_rank_solutions(
    each: list[Rows], kernel: Kernel, factor: Factor, ridges: Array, intercept: bool
) -> list[Solution]:
    """From a complete factor. The rows differ in their targets alone."""
    rows, targets = each[0], np.column_stack([own.y for own in each])
    problem, levels = (
        Problem.of(moments(factor.features, rows.y, rows.weights), intercept),
        _levels(rows, targets, intercept),
    )
    (values, vectors), gains, shifted = problem.spectrum, problem.gains(ridges, len(rows)), targets - levels
    thetas = vectors @ (gains * (vectors.T @ ((factor.features - problem.centre).T @ (rows.w[:, None] * shifted))))
    offsets, centres, solutions = -problem.centre @ thetas, rows.x[factor.pivots], []
    alphas, betas = (
        rows.w[:, None] * (shifted - factor.features @ thetas - offsets) / ridges,
        factor.coefficients(thetas),
    )
    for at, own in enumerate(each):
        expansion = Expansion(kernel, centres, betas[:, at].copy(), float(levels[at] + offsets[at]))
        if kernel.normalised:
            expansion = covering(own, expansion, factor, alphas[:, at].copy())
        solver = report.Solver("pivoted_cholesky", True, len(expansion.centres))
        solutions.append(Solution(expansion, solver, float(values @ gains[:, at]) + intercept))
    return solutions
