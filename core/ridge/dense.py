"""One setting at full rank: (K + ridge·W⁻¹)α + b = y, solved in rows scaled by √w, where the matrix is K̃ + ridge·I."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from kernelwright.core.arrays import Array
from kernelwright.core.ridge.conjugate import iterates
from kernelwright.core.ridge.gaps import EXACT
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import EPSILON, blas_for
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import stage, step, threaded
from kernelwright.core.sums.tiles import TILE_ROWS, runs, tiles

ITERATED_ROWS = 4_000
"""From here, conjugate gradients are tried before Cholesky."""
TRACED_ROWS = 5_000
"""Past here, the degrees of freedom are estimated from random probes."""
_PROBES = 14
_ROWS_AN_ITERATION = 100
"""Cholesky costs as much as one iteration for each so many rows."""


@dataclass(frozen=True)
class Dual:
    alpha: Array
    intercept: float
    method: str
    effective_df: float | None
    df_estimated: bool


def solve_dense(
    rows: Rows, space: Space, ridge: float, intercept: bool, features: Array | None, with_df: bool
) -> Dual | None:
    """`features` are leading columns of K's pivoted Cholesky factor, to iterate with. None if K + ridge is singular."""
    size, roots = len(rows), np.sqrt(rows.w)
    probed = with_df and size > TRACED_ROWS
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, size)) if probed else np.empty((0, size))
    sides = np.vstack([roots * rows.y, *[roots] * intercept, signs])
    with stage(0, 0.25):
        matrix = _lower_triangle(rows, space, ridge)
    solved, method, inverse_trace, trace = None, "conjugate_gradients", 0.0, float(matrix.trace())
    if features is not None and ridge > 1e-10 * trace and probed == with_df:
        # A residual r moves no prediction by more than ‖r‖ / 2√ridge. The probes need little accuracy.
        targets = [EXACT * ridge**0.5 * scale for scale in [rows.y.std() or abs(rows.mean), *[0.3] * intercept]]
        targets += [1e-3 * size**0.5] * len(signs)
        with stage(0.25, 0.8):
            solved = _iterated(matrix, features * roots[:, None], ridge, sides, np.array(targets))
    if solved is None:
        with blas_for(size):
            upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=with_df and not probed)
            if failed or (ridge < size * EPSILON * trace and lapack.dpocon(upper, trace)[0] < size * EPSILON):
                return None
            solved, method = lapack.dpotrs(upper, sides.T)[0].T, "cholesky"
            if with_df and not probed:
                inverse = lapack.dtrtri(upper, overwrite_c=True)[0].ravel("K")
                inverse_trace = float(inverse @ inverse)
    if probed:
        inverse_trace = float(np.vecdot(signs, solved[-_PROBES:]).mean())
    level, constant = 0.0, solved[int(intercept)]
    if intercept:
        level = float(roots @ solved[0] / (roots @ constant))
        inverse_trace -= float(constant @ (constant / (roots @ constant)))
    freedom = size - ridge * inverse_trace if with_df else None
    return Dual(roots * (solved[0] - level * constant), level, method, freedom, probed)


def _lower_triangle(rows: Rows, space: Space, ridge: float) -> Array:
    """Each run of `TILE_ROWS` rows is filled up to the end of its diagonal block."""
    points, roots = space.points(rows.x), np.sqrt(rows.w)
    matrix, fill = np.empty((len(rows), len(rows))), space.kernel.between(points, points)

    def work(run: slice) -> None:
        for columns, tile in tiles(fill, run, run.stop):
            matrix[run, columns] = tile if rows.weights is None else tile * roots[columns] * roots[run, None]

    threaded(work, runs(len(rows), TILE_ROWS)[::-1])
    matrix.flat[:: len(rows) + 1] += ridge
    return matrix


def _iterated(matrix: Array, features: Array, ridge: float, sides: Array, targets: Array) -> Array | None:
    """Preconditioned by LLᵀ plus the diagonal that it leaves, by Woodbury. None once Cholesky would be quicker."""
    scales = np.maximum(matrix.diagonal() - np.einsum("ij,ij->i", features, features), ridge) ** -0.5
    features *= scales[:, None]
    with blas_for(len(matrix)):
        gram = features.T @ features
    inner = cho_factor(gram + np.eye(len(gram)), check_finite=False)

    def precondition(vectors: Array) -> Array:
        vectors = vectors * scales
        along = cho_solve(inner, (vectors @ features).T, check_finite=False)
        return np.asarray((vectors - along.T @ features.T) * scales)

    def product(vectors: Array) -> Array:
        with blas_for(len(matrix)):
            if len(vectors) > 2:
                return np.asarray(blas.dsymm(1.0, matrix.T, vectors.T).T)
            return np.array([blas.dsymv(1.0, matrix.T, vector) for vector in vectors])

    steps = iterates(product, precondition, sides)
    for count in range(len(matrix) // _ROWS_AN_ITERATION):
        with step(count, 30):
            solved, residual, _ = next(steps)
        if (np.linalg.norm(residual, axis=1) <= targets).all():
            return solved
    return None
