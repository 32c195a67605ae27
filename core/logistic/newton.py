"""Penalised logistic regression by Newton's method, for several weightings of the same rows at once."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from kernelwright.core.arrays import Array
from kernelwright.core.errors import ConvergenceError
from kernelwright.core.runtime import step
from kernelwright.core.sums.tiles import runs

CERTAIN = 35.0
"""A logit whose probability is 1 but for rounding."""
_MOST_STEPS = 200
_MOST_CG_STEPS = 40
_EXACT_COLUMNS = 24
_LIGHT_COLUMN = 0.1
"""A column whose curvature is under this share of the ridge is preconditioned by its diagonal alone."""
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

    @property
    def logits(self) -> Array:
        return np.where(self._certain, CERTAIN * self._certain, self._logits)

    def solve(self, ridges: Array, tolerance: float) -> None:
        """One ridge per problem. Stops when Newton's steps would move no logit by more than `tolerance`."""
        penalties = np.outer(ridges, np.arange(self.parameters.shape[1]) > 0)
        objective, moved = self._objective(self._logits, self.parameters, penalties), np.inf
        for count in range(_MOST_STEPS):
            with step(count, 6):
                signs = 1 - 2 * self._y
                errors = expit(signs * self._logits)  # The chance given to the wrong class, with no cancellation.
                curvature = self._weights * errors * expit(-signs * self._logits)
                gradient = self._backward(self._weights * signs * errors) + penalties * self.parameters
                if moved > 0.5:
                    precondition = self._preconditioner(curvature.mean(axis=0), float(ridges.mean()))
                direction, change = self._newton_step(gradient, curvature, penalties, precondition, min(moved, 0.1))
                moved = float(np.abs(change).max())
                objective = self._advance(direction, change, gradient, objective, penalties)
            if moved <= tolerance:
                return
        raise ConvergenceError(f"The logistic fit did not converge at ridge {ridges.max():.3g}: use a larger ridge.")

    def effective_df(self, ridge: float) -> float:
        """tr[(H + penalty)⁻¹H] at the first problem's solution."""
        chances = expit(self._logits[0])
        hessian = self._hessian(self._weights[0] * chances * (1 - chances), self._features.shape[1], ridge)
        inverse = lapack.dtrtri(_cholesky(hessian), lower=True)[0]
        return float(self._constant + len(hessian) - 1 - ridge * np.sum(inverse[:, 1:] ** 2))

    def _forward(self, parameters: Array) -> Array:
        return parameters[:, 1:] @ self._features.T + self._constant * parameters[:, :1]

    def _backward(self, values: Array) -> Array:
        return np.concatenate([self._constant * values.sum(axis=1, keepdims=True), values @ self._features], axis=1)

    def _objective(self, logits: Array, parameters: Array, penalties: Array) -> Array:
        return _dots(self._weights, log_loss(self._y, logits)) + _dots(penalties * parameters, parameters) / 2

    def _hessian(self, curvature: Array, width: int, ridge: float) -> Array:
        """Of b and the first `width` entries of θ."""
        hessian = np.diag(np.append(float(not self._constant), np.full(width, ridge)))
        for run in runs(len(curvature), _BLOCK_ROWS):
            roots = np.sqrt(curvature[run])
            block = np.vstack([self._constant * roots, self._features[run, :width].T * roots])
            hessian += block @ block.T
        return hessian

    def _preconditioner(self, curvature: Array, ridge: float) -> Callable[[Array], Array]:
        """Pivoting orders L's columns by importance, so only the first need their whole Hessian."""
        diagonal = np.einsum("ij,ij,i->j", self._features, self._features, curvature)
        heavy = np.flatnonzero(diagonal > _LIGHT_COLUMN * ridge)
        width = min(max(_EXACT_COLUMNS, heavy.max(initial=0) + 1), len(diagonal))
        inverse = lapack.dtrtri(_cholesky(self._hessian(curvature, width, ridge)), lower=True)[0]
        rest = diagonal[width:] + ridge
        return lambda values: np.hstack([values[:, : width + 1] @ inverse.T @ inverse, values[:, width + 1 :] / rest])

    def _newton_step(
        self, gradient: Array, curvature: Array, penalties: Array, precondition: Callable[[Array], Array], share: float
    ) -> tuple[Array, Array]:
        """The step in the parameters and in the logits, by conjugate gradients, to this share of the first residual."""
        direction, change, residual = np.zeros_like(gradient), np.zeros_like(curvature), -gradient
        search = precondition(residual)
        size = _dots(residual, search)
        enough = size * share**2
        for _ in range(_MOST_CG_STEPS):
            moves = self._forward(search)
            curved = self._backward(curvature * moves) + penalties * search
            length = _ratios(size, _dots(search, curved))
            direction += length * search
            change += length * moves
            residual -= length * curved
            preconditioned = precondition(residual)
            previous, size = size, _dots(residual, preconditioned)
            if (size <= enough).all():
                break
            search = preconditioned + _ratios(size, previous) * search
        return direction, change

    def _advance(self, direction: Array, change: Array, gradient: Array, objective: Array, penalties: Array) -> Array:
        """Take the step, halved for each problem until its objective falls (Armijo's rule)."""
        lengths, slopes = np.ones((len(direction), 1)), _dots(gradient, direction)
        for _ in range(50):
            logits, parameters = self._logits + lengths * change, self.parameters + lengths * direction
            reached = self._objective(logits, parameters, penalties)
            overshot = reached > objective * (1 + 1e-12) + 1e-4 * lengths[:, 0] * slopes
            if not overshot.any():
                break
            lengths[overshot] /= 2
        self._logits, self.parameters = logits, parameters
        return reached


def _dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _ratios(top: Array, bottom: Array) -> Array:
    """A column, with 0 for a problem that is already solved."""
    return (top / np.where(bottom > 0, bottom, np.inf))[:, None]


def _cholesky(hessian: Array) -> Array:
    """Its diagonal is nudged, since curvature can underflow."""
    hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * (1 + 1e-12) + 1e-100
    return np.asarray(lapack.dpotrf(hessian, lower=True)[0])
