"""A model that never falls, or never rises, along some features: the isotonic regression of a fitted one.

With the other features held, the fit is evaluated on a lattice, made monotone along each axis in turn, and
interpolated. Isotonic regression preserves order, so a later axis never undoes an earlier one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.features import find_name
from kernelwright.core.data.rows import SCALE_ROWS, Rows, sample
from kernelwright.core.errors import InputError, quoted
from kernelwright.core.estimator import Outcome, Predictor, Spread, Spreader, Task
from kernelwright.core.families import Gaussian, Multinomial
from kernelwright.core.inference.pairs import squares
from kernelwright.core.kernels.base import differences
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import checkpoint
from kernelwright.core.spec import Directions
from kernelwright.core.stored import stored

_KNOTS = {1: 25, 2: 12, 3: 7, 4: 5}
"""For each axis, by their number. Every prediction evaluates the fit at all their combinations."""
_LONE_KNOTS = {1: 513, 2: 65, 3: 17, 4: 9}
"""The same where the model has no other feature, so that one lattice serves all predictions."""
_BEYOND = np.array([0.1, 0.4, 1.0])
"""Knots outside the training range, in spans. Past the last the model is level."""
_LATTICE_POINTS = 2**16
"""Evaluated at once."""
_CHECK_SECONDS, _FEWEST_CHECKED = 5.0, 500
"""Where it would take longer, the constraint's effect on the held-out error is measured on a sample of the rows."""


