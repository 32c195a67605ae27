"""LAPACK's Cholesky routines, in place and without the GIL, which scipy's wrappers hold while they run.

Each works on the lower triangle of a C-ordered matrix in single or double precision, and leaves the rest alone.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from kernelwright.core.arrays import Matrix

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    """scipy exports each routine to Cython as a capsule that holds its address."""
    capsule = {**cython_lapack.__pyx_capi__, **cython_blas.__pyx_capi__}[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(_pointer_of(capsule, _name_of(capsule)))


def _call(name: str, *arguments: bytes | int | Matrix) -> None:
    """Fortran takes everything by reference, and sees a C-ordered lower triangle as an upper one."""
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    prefix = {"float32": "s", "float64": "d"}[arrays[0].dtype.name]
    assert all(each.flags.c_contiguous and each.dtype in (arrays[0].dtype, np.intc) for each in arrays)
    references = [
        each.ctypes.data if isinstance(each, np.ndarray) else each if isinstance(each, bytes) else _reference(each)
        for each in arguments
    ]
    _routine(prefix + name, len(references))(*references)


def _reference(number: int) -> object:
    return ctypes.byref(ctypes.c_int(number))


def _in_place(name: str, matrix: Matrix, *options: bytes) -> bool:
    failure = np.zeros(1, np.intc)
    _call(name, b"U", *options, len(matrix), matrix, max(len(matrix), 1), failure)
    return not failure[0]


def _factorise(matrix: Matrix) -> None:
    if not _in_place("potrf", matrix):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


def invert(matrix: Matrix) -> float:
    """C becomes the whole of C⁻¹. Returns log |C|."""
    _factorise(matrix)
    log_determinant = 2 * float(np.log(matrix.diagonal(), dtype=np.float64).sum())
    _in_place("potri", matrix)
    np.copyto(matrix, matrix.T, where=~np.tri(len(matrix), dtype=np.bool_))
    return log_determinant


def inverse_factor(matrix: Matrix) -> Matrix:
    """C becomes L⁻¹, with C = LLᵀ."""
    _factorise(matrix)
    _in_place("trtri", matrix, b"N")
    return matrix


def multiply(lower: Matrix, vectors: Matrix, transposed: bool = False) -> Matrix:
    """Each row v of `vectors` becomes Lv, or Lᵀv."""
    order, count, one = len(lower), vectors.size // max(len(lower), 1), np.ones(1, lower.dtype)
    if vectors.size:
        _call("trmm", b"L", b"U", b"N" if transposed else b"T", b"N", order, count, one, lower, order, vectors, order)
    return vectors
