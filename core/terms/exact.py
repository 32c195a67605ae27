"""The exact fit of a tuned covariance, and its held-out predictions."""

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.precision import Precision
from kernelwright.core.ridge.dense import covariance
from kernelwright.core.ridge.spectrum import EPSILON, centred
from kernelwright.core.terms.likelihood import SINGLE_NOISE


class ExactFit:
    """It factorises in single precision where the noise allows that, which is twice as fast."""

    def __init__(self, rows: Rows, kernel: Kernel, ridge: float, refined: bool = True) -> None:
        """Refinement wins back the digits that single precision loses."""
        self._y, (rows, level) = rows.y, centred(rows, intercept=True)
        matrix, self._roots = covariance(rows, kernel, ridge), np.sqrt(rows.w)
        unit = float(matrix.diagonal().max())
        matrix.flat[:: len(rows) + 1] += 4 * len(rows) * EPSILON * unit
        matrix /= unit
        single, size = ridge > SINGLE_NOISE * unit, float(np.abs(self._roots * rows.y).max()) or 1.0
        constant, y = self._roots / self._roots.max(), self._roots * rows.y / size
        self.precision = Precision(matrix.astype(np.float32) if single else matrix, constant)
        alpha, intercept = (np.asarray(each, np.float64) for each in self.precision.solved(y))
        for _ in range(6 * (single and refined)):
            fitted = lapack.multiply(matrix, alpha.copy()) + lapack.multiply(matrix, alpha.copy(), transposed=True)
            residual = y - fitted + matrix.diagonal() * alpha - intercept * constant
            change, shift = self.precision.solved(residual)
            alpha, intercept = alpha + change, intercept + shift
            if np.abs(residual).max() < 1e-7:
                break
        self._alpha, diagonal = alpha * size, self.precision.diagonal.astype(np.float64)
        self.coefficients = self._alpha * self._roots / unit
        self.intercept = level + float(intercept) * size / self._roots.max()
        self.df = len(rows) - ridge / unit * float(diagonal.sum())
        with np.errstate(divide="ignore", invalid="ignore"):
            self.leave_one_out = self._y - self._alpha / diagonal / self._roots
            self.scale = float(np.mean(self._alpha**2 / diagonal)) / unit
            """Turns the covariance into the target's units."""
        self.unit = unit

    def held_out(self, rows: Index) -> Array:
        """The predictions for these rows by a refit without them: their residuals are (P_ff)⁻¹(Py)_f."""
        basis = self.precision.projected(self.precision.inverse.T[rows].astype(np.float64))
        return np.asarray(self._y[rows] - np.linalg.solve(basis @ basis.T, self._alpha[rows]) / self._roots[rows])
