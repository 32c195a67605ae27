"""Held-out residuals from the fit to all the rows, for every ridge value, with no refit.

In rows scaled by √w, let R = I − H take the target to the residuals. A fold's held-out residuals are R_ff⁻¹(Ry)_f, and
any multiple of R gives the same. One diagonalisation gives R for every ridge.
"""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.linalg.precision import Precision
from kernelwright.core.ridge.spectrum import EPSILON, Problem, moments
from kernelwright.core.runtime import blas_for

_NEARLY_NO_RIDGE = 1e-7
"""Times the lowest eigenvalue that counts: it stands in for the limit of no ridge."""
_INTERPOLATED = 1e-6
"""A lower 1 − leverage has too few digits to divide by."""
_FAINT_RIDGE = 1e-12
"""Times the trace. Under it, a row that the fit interpolates leaves only rounding error in 1 − leverage."""


class Hat(ABC):
    """R = I − B·diag(gains)·Bᵀ where the rank is low, and R = B·diag(gains)·Bᵀ where it is full."""

    low_rank: bool
    coordinates: Array
    """Bᵀy."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.roots = rows, np.sqrt(rows.w)

    @abstractmethod
    def basis(self, held: Index) -> Array:
        """These rows of B."""

    @abstractmethod
    def gains(self, ridges: Array) -> Array:
        """A column for each ridge."""

    def faint(self, ridges: Array) -> bool:
        """Whether the shortcut can fail at one of these ridges."""
        return False

    def held_out(self, held: Index, ridges: Array) -> Array:
        """For folds of one size, given as (folds, size): predictions (folds, size, ridges), NaN if singular."""
        basis, gains, roots = self.basis(held.ravel()), self.gains(ridges), self.roots[held][..., None]
        y, residuals = self.rows.y[held][..., None], basis @ (gains * self.coordinates[:, None])
        residuals = residuals.reshape(*held.shape, -1)
        if self.low_rank:
            residuals = roots * y - residuals
        if held.shape[1] == 1:
            diagonal = (np.square(basis, out=basis) @ gains)[:, None]
            if self.low_rank:
                diagonal = 1 - diagonal
            diagonal[diagonal <= _INTERPOLATED * self.faint(ridges)] = np.nan
            return np.asarray(y - residuals / (diagonal * roots))
        basis, solved = basis.reshape(*held.shape, -1), np.full(residuals.shape, np.nan)
        scaled = np.empty_like(basis)
        for column, scales in enumerate(np.sqrt(gains.T)):
            blocks = np.multiply(basis, scales, out=scaled) @ scaled.mT
            if self.low_rank:
                blocks = np.eye(held.shape[1]) - blocks
            with suppress(np.linalg.LinAlgError):
                solved[..., column] = np.linalg.solve(blocks, residuals[..., column, None])[..., 0]
        return np.asarray(y - solved / roots)


class FeatureHat(Hat):
    """B is the centred features along their principal axes, and a constant for the intercept."""

    low_rank = True

    def __init__(self, rows: Rows, features: Array, intercept: bool) -> None:
        super().__init__(rows)
        self._features, self._problem = features, Problem.of(moments(features, rows.y, rows.weights), intercept)
        self._constant = intercept / self._problem.weight
        along = self._problem.cross @ self._problem.spectrum[1]
        self.coordinates = np.append(along, self._problem.level * self._problem.weight)

    def basis(self, held: Index) -> Array:
        basis = np.ones((len(held), len(self.coordinates)))
        np.matmul(self._features[held] - self._problem.centre, self._problem.spectrum[1], out=basis[:, :-1])
        return basis if self.rows.weights is None else basis * self.roots[held, None]

    def gains(self, ridges: Array) -> Array:
        return np.vstack([self._problem.gains(ridges, len(self.rows)), np.full(len(ridges), self._constant)])

    def faint(self, ridges: Array) -> bool:
        return bool(ridges.min() <= _FAINT_RIDGE * self._problem.gram.trace())


class CholeskyHat(Hat):
    """For one ridge, R is the precision matrix."""

    low_rank = False

    def __init__(self, rows: Rows, covariance: Array, intercept: bool) -> None:
        super().__init__(rows)
        self._precision = Precision(covariance, intercept * self.roots)
        self.coordinates = self._precision.projected(self._precision.whitened(self.roots * rows.y))

    def basis(self, held: Index) -> Array:
        return self._precision.projected(self._precision.inverse.T[held])

    def gains(self, ridges: Array) -> Array:
        return np.ones((len(self.rows), 1))


class KernelHat(Hat):
    """B is the eigenvectors of K, after the constant is projected out of it for the intercept."""

    low_rank = False

    def __init__(self, rows: Rows, matrix: Array, intercept: bool) -> None:
        """Overwrites the kernel matrix."""
        super().__init__(rows)
        if rows.weights is not None:
            matrix *= np.outer(self.roots, self.roots)
        size = 0.0
        if intercept:
            # The constant gets a negative eigenvalue, which sets it apart from any null space.
            unit = self.roots / np.linalg.norm(self.roots)
            half = matrix @ unit
            size = float(unit @ half)
            half -= (size - (matrix.trace() / len(rows) or 1)) / 2 * unit
            matrix -= np.column_stack([unit, half]) @ np.array([half, unit])
        with blas_for(len(rows)):
            values, vectors = np.linalg.eigh(matrix)
        self._values, self._vectors = np.maximum(values[int(intercept) :], 0), vectors[:, int(intercept) :]
        self._largest = max(size, float(self._values[-1])) or 1.0
        self.coordinates = (self.roots * rows.y) @ self._vectors

    def basis(self, held: Index) -> Array:
        return self._vectors[held]

    def gains(self, ridges: Array) -> Array:
        rounding, values = EPSILON * self._largest, self._values[:, None]
        if (lost := ridges <= 4 * rounding).any():
            kept = values > len(self.rows) * rounding
            ridges = np.where(lost, _NEARLY_NO_RIDGE * values[kept].min(initial=self._largest), ridges)
            values = values * (kept | ~lost)
        return np.asarray(ridges / (values + ridges))