@stored("monotone_axis")
@dataclass(frozen=True)
class Axis:
    column: int
    increasing: bool
    knots: Array
    masses: Array
    """The share of the rows nearest to each knot."""
    scores: Array
    """The knots, in standard deviations of the feature given the others."""
    expected: Array
    """The coefficients, and then the intercept, of that feature's regression on the others, on the same scale."""

    @staticmethod
    def of(every: Rows, column: int, increasing: bool, count: int, others: list[int]) -> "Axis":
        """The knots are even in a blend of the feature and its rank. The rows' own values come first."""
        rows = every.take(sample(len(every), SCALE_ROWS))
        x, values = rows.x[:, column], np.unique(np.append(rows.x[:, column], [every.low[column], every.high[column]]))
        span, beyond = float(np.ptp(values)) or 1.0, _BEYOND[: max(count // 8, int(len(values) == 1))]
        places = 0.75 * np.linspace(0, 1, len(values)) + 0.25 * (values - values[0]) / span
        if len(values) > count:
            inside = values[np.interp(np.linspace(0, 1, count), places, range(len(values))).round().astype(np.intp)]
        else:
            inside = np.append(values, np.interp(np.linspace(0, 1, count - len(values) + 2), places, values))
        knots = np.unique(np.concatenate([values[0] - span * beyond, inside, values[-1] + span * beyond]))
        masses = np.bincount(((knots[1:] + knots[:-1]) / 2).searchsorted(x), rows.w, len(knots)) / rows.w.sum()
        centres, ranks = rows.x[:, others].mean(axis=0), np.interp(x, values, places)
        design = (rows.x[:, others] - centres) / rows.scales[others]
        slopes = np.linalg.solve(design.T @ design + np.eye(len(others)), design.T @ ranks)
        deviation, expected = float(np.std(ranks - design @ slopes)) + 1 / count, np.zeros(len(rows.levels) + 1)
        expected[others] = slopes / rows.scales[others]
        expected[-1] = ranks.mean() - expected[others] @ centres
        scores = np.interp(knots, values, places) / deviation
        return Axis(column, increasing, knots, masses + 1e-6, scores, expected / deviation)

    def weights(self, x: Array) -> Array:
        """For each row and knot. A fit says little where the other features leave no rows, and must yield there."""
        centres = (x @ self.expected[:-1] + self.expected[-1]).clip(self.scores[0], self.scores[-1])
        return np.asarray(self.masses * (1 + (self.scores - centres[:, None]) ** 2 / 8) ** -4)

    def pooled(self, x: Array, table: Array, axis: int) -> Array:
        """The table, monotone along this axis. Its first runs over the rows."""
        lines, weights = np.moveaxis(table, axis, -1).copy(), self.weights(x)
        steps = np.diff(lines)
        for line in zip(*np.nonzero((steps < 0 if self.increasing else steps > 0).any(axis=-1)), strict=True):
            lines[line] = isotonic_regression(lines[line], weights=weights[line[0]], increasing=self.increasing).x
        return np.moveaxis(lines, -1, axis)


@stored("monotone")
@dataclass(frozen=True)
class Monotone(Predictor):
    inner: Predictor
    axes: tuple[Axis, ...]
    scales: Array
    mean: float
    """Stands in along a line on which the fit has no answer."""

    @property
    def no_answer(self) -> str:  # type: ignore[override]
        return self.inner.no_answer

    @cached_property
    def _columns(self) -> list[int]:
        return [axis.column for axis in self.axes]

    @cached_property
    def _lattice(self) -> Array:
        return np.stack(np.meshgrid(*(axis.knots for axis in self.axes), indexing="ij"), axis=-1)

    @cached_property
    def _size(self) -> int:
        return self._lattice[..., 0].size

    @cached_property
    def _lone_table(self) -> Array | None:
        origin = np.zeros((1, len(self.scales)))
        return self._pooled(origin, self._values(origin)) if len(self.axes) == len(self.scales) else None

    def _points(self, x: Array) -> Array:
        points = x.repeat(self._size, axis=0)
        points[:, self._columns] = np.tile(self._lattice.reshape(self._size, -1), (len(x), 1))
        return points

    def _values(self, x: Array) -> Array:
        checkpoint()
        lines, knots = self.inner.predict(self._points(x)).reshape(-1, len(self.axes[-1].knots)), self.axes[-1].knots
        for line in np.flatnonzero(~np.isfinite(lines).all(axis=1)):
            known = np.isfinite(lines[line])
            lines[line] = np.interp(knots, knots[known], lines[line, known]) if known.any() else self.mean
        return lines.reshape(len(x), *self._lattice.shape[:-1])

    def _pooled(self, x: Array, table: Array) -> Array:
        for position, axis in enumerate(self.axes, 1):
            table = axis.pooled(x, table, position)
        return table

    def _interpolated(self, x: Array, table: Array, owners: Index) -> Array:
        for axis in self.axes:
            values = x[:, axis.column].clip(axis.knots[0], axis.knots[-1])
            lower = (axis.knots.searchsorted(values) - 1).clip(min=0)
            shares = ((values - axis.knots[lower]) / np.diff(axis.knots)[lower]).reshape(-1, *[1] * (table.ndim - 2))
            table = table[owners, lower] + shares * (table[owners, lower + 1] - table[owners, lower])
            owners = np.arange(len(x))
        return table

    def _runs(self, x: Array) -> list[Array]:
        return [x[run] for run in runs(len(x), max(_LATTICE_POINTS // self._size, 1))]

    def _predicted(self, x: Array) -> Array:
        """Rows that differ only in the monotone features share a lattice."""
        held = x.copy()
        held[:, self._columns] = 0
        held, owners = np.unique(held, axis=0, return_inverse=True)
        return self._interpolated(x, self._pooled(held, self._values(held)), owners)

    def predict(self, x: Array) -> Array:
        return np.where(np.isfinite(self.inner.predict(x)), self._projected(x), np.nan)

    def _projected(self, x: Array) -> Array:
        if self._lone_table is not None:
            return self._interpolated(x, self._lone_table, np.zeros(len(x), np.intp))
        return np.concatenate([self._predicted(part) for part in self._runs(x)])

    def _slopes(self, x: Array) -> Array:
        """Central differences, with the lattice moved along the fit's own slopes."""
        table, owners = self._values(x), np.arange(len(x))
        moves = np.nan_to_num(self.inner.slopes(self._points(x))).T.reshape(-1, *table.shape)
        moves[self._columns] = 0

        def moved(step: Array) -> Array:
            return self._interpolated(x + step, self._pooled(x + step, table + np.tensordot(step, moves, 1)), owners)

        return np.array([(moved(step) - moved(-step)) / (2 * step.sum()) for step in np.diag(1e-5 * self.scales)]).T

    def slopes(self, x: Array) -> Array:
        if self._lone_table is not None:
            return differences(self._projected, x, np.arange(len(self.scales)), self.scales)
        return np.concatenate([self._slopes(part) for part in self._runs(x)])

    def seconds(self, rows: int) -> float:
        return self.inner.seconds(rows * (1 if len(self.axes) == len(self.scales) else 1 + self._size))

    def spread_seconds(self) -> float:
        return self.inner.spread_seconds()

    def spreader(self, weighs_precision: bool) -> Spreader:
        """The fit's own error, and how far the constraint and the knots have moved it."""
        inner = self.inner.spreader(weighs_precision)

        def at(x: Array, paired: bool = False) -> Spread:
            spread = inner(x, paired)
            centre, free = (spread.family.link(each.predict(x)).clip(-1e150, 1e150) for each in (self, self.inner))
            return spread._replace(centre=centre, error=spread.error + squares(centre - free, paired))

        return at


def monotone_columns(task: Task, directions: Directions) -> dict[int, bool]:
    """Whether each is increasing."""
    names = dict.fromkeys(task.features, ())
    columns = {
        task.features.index(find_name(names, name, "monotone")): direction == "increasing"
        for name, direction in directions.items()
    }
    for column in (column for column in columns if task.rows.levels[column]):
        raise InputError(f"monotone: {quoted(task.features[column])} holds labels, which have no order.")
    if isinstance(task.family, Multinomial):
        raise InputError("monotone is for a target of numbers or of two classes.")
    return dict(sorted(columns.items()))


def constrained(task: Task, outcome: Outcome, directions: Directions) -> Outcome:
    """Each held-out prediction moves as far as the constraint moves the fit at its row."""
    columns, rows = monotone_columns(task, directions), task.rows
    count = (_LONE_KNOTS if len(columns) == len(rows.levels) else _KNOTS)[len(columns)]
    others = [at for at, levels in enumerate(rows.levels) if levels <= 2 and at not in columns]
    axes = tuple(Axis.of(rows, column, rising, count, others) for column, rising in columns.items())
    predictor, candidates = Monotone(outcome.predictor, axes, rows.scales, task.rows.mean), outcome.candidates
    if candidates and candidates.held_out is not None and outcome.folds and task.folds:
        scored = np.flatnonzero(np.isfinite(candidates.held_out).any(axis=0))
        some = scored[sample(len(scored), max(int(_CHECK_SECONDS / predictor.seconds(1)), _FEWEST_CHECKED))]
        x, held_out = task.folds.rows.x[outcome.folds.positions(some)], np.full_like(candidates.held_out, np.nan)
        moves = np.nan_to_num(predictor.predict(x) - outcome.predictor.predict(x))
        moved = candidates.held_out[:, some] + moves
        held_out[:, some] = moved.clip(*task.support) if task.family != Gaussian() else moved
        candidates = replace(candidates, held_out=held_out)
    return replace(
        outcome,
        predictor=predictor,
        settings=replace(outcome.settings, monotone=directions),
        candidates=candidates,
    )
