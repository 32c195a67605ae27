"""Held-out logits along a path of penalties or steps, for all folds at once."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.logistic.descent import Descender, largest_step
from kernelwright.core.logistic.newton import Logistic, log_loss
from kernelwright.core.report import Steps
from kernelwright.core.ridge.descent import require_stable, step_counts
from kernelwright.core.ridge.settings import penalties, ridge_scale
from kernelwright.core.runtime import stage, step
from kernelwright.core.selection.folds import Folds
from kernelwright.core.spec import Descent, KernelLogistic

AUTO_RIDGES = 15
AUTO_DESCENT_RIDGES = 3
AUTO_STEPS = 2_200
_RIDGE_RATIO = 4.0
_PAST_THE_BEST = 1.03
"""An `auto` path ends once its error is this far above its lowest: beyond lie the slowest fits, and no better ones."""
_GRID_TOLERANCE, _AUTO_TOLERANCE = 1e-6, 1e-4
"""On a held-out logit."""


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


def tests_both_classes(folds: Folds) -> bool:
    """Whether each class has a held-out row whose training rows have both. If not, the held-out loss is one-sided."""
    y, held = folds.rows.y, folds.held
    mixed = (folds.train_totals(y) > 0) & (folds.train_totals(1 - y) > 0)
    tested = np.take_along_axis(mixed, folds.labels[:, held], axis=1).any(axis=0)
    return len(np.unique(y[held][tested])) == 2


def _is_past_the_best(points: list[Point], latest: int) -> bool:
    errors = [point.error for point in points]
    return min(errors[-latest:]) > _PAST_THE_BEST * min(errors)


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
            return self._descents(descent, given or path[:: AUTO_RIDGES // AUTO_DESCENT_RIDGES])
        solver, points = Logistic(self._features, self._folds.rows.y, self._weights, self._spec.intercept), []
        for index, penalty in enumerate(path):
            with step(index, len(path)):
                points.append(self._solved(solver, penalty))
            if not given and _is_past_the_best(points, 1):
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
        if not tests_both_classes(self._folds):
            return [float(max(top, squares / 4 / self._scales.mean()))]
        return [float(top * _RIDGE_RATIO**-index) for index in range(AUTO_RIDGES)]

    def _solved(self, solver: Logistic, penalty: float) -> Point:
        solver.solve(penalty * self._scales, _GRID_TOLERANCE if penalties(self._spec) else _AUTO_TOLERANCE)
        return self._point(penalty, None, solver.logits)

    def _descents(self, descent: Descent, path: list[float]) -> list[Point]:
        """Every penalty's folds advance together."""
        rows, counts = self._folds.rows, descent_steps(descent)
        scale = ridge_scale(self._spec, len(rows) * rows.copies)
        sizes = [stable_step(descent, self._features, rows.w, penalty * scale) for penalty in path]
        weights, ridges = np.tile(self._weights, (len(path), 1)), np.outer(path, self._scales).ravel()
        descender = Descender(self._features, rows.y, weights, self._spec.intercept, ridges)
        points: list[Point] = []
        for count in counts:
            with stage(descender.steps / counts[-1], count / counts[-1]):
                descender.advance(count, np.repeat(sizes, len(self._weights)))
            runs = (Steps(count, size) for size in sizes)
            points += map(self._point, path, runs, np.split(descender.logits, len(path)))
            if descent.steps == "auto" and _is_past_the_best(points, len(path)):
                break
        return points

    def _point(self, penalty: float, descent: Steps | None, logits: Array) -> Point:
        rows, held = self._folds.rows, self._folds.held
        held_out = logits[self._owners, held]
        return Point(penalty, descent, held_out, float(np.sum(log_loss(rows.y[held], held_out) @ rows.w[held])))
