"""Gradient descent: α ← α − η·WK(w∘loss′ + ridge·α) from α = 0, with b refitted after each step.

Least squares has a closed form. In terms of θ = Lᵀα a step is θ ← θ + η·A(g − (C + ridge·I)θ), where A is
the uncentred Gram matrix. With A = RRᵀ and Rᵀ(C + ridge·I)R = Q diag(e) Qᵀ, t steps from zero give
θ = RQ diag((1 − (1 − ηe)ᵗ) / e) QᵀRᵀg. They converge while η < 2 / max e.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.linalg import aslinearoperator, eigsh

from kernelwright.core.arrays import Array, Index
from kernelwright.core.errors import InputError
from kernelwright.core.families import Family
from kernelwright.core.report import Loss, Steps
from kernelwright.core.ridge.newton import LIMIT
from kernelwright.core.ridge.spectrum import Problem, eigh
from kernelwright.core.runtime import checkpoint
from kernelwright.core.selection.grids import values
from kernelwright.core.spec import MAX_STEPS, Descent

_LISTED_STEPS = 1_000
"""More would swell a reply and show nothing more."""


def step_counts(descent: Descent) -> list[int]:
    counts = np.geomspace(1, MAX_STEPS, 37) if descent.steps == "auto" else values(descent.steps)
    return list(dict.fromkeys(np.rint(counts).astype(int).tolist()))


def listed_steps(steps: int) -> Index:
    """Every step, or log-spaced ones where there are very many."""
    if steps <= _LISTED_STEPS:
        return np.arange(1, steps + 1)
    return np.unique(np.rint(np.geomspace(1, steps, _LISTED_STEPS)).astype(np.intp))


def stable_step(descent: Descent, largest: float) -> float:
    if (step_size := descent.step_size or largest / 2) >= largest:
        raise InputError(
            f"descent.step_size {step_size:g} is unstable here: the descent would diverge. The largest stable "
            f"one is {largest * (1 - 1e-5):.6g}; leave step_size out for a safe one."
        )
    return step_size


def _converged(rates: Array, steps: Index) -> Array:
    """1 − (1 − rate)^steps, accurate for tiny rates too."""
    slow = -np.expm1(steps * np.log1p(-np.minimum(rates, 0.5)))
    return np.where(rates < 0.5, slow, 1 - (1 - np.clip(rates, 0.5, 2)) ** steps)


@dataclass(frozen=True)
class Modes:
    """The directions in which the descent proceeds independently, at one ridge."""

    curvatures: Array
    """e."""
    directions: Array
    """RQ."""
    gradients: Array
    """QᵀRᵀg."""

    @staticmethod
    def of(problem: Problem, ridge: Array | float) -> "Modes":
        """R is C's square root with the features' mean as one more column, which makes the Hessian an arrow."""
        spectrum, vectors = problem.spectrum
        shifted, directions = spectrum + np.asarray(ridge)[..., None], vectors * np.sqrt(spectrum)[..., None, :]
        curvatures = spectrum * shifted
        if problem.centre.any():
            mean = np.sqrt(problem.weight)[..., None] * problem.centre
            along = (mean[..., None, :] @ vectors)[..., 0, :]
            arrow = np.zeros((*spectrum.shape[:-1], spectrum.shape[-1] + 1, spectrum.shape[-1] + 1))
            diagonal = np.arange(spectrum.shape[-1])
            arrow[..., diagonal, diagonal] = curvatures
            arrow[..., -1, :-1] = arrow[..., :-1, -1] = along * shifted * np.sqrt(spectrum)
            arrow[..., -1, -1] = np.vecdot(along, along * shifted)
            curvatures, turns = eigh(arrow)
            directions = np.concatenate([directions, mean[..., None]], axis=-1) @ turns
        return Modes(curvatures, directions, (problem.cross[..., None, :] @ directions)[..., 0, :])

    @property
    def largest_step(self) -> float:
        return 2 / max(float(self.curvatures.max(initial=0)), 1e-100)

    def thetas(self, steps: list[int], step_size: float) -> Array:
        """Shape (..., rank, steps)."""
        return self.directions @ (self._gains(np.array(steps), step_size) * self.gradients[..., None])

    def degrees_of_freedom(self, problem: Problem, run: Steps) -> float:
        spreads = np.einsum("ij,ij->j", self.directions, problem.gram @ self.directions)
        return float(spreads @ self._gains(np.array([run.steps]), run.step_size)[:, 0])

    def losses(self, problem: Problem, run: Steps) -> list[Loss]:
        steps = listed_steps(run.steps)
        losses = np.maximum(problem.squares - self.gradients**2 @ self._gains(2 * steps, run.step_size), 0) / 2
        return list(map(Loss, steps.tolist(), losses.tolist()))

    def _gains(self, steps: Index, step_size: float) -> Array:
        rates = np.maximum(step_size * self.curvatures[..., None], 1e-100)
        return step_size * _converged(rates, steps) / rates


def largest_step(family: Family, features: Array, weights: Array, ridge: float) -> float:
    """2 / (curvature·λ² + ridge·λ), where λ = ‖WK‖. No fold gives a smaller one."""
    size, norm = len(weights), 0.0
    if features.any():
        scaled = features * np.sqrt(weights)[:, None]
        matrix = aslinearoperator(scaled) @ aslinearoperator(scaled.T)
        norm = float(eigsh(matrix, 1, v0=np.random.default_rng(0).random(size), return_eigenvectors=False)[0])
    return 2 / max(norm * (norm * family.highest_curvature + ridge), 1e-100)


class Descender:
    """Any family, step by step: one descent for each row of `weights`. A row's α moves as its w copies' would."""

    def __init__(
        self, family: Family, features: Array, y: Array, weights: Array, intercept: bool, ridges: Array
    ) -> None:
        self._family, self._features, self._y, self._weights = family, features, y, weights
        self._intercept, self._ridges, self._steps = intercept, ridges[:, None], 0
        self._alpha, self.predicted = np.zeros(weights.shape), np.zeros(weights.shape)
        self.parameters = np.zeros((len(weights), 1 + features.shape[1]))
        """For each descent: b, then θ = Lᵀα."""
        self._gradient = self._refit_intercept()

    def loss(self) -> float:
        """The first descent's objective."""
        theta, losses = self.parameters[0, 1:], self._family.loss(self._y, self.predicted[0])
        return float(self._weights[0] @ losses + self._ridges[0, 0] / 2 * theta @ theta)

    def advance(self, steps: int, step_sizes: Array | float) -> Self:
        """Go on until this many steps have been taken in all."""
        strides = np.reshape(step_sizes, (-1, 1)) * self._weights
        for _ in range(steps - self._steps):
            checkpoint()
            gradient = self._weights * self._gradient + self._ridges * self._alpha
            self._alpha -= strides * (gradient @ self._features @ self._features.T)
            self.parameters[:, 1:] = self._alpha @ self._features
            self.predicted = self.parameters[:, 1:] @ self._features.T + self.parameters[:, :1]
            self._gradient = self._refit_intercept()
        self._steps = steps
        return self

    def _refit_intercept(self) -> Array:
        """By Newton's method, with steps held to 1, where it cannot overshoot for ever. Returns each row's gradient."""
        intercepts = self.parameters[:, 0]
        for _ in range(200):
            gradient, curvature = self._family.derivatives(self._y, self.predicted)
            slope = np.vecdot(self._weights, gradient) * self._intercept
            moved = intercepts - slope / np.maximum(np.vecdot(self._weights, curvature), np.abs(slope) + 1e-100)
            shifts = (moved.clip(-LIMIT, LIMIT) - intercepts)[:, None]
            intercepts += shifts[:, 0]
            self.predicted += shifts
            if np.abs(shifts).max() < 1e-5:  # What is left after this step is about its square.
                break
        return np.asarray(gradient + curvature * shifts)
