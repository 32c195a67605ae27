"""Gradient descent in closed form: any number of steps costs what one does.

It minimises ½ Σ w·(y − f)² + ½ ridge·αᵀKα. In terms of θ = Lᵀα a step is θ ← θ + η·A(g − (C + ridge·I)θ), where A is
the uncentred Gram matrix. With A = RRᵀ and Rᵀ(C + ridge·I)R = Q diag(e) Qᵀ, t steps from zero give
θ = RQ diag((1 − (1 − ηe)ᵗ) / e) QᵀRᵀg. They converge while η < 2 / max e.
"""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.errors import InputError
from kernelwright.core.report import Loss, Steps
from kernelwright.core.ridge.spectrum import Problem, eigh
from kernelwright.core.selection.grids import values
from kernelwright.core.spec import MAX_STEPS, Descent

_LISTED_STEPS = 1_000


def step_counts(descent: Descent) -> list[int]:
    counts = np.geomspace(1, MAX_STEPS, 37) if descent.steps == "auto" else values(descent.steps)
    return list(dict.fromkeys(np.rint(counts).astype(int).tolist()))


def listed_steps(steps: int) -> Index:
    """Every step, or log-spaced ones where there are very many."""
    if steps <= _LISTED_STEPS:
        return np.arange(1, steps + 1)
    return np.unique(np.rint(np.geomspace(1, steps, _LISTED_STEPS)).astype(np.intp))


def require_stable(step_size: float, largest: float) -> None:
    if step_size >= largest:
        raise InputError(
            f"descent.step_size {step_size:g} is unstable here: the descent would diverge. The largest stable "
            f"one is {largest * (1 - 1e-5):.6g}; leave step_size out for a safe one."
        )


def converged(rates: Array, steps: Index) -> Array:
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
    pulls: Array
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
        return self.directions @ (self._gains(np.array(steps), step_size) * self.pulls[..., None])

    def degrees_of_freedom(self, problem: Problem, run: Steps) -> float:
        spreads = np.einsum("ij,ij->j", self.directions, problem.gram @ self.directions)
        return float(spreads @ self._gains(np.array([run.steps]), run.step_size)[:, 0])

    def losses(self, problem: Problem, run: Steps) -> list[Loss]:
        steps = listed_steps(run.steps)
        losses = np.maximum(problem.squares - self.pulls**2 @ self._gains(2 * steps, run.step_size), 0) / 2
        return list(map(Loss, steps.tolist(), losses.tolist()))

    def _gains(self, steps: Index, step_size: float) -> Array:
        rates = np.maximum(step_size * self.curvatures[..., None], 1e-100)
        return step_size * converged(rates, steps) / rates
