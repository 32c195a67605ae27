"""Kernel logistic by gradient descent: α ← α − step_size·WK(w∘(p − y) + ridge·α) from α = 0, with b refitted.

A row's α stands for those of its w copies, so it moves w times as far.
"""

import numpy as np
from scipy.special import expit

from kernelwright.core.arrays import Array
from kernelwright.core.logistic.newton import CERTAIN, log_loss
from kernelwright.core.runtime import progress

_MOST_POWER_STEPS = 500


def largest_step(features: Array, weights: Array, ridge: float) -> float:
    """2 / (λ²/4 + ridge·λ), λ = ‖LᵀWL‖, since the log-loss curves by at most ¼. No fold gives a smaller one."""
    vector, norm = np.random.default_rng(0).random(features.shape[1]), 0.0
    for _ in range(_MOST_POWER_STEPS):
        vector = weights * (features @ (vector / np.linalg.norm(vector))) @ features
        previous, norm = norm, float(np.linalg.norm(vector))
        if norm <= previous * (1 + 1e-10):
            break
    return 2 / max(norm * (norm / 4 + ridge), 1e-100)


class Descender:
    """One descent for each row of `weights`, with K = LLᵀ. A row of weight 0 takes no part."""

    def __init__(self, features: Array, y: Array, weights: Array, intercept: bool, ridges: Array) -> None:
        self._features, self._y, self._weights, self._ridges = features, y, weights, ridges[:, None]
        self._fits_intercept = intercept
        self._alpha, self._values = np.zeros(weights.shape), np.zeros(weights.shape)
        self.parameters = np.zeros((len(weights), 1 + features.shape[1]))
        """For each descent: b, then θ = Lᵀα."""
        self.steps = 0
        self._chances = self._refit_intercept()

    @property
    def logits(self) -> Array:
        return self._values + self.parameters[:, :1]

    def loss(self) -> float:
        """The first descent's objective."""
        theta = self.parameters[0, 1:]
        return float(self._weights[0] @ log_loss(self._y, self.logits[0]) + self._ridges[0, 0] / 2 * theta @ theta)

    def advance(self, steps: int, step_sizes: Array | float) -> None:
        """Go on until this many steps have been taken in all."""
        strides = np.reshape(step_sizes, (-1, 1)) * self._weights
        for taken in range(steps - self.steps):
            progress(taken / (steps - self.steps))
            pull = self._weights * (self._chances - self._y) + self._ridges * self._alpha
            self._alpha -= strides * (pull @ self._features @ self._features.T)
            self.parameters[:, 1:] = self._alpha @ self._features
            self._values = self.parameters[:, 1:] @ self._features.T
            self._chances = self._refit_intercept()
        self.steps = steps

    def _refit_intercept(self) -> Array:
        """By Newton's method, with steps held to 1, where it cannot overshoot for ever. Returns the probabilities."""
        intercepts = self.parameters[:, 0]
        for _ in range(200):
            chances = expit(self.logits)
            if not self._fits_intercept:
                break
            slope = np.vecdot(self._weights, chances - self._y)
            curvature = np.vecdot(self._weights, chances * (1 - chances))
            moved = (intercepts - slope / np.maximum(curvature, np.abs(slope) + 1e-100)).clip(-CERTAIN, CERTAIN)
            shifts, intercepts[:] = (moved - intercepts)[:, None], moved
            if np.abs(shifts).max() < 1e-5:  # What is left after this step is about its square.
                return np.asarray(chances + chances * (1 - chances) * shifts)
        return chances
