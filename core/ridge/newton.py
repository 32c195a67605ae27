"""A penalised fit of any family by Newton's method, for several weightings of the same rows at once."""

from typing import Self

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.errors import ConvergenceError
from kernelwright.core.families import Family
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.conjugate import Operator, iterates
from kernelwright.core.linalg.tiles import runs

LIMIT = 35.0
"""A linear predictor that stands for infinity: as a logit, its probability is 1 but for rounding."""
_MOST_STEPS, _MOST_CG_STEPS = 200, 40
"""Several times what a solve usually needs."""
_EASY_PRODUCTS = 3
"""A Newton step that takes more is put down to a stale preconditioner."""
_SAFE_MOVE = 1.5
"""Where f moves by m, the curvature grows by at most eᵐ. So a Newton step gains if eᵐ < 1 + m + m² for all rows."""
_EXACT_COLUMNS = 24
"""A Hessian of this order costs less than a product does."""


class Newton:
    """Minimises Σ wᵢ·loss(yᵢ, b + Lᵢθ) + (ridge/2)·‖θ‖² for each row of `weights`: a fold gives its own rows 0.

    The problems share every product with L, and one preconditioner for the conjugate gradients that find their Newton
    steps. Each solve starts where the last one ended, so a path of falling ridges costs a few steps for each.
    """

    def __init__(self, family: Family, features: Array, y: Array, weights: Array, intercept: bool) -> None:
        self._family, self._features, self._y, self._constant = family, features, family.outputs(y), float(intercept)
        means = np.clip(weights @ self._y / weights.sum(axis=1)[:, None], self._y.min(), self._y.max())
        # With one class, or no count above zero, the intercept has no finite best value: that problem sits out.
        start = family.link(means) if intercept else np.zeros(means.shape)
        self._weights = np.where(np.isinf(start[:, :1]), 0, weights)[..., None]
        self._present = means > 0 if intercept and means.shape[1] > 1 else np.ones(means.shape, np.bool_)
        self.parameters = np.zeros((*start.shape, 1 + features.shape[1]))
        """For each problem and output: b, then θ."""
        self.parameters[..., 0] = np.nan_to_num(start, posinf=LIMIT, neginf=-LIMIT)
        self.predicted = self._forward(self.parameters)
        """Shape (problems, rows, outputs)."""

    def solve(self, ridges: Array, tolerance: float) -> Self:
        """One ridge per problem. Stops when f is within about `tolerance` of the solution's."""
        penalties = ridges[:, None, None] * (np.arange(self.parameters.shape[-1]) > 0)
        precondition, patience, moved = None, 0.0, np.inf
        for _ in range(_MOST_STEPS):
            gradient, curvature = self._family.derivatives(self._y, self.predicted)
            gradient = self._backward(gradient) + penalties * self.parameters
            share = min(max(moved * moved, tolerance / moved, 1e-4), 0.1)
            if precondition is None or patience < 0:
                precondition, patience = self._preconditioner(
                    self._diagonal(curvature).mean(axis=(0, 2)), float(ridges.mean())
                )
            direction, products = self._newton_step(gradient, curvature, penalties, precondition, share)
            change, patience = self._forward(direction), patience - max(products - _EASY_PRODUCTS, 0)
            moved = float(np.abs(change).max())
            lengths = (
                1.0
                if moved < _SAFE_MOVE / min(change.shape[-1], 2)
                else self._step_lengths(direction, change, gradient, penalties)
            )
            self.predicted, self.parameters = self.predicted + lengths * change, self.parameters + lengths * direction
            if moved * (max(moved, share) if products < _MOST_CG_STEPS else 1) <= tolerance:
                return self
        raise ConvergenceError(f"The fit did not converge at ridge {ridges.max():.3g}: use a larger ridge.")

    def effective_df(self, ridge: float) -> float:
        """tr[(H + penalty)⁻¹H] at the first problem's solution, with several outputs taken one at a time."""
        curvatures = self._diagonal(self._family.derivatives(self._y, self.predicted)[1])[0].T
        roots = (self._inverse_root(self._features, curvature, ridge) for curvature in curvatures)
        return float(sum(self._constant + len(root) - 1 - ridge * np.sum(root[:, 1:] ** 2) for root in roots))

    def _diagonal(self, curvature: Array) -> Array:
        return np.asarray(self._weights * (curvature * (1 - curvature) if curvature.shape[-1] > 1 else curvature))

    def _forward(self, parameters: Array) -> Array:
        flat = parameters.reshape(-1, parameters.shape[-1])
        values = flat[:, 1:] @ self._features.T + self._constant * flat[:, :1]
        return values.reshape(*parameters.shape[:2], -1).swapaxes(1, 2)

    def _backward(self, values: Array) -> Array:
        """Of weighted values. A class that a fold lacks keeps the parameters that it started with."""
        flat = (self._weights * values).swapaxes(1, 2).reshape(-1, len(self._features))
        sums = np.concatenate([self._constant * flat.sum(axis=1, keepdims=True), flat @ self._features], axis=1)
        return np.asarray(sums.reshape(self.parameters.shape) * self._present[..., None])

    def _objective(self, predicted: Array, parameters: Array, penalties: Array) -> Array:
        losses = (self._weights * self._family.loss(self._y, predicted)).sum(axis=(1, 2))
        return np.asarray(losses + (penalties * parameters**2).sum(axis=(1, 2)) / 2)

    def _inverse_root(self, features: Array, curvature: Array, ridge: float) -> Array:
        """R, where RᵀR is the inverse of the Hessian of b and θ. Its diagonal is nudged, as curvature can underflow."""
        hessian = ridge * np.eye(1 + features.shape[1])
        hessian[0, 0] = not self._constant
        for run in runs(len(curvature), 8_192):
            roots = np.sqrt(curvature[run])
            block = np.empty((len(hessian), len(roots)))
            block[0] = self._constant * roots
            np.multiply(features[run].T, roots, out=block[1:])
            hessian += block @ block.T
        hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * (1 + 1e-12) + 1e-100
        return lapack.inverse_factor(np.tril(hessian))

    def _preconditioner(self, curvature: Array, ridge: float) -> tuple[Operator, float]:
        """With its cost in products: it is built anew once it has wasted as many.

        Pivoting orders L's columns by importance, and one that the ridge outweighs needs only its diagonal.
        """
        diagonal = np.einsum("ij,ij,i->j", self._features, self._features, curvature)
        width = min(max(_EXACT_COLUMNS, np.flatnonzero(diagonal > ridge).max(initial=0) + 1), len(diagonal))
        root, rest = self._inverse_root(self._features[:, :width], curvature, ridge), diagonal[width:] + ridge

        def precondition(values: Array) -> Array:
            flat = values.reshape(-1, len(diagonal) + 1)
            return np.hstack([flat[:, : width + 1] @ root.T @ root, flat[:, width + 1 :] / rest]).reshape(values.shape)

        return precondition, 3 + width**2 / (len(diagonal) + 1) / (20 + 4 * self._present.size)

    def _newton_step(
        self, gradient: Array, curvature: Array, penalties: Array, precondition: Operator, share: float
    ) -> tuple[Array, int]:
        """By conjugate gradients, to this share of the first residual; and how many products that took."""

        def curved(flat: Array) -> Array:
            search = flat.reshape(gradient.shape)
            moved = self._backward(self._family.curved(curvature, self._forward(search))) + penalties * search
            return moved.reshape(flat.shape)

        steps = iterates(curved, precondition, -gradient.reshape(len(gradient), -1))
        enough = next(steps)[2] * share**2
        return next(
            (direction.reshape(gradient.shape), products)
            for products, (direction, _, energy) in enumerate(steps, 1)
            if (energy <= enough).all() or products == _MOST_CG_STEPS
        )

    def _step_lengths(self, direction: Array, change: Array, gradient: Array, penalties: Array) -> Array:
        """1, halved for each problem until its objective falls (Armijo's rule)."""
        lengths, slopes = np.ones((len(direction), 1, 1)), (gradient * direction).sum(axis=(1, 2))
        objective = self._objective(self.predicted, self.parameters, penalties)
        for _ in range(50):
            reached = self._objective(
                self.predicted + lengths * change, self.parameters + lengths * direction, penalties
            )
            if not (overshot := reached > objective * (1 + 1e-12) + 1e-4 * lengths.ravel() * slopes).any():
                break
            lengths[overshot] /= 2
        return lengths
