"""Held-out logits along a path of penalties or steps, for all folds at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.folds import Folds
from kernelwright.core.logistic.descent import Descender, largest_step
from kernelwright.core.logistic.newton import Logistic, log_loss
from kernelwright.core.report import Steps
from kernelwright.core.ridge.descent import require_stable, step_counts
from kernelwright.core.ridge.settings import penalties, ridge_scale
from kernelwright.core.runtime import step
from kernelwright.core.spec import Descent, KernelLogistic

AUTO_RIDGES = 15
AUTO_DESCENT_RIDGES = 3
AUTO_STEPS = 2_200
_RIDGE_RATIO = 4.0
_PAST_THE_BEST = 1.03
"""An `auto` path ends once its error is this far above its lowest: beyond lie the slowest fits, and no better ones."""
_CV_TOLERANCE = 1e-3
"""On a Newton step's change in the logits. The error that is left after it is about its square."""


@dataclass(frozen=True)
class Point:
    penalty: float
    descent: Steps | None
    logits: Array
    """Shape (repeats, held-out rows)."""
    error: float


def descent_steps(descent: Descent) -> list[int]:
    return sorted(count for count in step_counts(descent) if descent.steps != "auto" or count <= AUTO_STEPS)


def stable_step(descent: Descent, features: Array, weights: Array, ridge: float) -> float:
    largest = largest_step(features, weights, ridge)
    require_stable(descent.step_size or 0.0, largest)
    return descent.step_size or largest / 2


class Paths:
    def __init__(self, folds: Folds, features: Array, spec: KernelLogistic) -> None:
        self._folds, self._features, self._spec = folds, features, spec
        rows, labels, each = folds.rows, folds.labels[:, None], np.arange(folds.count)[:, None]
        trains = (labels < each if folds.ordered else labels != each).reshape(-1, len(rows))
        self._weights = trains * rows.w
        self._scales = np.array([ridge_scale(spec, size * rows.copies) for size in trains.sum(axis=1)])
        self._owners = folds.labels[:, folds.held] + folds.count * np.arange(folds.repeats)[:, None]

    def points(self) -> list[Point]:
        given = penalties(self._spec)
        path = sorted(given, reverse=True) if given else self._auto_penalties()
        if descent := self._spec.descent:
            path = given or path[:: AUTO_RIDGES // AUTO_DESCENT_RIDGES]
            return [point for index in range(len(path)) for point in self._descent(descent, path, index)]
        solver, points = Logistic(self._features, self._folds.rows.y, self._weights, self._spec.intercept), []
        for index, penalty in enumerate(path):
            with step(index, len(path)):
                points.append(self._solved(solver, penalty))
            if not given and points[-1].error > _PAST_THE_BEST * min(point.error for point in points):
                break
        best = int(np.argmin([point.error for point in points]))
        if not given and 0 < best < len(points) - 1:
            above, lowest, below = (point.error for point in points[best - 1 : best + 2])
            vertex = (above - below) / (2 * (above + below - 2 * lowest))
            points.append(self._solved(solver, path[best] * _RIDGE_RATIO**-vertex))
        return points

    def _auto_penalties(self) -> list[float]:
        """Down from the Hessian's trace, where the curve has less than one degree of freedom."""
        weights, features = self._folds.rows.w, self._features
        squares = float(np.einsum("ij,ij,i->", features, features, weights))
        shared = float(np.sum((weights @ features) ** 2) / weights.sum()) * self._spec.intercept
        top = max(squares - shared, 1e-4 * squares, 1e-50) / 4 / self._scales.mean()
        return [float(top * _RIDGE_RATIO**-index) for index in range(AUTO_RIDGES)]

    def _solved(self, solver: Logistic, penalty: float) -> Point:
        solver.solve(penalty * self._scales, _CV_TOLERANCE)
        return self._point(penalty, None, solver.logits)

    def _descent(self, descent: Descent, path: list[float], index: int) -> Iterator[Point]:
        rows, penalty = self._folds.rows, path[index]
        ridge = penalty * ridge_scale(self._spec, len(rows) * rows.copies)
        step_size = stable_step(descent, self._features, rows.w, ridge)
        descender = Descender(self._features, rows.y, self._weights, self._spec.intercept, penalty * self._scales)
        for steps in descent_steps(descent):
            with step(index, len(path)):
                descender.advance(steps, step_size)
            yield self._point(penalty, Steps(steps, step_size), descender.logits)

    def _point(self, penalty: float, descent: Steps | None, logits: Array) -> Point:
        rows, held = self._folds.rows, self._folds.held
        held_out = logits[self._owners, held]
        return Point(penalty, descent, held_out, float(np.sum(log_loss(rows.y[held], held_out) @ rows.w[held])))
