"""A real refit at full rank, for every ridge value at once.

With K = QTQᵀ and T tridiagonal, each ridge costs a banded solve. That is a third of the work of diagonalising K.
"""

import numpy as np
from scipy.linalg import lapack

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.runtime import blas_for

_WORKSPACE = 64
"""Columns, enough for LAPACK's blocked algorithms."""


def dual_path(rows: Rows, matrix: Array, ridges: Array, intercept: bool) -> tuple[Array, Array]:
    """α, of shape (rows, ridges), and the intercepts: infinite where a ridge is lost in rounding. Overwrites K."""
    size, roots = len(rows), np.sqrt(rows.w)
    if rows.weights is not None:
        matrix *= np.outer(roots, roots)
    with blas_for(size):
        packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix.T, lower=1, lwork=_WORKSPACE * size, overwrite_a=1)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def turned(columns: Array, transposed: bool) -> Array:
        if size > 1:
            room = _WORKSPACE * (columns.shape[1] + 2 * _WORKSPACE)
            columns[1:] = lapack.dormqr("L", "T" if transposed else "N", reflectors, scales, columns[1:], room)[0]
        return columns

    sides = turned(np.column_stack([roots * rows.y, roots]), transposed=True)
    solutions, intercepts = np.zeros((size, len(ridges))), np.full(len(ridges), np.inf)
    for index, ridge in enumerate(ridges):
        _, solved, failed = lapack.dpbsv(np.array([diagonal + ridge, np.append(beside, 0)]), sides, lower=1)
        if not failed:
            along = sides[:, 1] @ solved
            intercepts[index] = intercept * along[0] / along[1]
            solutions[:, index] = solved[:, 0] - intercepts[index] * solved[:, 1]
    return roots[:, None] * turned(solutions, transposed=False), intercepts
