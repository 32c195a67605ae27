"""The algebra of held-out residuals, from the inverse of a Cholesky factor."""

from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.linalg import lapack
from kernelwright.core.runtime import blas_for


class Precision:
    """P = C⁻¹ − C⁻¹ccᵀC⁻¹ / cᵀC⁻¹c = BBᵀ, for a covariance C and the column c of an intercept, or zeros.

    With C = K + ridge·I, the dual coefficients are Py, the residuals ridge·Py, and a row's held-out one (Py)ᵢ / Pᵢᵢ.
    """

    def __init__(self, covariance: Array, constant: Array) -> None:
        """Overwrites C, whose upper triangle must be zero. Raises `LinAlgError` if it is not positive definite."""
        with blas_for(len(covariance)):
            self.inverse = lapack.inverse_factor(covariance)
        self.constant = self.whitened(constant)
        self.weight = float(self.constant @ self.constant) or np.inf
        """The precision of the intercept."""

    def whitened(self, vectors: Array) -> Array:
        """L⁻¹v, for each row."""
        return lapack.multiply(self.inverse, np.array(vectors, self.inverse.dtype, order="C"))

    def unwhitened(self, vectors: Array) -> Array:
        """L⁻ᵀv, for each row. Overwrites them."""
        return lapack.multiply(self.inverse, vectors, transposed=True)

    def projected(self, whitened: Array) -> Array:
        """Less their part along the intercept."""
        return np.asarray(whitened - (whitened @ self.constant / self.weight)[..., None] * self.constant)

    def solved(self, y: Array) -> tuple[Array, Array]:
        """Py and the intercept, for each row of y."""
        whitened = self.whitened(y)
        return self.unwhitened(self.projected(whitened)), whitened @ self.constant / self.weight

    @cached_property
    def diagonal(self) -> Array:
        along = self.unwhitened(self.constant.copy())
        return np.asarray(np.einsum("ij,ij->j", self.inverse, self.inverse) - along * (along / self.weight))
