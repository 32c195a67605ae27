"""For more rows than one exact fit can take: a fit on a few centres, and exact fits of its residuals on small leaves.

The time is linear in the rows. Leaves overlap and are blended, so the curve and its slopes are continuous.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.inference.pairs import norms, priors
from kernelwright.core.kernels import Sum
from kernelwright.core.kernels.base import differences
from kernelwright.core.linalg.partition import Partition, partition
from kernelwright.core.linalg.tiles import kernel_matrix, kernel_sums, runs
from kernelwright.core.ridge.curve import RidgeCurve
from kernelwright.core.ridge.planner import dense_cost
from kernelwright.core.runtime import spread, threaded
from kernelwright.core.stored import stored
from kernelwright.core.terms.exact import ExactFit

LEAF_ROWS = 500
"""The most that a leaf owns. It is fitted on as many neighbours again."""


@stored("leaves")
@dataclass(frozen=True)
class LeafCurve(Predictor):
    coarse: RidgeCurve
    kernel: Sum
    ridge: float
    scale: float
    """Turns the kernel into the target's units."""
    rows: Rows
    """With the coarse fit's residuals for a target."""
    tree: Partition
    members: NDArray[np.int32]
    """Shape (leaves, rows of a leaf)."""
    coefficients: Array
    intercepts: Array

    @cached_property
    def _points(self) -> Array:
        return self.kernel.points(self.rows.x)

    def _by_leaf(self, x: Array) -> list[tuple[int, Index, Array]]:
        owners, leaves, weights = self.tree.blend(_embedding(self.kernel, x))
        order = np.argsort(leaves, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1)
        return [(int(leaves[part[0]]), owners[part], weights[part]) for part in parts]

    def _fine(self, x: Array) -> Array:
        points, tasks, sums = self.kernel.points(x), self._by_leaf(x), np.zeros(len(x))

        def work(task: tuple[int, Index, Array]) -> Array:
            leaf, queries, weights = task
            values = kernel_sums(
                self.kernel, points[queries], self._points[self.members[leaf]], self.coefficients[leaf]
            )
            return np.asarray(weights * (values + self.intercepts[leaf]))

        for (_, queries, _), values in zip(
            tasks, threaded(work, tasks) if len(x) > 8 else map(work, tasks), strict=True
        ):
            sums[queries] += values
        return sums

    def predict(self, x: Array) -> Array:
        return self.coarse.predict(x) + self._fine(x)

    def slopes(self, x: Array) -> Array:
        first = self.kernel.terms[0]
        columns, bandwidths = self.kernel.columns[0][first.numeric], first.bandwidth[first.numeric]
        return self.coarse.slopes(x) + differences(
            self._fine, x, columns, np.minimum(bandwidths, self.rows.scales[columns])
        )

    def seconds(self, rows: int) -> float:
        return self.coarse.seconds(rows) + 3 * rows * len(self.members[0]) * self.kernel.pair_seconds

    def spread_seconds(self) -> float:
        return self.coarse.spread_seconds() + len(self.members) * dense_cost(self.kernel, self.members.shape[1]).seconds

    def spreader(self, weighs_precision: bool) -> Spreader:
        """A leaf is factorised anew for each request: keeping them all would take many times the model's memory."""
        coarse = self.coarse.spreader(weighs_precision)

        def variances(x: Array, leaf: int, paired: bool) -> Array:
            rows, points = self.rows.take(self.members[leaf].astype(np.intp)), self.kernel.points(x)
            fit, left = (
                ExactFit(rows, self.kernel, self.ridge, refined=False),
                priors(self.kernel, points, paired).copy(),
            )
            for run in runs(len(x), 1_000):
                across = kernel_matrix(self.kernel, points[run], self._points[self.members[leaf]]) * np.sqrt(rows.w)
                left[..., run] -= norms(fit.precision.whitened(across / fit.unit), paired) * fit.unit
            return self.scale * np.maximum(left, 0)

        def at(x: Array, paired: bool = False) -> Spread:
            tasks, (_, error, df, _) = self._by_leaf((x[::2] + x[1::2]) / 2 if paired else x), coarse(x, paired)
            if paired:  # Both rows take the leaves of the point between them.
                tasks = [
                    (leaf, np.arange(len(x)).reshape(-1, 2)[at].ravel(), weights.repeat(2))
                    for leaf, at, weights in tasks
                ]
            for (_, queries, weights), values in zip(
                tasks, threaded(lambda task: variances(x[task[1]], task[0], paired), tasks), strict=True
            ):
                error[..., queries] += weights * values
            return Spread(self.predict(x), error, df)

        return at


def _embedding(kernel: Sum, x: Array) -> Array:
    return kernel.terms[0].embedding(x[:, kernel.columns[0]])


def leaves_of(rows: Rows, kernel: Sum, overlap: float) -> tuple[Partition, list[Index]]:
    return partition(_embedding(kernel, rows.x), LEAF_ROWS, overlap)


def _fitted_leaves(
    shared: tuple[Rows, Sum, float], members: list[Index]
) -> list[tuple[Array, float, Array, float, float]]:
    rows, kernel, ridge = shared
    fits = (ExactFit(rows.take(own), kernel, ridge, refined=False) for own in members)
    return [(fit.coefficients, fit.intercept, fit.leave_one_out, fit.scale, fit.df) for fit in fits]


def fit_leaves(coarse: RidgeCurve, rows: Rows, kernel: Sum, ridge: float) -> tuple[LeafCurve, Array, float]:
    """`rows` hold the coarse fit's residuals. Also gives their held-out predictions, and the degrees of freedom."""
    tree, members = leaves_of(rows, kernel, overlap=1.0)
    size = min(map(len, members))
    members = [own[:size] for own in members]
    seconds = 2 * len(members) * dense_cost(kernel, size).seconds
    parts = spread(_fitted_leaves, (rows, kernel, ridge), [members[run] for run in runs(len(members), 2)], seconds)
    coefficients, intercepts, held_out, scales, dfs = map(
        np.array, zip(*(fit for part in parts for fit in part), strict=True)
    )
    curve = LeafCurve(
        coarse, kernel, ridge, float(scales.mean()), rows, tree, np.array(members, np.int32), coefficients, intercepts
    )
    # A leaf lists its own rows first, so the earliest place at which a row is listed is in its own leaf.
    predicted = np.empty(len(rows))
    for place in reversed(range(size)):
        predicted[curve.members[:, place]] = held_out[:, place]
    return curve, predicted, float(dfs.mean()) * len(rows) / size
