"""One setting at full rank: (K + ridge·W⁻¹)α + b = y, solved in rows scaled by √w, where the matrix is K̃ + ridge·I."""

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from kernelwright.core.arrays import Array
from kernelwright.core.cost import Cost
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.conjugate import Operator, iterates
from kernelwright.core.linalg.tiles import TILE_ROWS, runs, tiles
from kernelwright.core.report import Solver
from kernelwright.core.ridge.covering import DETERMINED, EXACT
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.solver import Solution
from kernelwright.core.ridge.spectrum import EPSILON
from kernelwright.core.runtime import blas_for, current, threaded

_ROWS_AN_ITERATION = 80
"""Cholesky costs as much as one iteration for each so many rows."""
_SINGLE_ROWS, _SINGLE_RIDGE, _REFINEMENTS = 1_500, 1e-7, 10
"""From these rows a factor in single precision saves time. Above this ridge, times the trace, each refinement of its
answer gains digits."""


def solve_dense(
    rows: Rows, kernel: Kernel, ridge: float, intercept: bool, features: Array | None, with_df: bool
) -> Solution | None:
    """`features` are leading columns of K's pivoted Cholesky factor, to iterate with. None if K + ridge is singular."""
    size, roots, matrix = len(rows), np.sqrt(rows.w), covariance(rows, kernel, ridge)
    sides, trace = np.vstack([roots * rows.y, *[roots] * intercept]), float(matrix.trace())
    solved, method, inverse_trace = None, "conjugate_gradients", 0.0
    # A residual r moves no prediction by more than ‖r‖ / 2√ridge.
    targets = EXACT * ridge**0.5 * np.array([rows.y.std() or abs(rows.mean), *[0.3] * intercept])
    if features is not None and ridge > DETERMINED * trace and not with_df:
        most = size if current().method == method else size // _ROWS_AN_ITERATION
        solved = _iterated(matrix, _low_rank_inverse(matrix, features * roots[:, None], ridge), sides, targets, most)
    single = size >= _SINGLE_ROWS and ridge > _SINGLE_RIDGE * trace and Cost(0, 12.0 * size**2).affordable
    if solved is None and single and not with_df and (inverse := _single_inverse(matrix)):
        solved, method = _iterated(matrix, inverse, sides, 1e-4 * targets, _REFINEMENTS), "cholesky"
    if solved is None:
        with blas_for(size):
            upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
            if failed or (ridge < size * EPSILON * trace and lapack.dpocon(upper, trace)[0] < size * EPSILON):
                return None
            solved, method = lapack.dpotrs(upper, sides.T)[0].T, "cholesky"
            if with_df:
                inverse = lapack.dtrtri(upper, overwrite_c=True)[0].ravel("K")
                inverse_trace = float(inverse @ inverse)
    level, constant = 0.0, solved[int(intercept)]
    if intercept:
        level = float(roots @ solved[0] / (roots @ constant))
        inverse_trace -= float(constant @ (constant / (roots @ constant)))
    expansion = Expansion(kernel, rows.x, roots * (solved[0] - level * constant), level)
    return Solution(expansion, Solver(method, True, size), size - ridge * inverse_trace if with_df else None)


def covariance(rows: Rows, kernel: Kernel, ridge: float) -> Array:
    """The lower triangle of K̃ + ridge·I, with zeros above it."""
    points, roots = kernel.points(rows.x), np.sqrt(rows.w)
    matrix, fill = np.zeros((len(rows), len(rows))), kernel.between(points, points)

    def work(run: slice) -> None:
        for columns, tile in tiles(fill, run, run.stop):
            matrix[run, columns] = tile if rows.weights is None else tile * roots[columns] * roots[run, None]
        matrix[run, run] = np.tril(matrix[run, run])

    threaded(work, runs(len(rows), TILE_ROWS)[::-1])
    matrix.flat[:: len(rows) + 1] += ridge
    return matrix


def _low_rank_inverse(matrix: Array, features: Array, ridge: float) -> Operator:
    """Of LLᵀ plus the diagonal that it leaves, by Woodbury."""
    scales = np.maximum(matrix.diagonal() - np.einsum("ij,ij->i", features, features), ridge) ** -0.5
    features *= scales[:, None]
    with blas_for(len(matrix)):  # By scipy, like the products: numpy's own BLAS threads would spin against those.
        gram = blas.dsyrk(1.0, features, trans=True)
    inner = cho_factor(gram + np.eye(len(gram)), check_finite=False)

    def precondition(vectors: Array) -> Array:
        vectors = vectors * scales
        along = cho_solve(inner, (vectors @ features).T, check_finite=False)
        return np.asarray((vectors - along.T @ features.T) * scales)

    return precondition


def _single_inverse(matrix: Array) -> Operator | None:
    """By Cholesky in single precision, which is twice as fast. None if that fails."""
    single, unit = np.empty(matrix.shape, dtype=np.float32), float(matrix.diagonal().max())

    def work(run: slice) -> None:
        # Lost in rounding beside the diagonal, 1e-9 keeps the factor clear of denormal numbers, which are slow.
        np.add(matrix[run, : run.stop] / unit, 1e-9, out=single[run, : run.stop], casting="same_kind")

    threaded(work, runs(len(matrix), TILE_ROWS)[::-1])
    with blas_for(len(matrix)):
        upper, failed = lapack.spotrf(single.T, overwrite_a=True, clean=False)

    def precondition(vectors: Array) -> Array:
        sizes = np.abs(vectors).max(axis=1, keepdims=True) + 1e-300
        solved = [blas.strsv(upper, blas.strsv(upper, vector, trans=True)) for vector in vectors / sizes]
        return np.asarray(solved * sizes / unit)

    return None if failed else precondition


def _iterated(matrix: Array, precondition: Operator, sides: Array, targets: Array, most: int) -> Array | None:
    """Until each side's residual is under its target. None once that seems `most` steps off, or after twice as many."""

    def product(vectors: Array) -> Array:
        with blas_for(len(matrix)):
            return np.array([blas.dsymv(1.0, matrix.T, vector) for vector in vectors])

    excesses = []
    for count, (solved, residual, _) in zip(range(2 * most), iterates(product, precondition, sides), strict=False):
        if ((norms := np.linalg.norm(residual, axis=1)) <= targets).all():
            return solved
        excesses.append(np.log(np.max(norms / np.maximum(targets, 1e-290))))
        gain_a_step = (max(excesses) - excesses[-1]) / max(count, 1)
        if count > most / 4 and excesses[-1] > most * gain_a_step:
            break
    return None
