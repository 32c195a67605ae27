"""One setting at full rank: (K + ridge·W⁻¹)α + b = y, solved in rows scaled by √w, where the matrix is K̃ + ridge·I."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.linalg.conjugate import Operator, iterates
from kernelwright.core.linalg.tiles import TILE_ROWS, runs, tiles
from kernelwright.core.ridge.gaps import EXACT
from kernelwright.core.ridge.planner import Cost
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import EPSILON, blas_for
from kernelwright.core.runtime import stage, step, threaded

ITERATED_ROWS = 4_000
"""From here, conjugate gradients are tried before Cholesky."""
TRACED_ROWS = 5_000
"""Past here, the degrees of freedom are estimated from random probes."""
_PROBES = 14
_ROWS_AN_ITERATION = 80
"""Cholesky costs as much as one iteration for each so many rows."""
_REFINED_ROWS = 700
"""From here, a factor in single precision saves more time than refining its answer takes."""
_SINGLE_RIDGE = 1e-7
"""Times the trace. Above this ridge, each step of that refinement gains digits."""
_REFINEMENTS = 10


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
        matrix = lower_triangle(rows, space, ridge)
    solved, method, inverse_trace, trace = None, "conjugate_gradients", 0.0, float(matrix.trace())
    if features is not None and ridge > 1e-10 * trace and probed == with_df:
        # A residual r moves no prediction by more than ‖r‖ / 2√ridge. The probes need little accuracy.
        targets = [EXACT * ridge**0.5 * scale for scale in [rows.y.std() or abs(rows.mean), *[0.3] * intercept]]
        targets += [1e-3 * size**0.5] * len(signs)
        with stage(0.25, 0.8):
            precondition = _low_rank_inverse(matrix, features * roots[:, None], ridge)
            solved = _iterated(matrix, precondition, sides, np.array(targets), size // _ROWS_AN_ITERATION)
    refinable = size >= _REFINED_ROWS and ridge > _SINGLE_RIDGE * trace and Cost(0, 12.0 * size**2).affordable
    if solved is None and refinable and not with_df:
        solved, method = _refined(matrix, sides), "cholesky"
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


def lower_triangle(rows: Rows, space: Space, ridge: float) -> Array:
    """Each run of `TILE_ROWS` rows is filled up to the end of its diagonal block."""
    points, roots = space.points(rows.x), np.sqrt(rows.w)
    matrix, fill = np.empty((len(rows), len(rows))), space.kernel.between(points, points)

    def work(run: slice) -> None:
        for columns, tile in tiles(fill, run, run.stop):
            matrix[run, columns] = tile if rows.weights is None else tile * roots[columns] * roots[run, None]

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


def _refined(matrix: Array, sides: Array) -> Array | None:
    """By Cholesky in single precision, which is twice as fast, and a few iterations that win back every digit."""
    single, scales = np.empty(matrix.shape, dtype=np.float32), matrix.diagonal() ** -0.5

    def work(run: slice) -> None:
        scaled = matrix[run, : run.stop] * scales[: run.stop]
        scaled *= scales[run, None]
        # Lost in rounding beside the diagonal's 1, this keeps the factor clear of denormal numbers, which are slow.
        np.add(scaled, 1e-9, out=single[run, : run.stop], casting="same_kind")

    threaded(work, runs(len(matrix), TILE_ROWS)[::-1])
    with blas_for(len(matrix)):
        upper, failed = lapack.spotrf(single.T, overwrite_a=True, clean=False)

    def precondition(vectors: Array) -> Array:
        vectors = vectors * scales
        sizes = _largest(vectors)
        solved = [blas.strsv(upper, blas.strsv(upper, vector, trans=True)) for vector in vectors / sizes]
        return np.asarray(solved * sizes * scales)

    if failed:
        return None
    units = _largest(sides)  # The squares of a tiny target would underflow.
    solved = _iterated(matrix, precondition, sides / units, 1e-13 * np.linalg.norm(sides / units, axis=1), _REFINEMENTS)
    return None if solved is None else solved * units


def _largest(vectors: Array) -> Array:
    return np.asarray(np.abs(vectors).max(axis=1, keepdims=True) + 1e-300)


def _iterated(matrix: Array, precondition: Operator, sides: Array, targets: Array, most: int) -> Array | None:
    """Until each side's residual is under its target. None once that seems `most` steps off, or after twice as many."""

    def product(vectors: Array) -> Array:
        with blas_for(len(matrix)):
            if len(vectors) > 2:
                return np.asarray(blas.dsymm(1.0, matrix.T, vectors.T).T)
            return np.array([blas.dsymv(1.0, matrix.T, vector) for vector in vectors])

    steps, excesses = iterates(product, precondition, sides), []
    for count in range(2 * most):
        with step(count, 30):
            solved, residual, _ = next(steps)
        if ((norms := np.linalg.norm(residual, axis=1)) <= targets).all():
            return solved
        excesses.append(np.log(np.max(norms / np.maximum(targets, 1e-290))))
        gain_a_step = (max(excesses) - excesses[-1]) / max(count, 1)
        if count > most / 4 and excesses[-1] > most * gain_a_step:
            break
    return None
