"""Penalised logistic regression by Newton's method, for several weightings of the same rows at once."""

from math import isqrt

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from kernelwright.core.arrays import Array
from kernelwright.core.errors import ConvergenceError
from kernelwright.core.linalg.conjugate import Operator, iterates
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.ridge.spectrum import blas_for
from kernelwright.core.runtime import step

CERTAIN = 35.0
"""A logit whose probability is 1 but for rounding."""
_MOST_STEPS = 200
_MOST_CG_STEPS = 40
_EASY_PRODUCTS = 3
"""A Newton step that takes more is put down to a stale preconditioner."""
_SAFE_MOVE = 1.5
"""Where a logit moves by m, its curvature grows by at most eᵐ. So a Newton step gains if eᵐ < 1 + m + m² for all."""
_DIRECT_STEPS = 15
"""A narrow problem's steps are solved directly. If it needs more, the nudge to its Hessian is holding them back."""
_EXACT_COLUMNS = 24
_LIGHT_COLUMN = 1.0
"""A column whose curvature is under this share of the ridge is preconditioned by its diagonal alone."""
_ROWS_PER_COLUMN = 12
_BLOCK_ROWS = 8_192


def log_loss(y: Array, logits: Array) -> Array:
    """log(1 + exp(∓logit)), for y of 1 or 0."""
    margins = (1 - 2 * y) * logits
    return np.maximum(margins, 0) + np.log1p(np.exp(-np.minimum(np.abs(margins), 300)))


class Logistic:
    """Minimises Σ wᵢ·log-loss(yᵢ, b + Lᵢθ) + (ridge/2)·‖θ‖² for each row of `weights`: a fold gives its own rows 0.

    The problems share every product with L, and one preconditioner for the conjugate gradients that find their Newton
    steps. Each solve starts where the last one ended, so a path of falling ridges costs a few steps for each.
    """

    def __init__(self, features: Array, y: Array, weights: Array, intercept: bool) -> None:
        self._features, self._y = features, y
        # With one class the intercept has no finite best value: that problem's answer is its limit, and it sits out.
        positives, negatives = weights @ y, weights @ (1 - y)
        self._certain = np.where(intercept & (positives * negatives == 0), np.sign(positives - negatives), 0)[:, None]
        self._weights = np.where(self._certain, 0, weights)
        self._constant = float(intercept)
        self.parameters = np.zeros((len(weights), 1 + features.shape[1]))
        """For each problem: b, then θ."""
        self._logits = np.zeros(weights.shape)
        self._preconditioner_cost = 0.0
        """In products with the Hessian: it is built anew once it has wasted as many."""

    @property
    def logits(self) -> Array:
        return np.where(self._certain, CERTAIN * self._certain, self._logits)

    def solve(self, ridges: Array, tolerance: float) -> None:
        """One ridge per problem. Stops when the logits are within about `tolerance` of the solution's."""
        penalties = np.outer(ridges, np.arange(self.parameters.shape[1]) > 0)
        signs, precondition, strain, moved = 1 - 2 * self._y, None, 0, np.inf
        direct = len(ridges) == 1 and self._features.shape[1] <= _EXACT_COLUMNS
        for count in range(_MOST_STEPS):
            with step(count, 6), blas_for(isqrt(self._features.size)):
                errors = expit(signs * self._logits)  # The chance given to the wrong class, with no cancellation.
                curvature = self._weights * errors * expit(-signs * self._logits)
                gradient = self._backward(self._weights * signs * errors) + penalties * self.parameters
                share = min(max(moved * moved, tolerance / moved, 1e-4), 0.1)
                if direct and count < _DIRECT_STEPS:
                    root = self._inverse_root(self._features, curvature[0], float(ridges[0]))
                    direction, products = -gradient @ root.T @ root, 0
                else:
                    if precondition is None or strain > self._preconditioner_cost:
                        precondition, strain = self._preconditioner(curvature.mean(axis=0), float(ridges.mean())), 0
                    direction, products = self._newton_step(gradient, curvature, penalties, precondition, share)
                change, strain = self._forward(direction), strain + max(products - _EASY_PRODUCTS, 0)
                moved = float(np.abs(change).max())
                lengths = 1.0 if moved < _SAFE_MOVE else self._step_lengths(direction, change, gradient, penalties)
                self._logits, self.parameters = self._logits + lengths * change, self.parameters + lengths * direction
            if moved * (max(moved, share) if products < _MOST_CG_STEPS else 1) <= tolerance:
                return
        raise ConvergenceError(f"The logistic fit did not converge at ridge {ridges.max():.3g}: use a larger ridge.")

    def effective_df(self, ridge: float) -> float:
        """tr[(H + penalty)⁻¹H] at the first problem's solution."""
        chances = expit(self._logits[0])
        with blas_for(self._features.shape[1]):
            root = self._inverse_root(self._features, self._weights[0] * chances * (1 - chances), ridge)
        return float(self._constant + len(root) - 1 - ridge * np.sum(root[:, 1:] ** 2))

    def _forward(self, parameters: Array) -> Array:
        return parameters[:, 1:] @ self._features.T + self._constant * parameters[:, :1]

    def _backward(self, values: Array) -> Array:
        return np.concatenate([self._constant * values.sum(axis=1, keepdims=True), values @ self._features], axis=1)

    def _objective(self, logits: Array, parameters: Array, penalties: Array) -> Array:
        return np.asarray(np.vecdot(self._weights, log_loss(self._y, logits)) + np.vecdot(penalties, parameters**2) / 2)

    def _inverse_root(self, features: Array, curvature: Array, ridge: float) -> Array:
        """R, where RᵀR is the inverse of the Hessian of b and θ. Its diagonal is nudged, as curvature can underflow."""
        hessian = ridge * np.eye(1 + features.shape[1])
        hessian[0, 0] = not self._constant
        for run in runs(len(curvature), _BLOCK_ROWS):
            roots = np.sqrt(curvature[run])
            block = np.empty((len(hessian), len(roots)))
            block[0] = self._constant * roots
            np.multiply(features[run].T, roots, out=block[1:])
            hessian += block @ block.T
        hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * (1 + 1e-12) + 1e-100
        lower = lapack.dpotrf(hessian.T, lower=True, overwrite_a=True)[0]
        return np.asarray(lapack.dtrtri(lower, lower=True, overwrite_c=True)[0])

    def _preconditioner(self, curvature: Array, ridge: float) -> Operator:
        """Pivoting orders L's columns by importance, so only the first need their whole Hessian.

        Of many rows it takes a sample, drawn in proportion to a rough leverage.
        """
        diagonal = np.einsum("ij,ij,i->j", self._features, self._features, curvature)
        heavy = np.flatnonzero(diagonal > _LIGHT_COLUMN * ridge)
        width = min(max(_EXACT_COLUMNS, heavy.max(initial=0) + 1), len(diagonal))
        leading, wanted = self._features[:, :width], _ROWS_PER_COLUMN * width
        if width > _EXACT_COLUMNS and len(curvature) > 2 * wanted:
            leverage = curvature * np.einsum("ij,ij,j->i", leading, leading, 1 / (diagonal[:width] + ridge)) + 1e-100
            chances = np.minimum(wanted * leverage / leverage.sum(), 1)
            drawn = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
            leading, curvature = leading[drawn], curvature[drawn] / chances[drawn]
        self._preconditioner_cost = 3 + leading.size * width / (self._features.size + 1) / (20 + 4 * len(self._weights))
        root, rest = self._inverse_root(leading, curvature, ridge), diagonal[width:] + ridge
        return lambda values: np.hstack([values[:, : width + 1] @ root.T @ root, values[:, width + 1 :] / rest])

    def _newton_step(
        self, gradient: Array, curvature: Array, penalties: Array, precondition: Operator, share: float
    ) -> tuple[Array, int]:
        """By conjugate gradients, to this share of the first residual; and how many products that took."""

        def curved(search: Array) -> Array:
            return self._backward(curvature * self._forward(search)) + penalties * search

        steps = iterates(curved, precondition, -gradient)
        enough = next(steps)[2] * share**2
        return next(
            (direction, products)
            for products, (direction, _, energy) in enumerate(steps, 1)
            if (energy <= enough).all() or products == _MOST_CG_STEPS
        )

    def _step_lengths(self, direction: Array, change: Array, gradient: Array, penalties: Array) -> Array:
        """1, halved for each problem until its objective falls (Armijo's rule)."""
        lengths, slopes = np.ones((len(direction), 1)), np.vecdot(gradient, direction)
        objective = self._objective(self._logits, self.parameters, penalties)
        for _ in range(50):
            logits, parameters = self._logits + lengths * change, self.parameters + lengths * direction
            reached = self._objective(logits, parameters, penalties)
            overshot = reached > objective * (1 + 1e-12) + 1e-4 * lengths[:, 0] * slopes
            if not overshot.any():
                break
            lengths[overshot] /= 2
        return lengths
