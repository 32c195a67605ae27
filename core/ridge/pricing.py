"""The cheapest way to cross-validate least squares for one kernel, given its numerical rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.cost import ELEMENTWISE, FLOP, SCORE, Cost, eigh_cost, largest
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import POOL, pivoted_cholesky
from kernelwright.core.ridge.planner import factor_cost
from kernelwright.core.ridge.refits import BATCH_VALUES
from kernelwright.core.ridge.solver import Solver
from kernelwright.core.runtime import current
from kernelwright.core.selection.folds import Folds

_NEARLY_COMPLETE = 1e-6
"""A factor that leaves this share of the trace is worth finishing."""
_NO_RIDGE = 1e-14
"""For each row. A lower ridge needs eigenvalues, to drop the ones that are lost in rounding."""


@dataclass(frozen=True)
class Plan:
    """For the folds thinned to `size` rows. Each way is by the features L or by K, with a shortcut or with refits."""

    solver: Solver
    folds: Folds
    kernel: Kernel
    size: int
    ridges: int
    steps: int
    """The counts of steps of a descent, or 0."""

    def by_features(self, rank: int) -> tuple[str, Cost]:
        ways = {"feature_refits": self._feature_refits(rank)}
        if not self.steps and not self.folds.ordered:
            shortcut = eigh_cost(rank) + self._blocks(rank) + Cost(2 * self.size * rank**2 * FLOP)
            ways["feature_shortcut"] = shortcut
        return self._cheapest(ways, factor_cost(self.kernel, self.size, rank))

    @cached_property
    def by_kernel(self) -> tuple[str, Cost]:
        size, ways = self.size, {"": Cost(np.inf, np.inf)}
        penalised = min(self.solver.penalties or [1]) > _NO_RIDGE * size
        possible = not self.steps and self.solver.most >= size and not (current().method or "").startswith("feature")
        if possible and not self.folds.ordered:
            inverted = Cost(size**3 * FLOP * 0.8, 16.0 * size**2)
            ways["kernel_shortcut"] = (inverted if self.one_ridge and penalised else eigh_cost(size)) + self._blocks(
                size
            )
        if possible and penalised:
            count = min(self.folds.count, size)
            cubes = count / 4 if self.folds.ordered else count * (1 - 1 / count) ** 3
            seconds = cubes * size**2 * (3 * size * FLOP + 30 * ELEMENTWISE) + count * (self.ridges + 10) * 2e-5
            ways["kernel_refits"] = Cost(self.folds.repeats * seconds, 16.0 * size**2)
        return self._cheapest(ways, Cost(size**2 * self.kernel.pair_seconds))

    @property
    def one_ridge(self) -> bool:
        """Whether every fold has the same single ridge, so that Cholesky will do for the shortcut."""
        return self.ridges == 1 and (self.folds.single or self.solver.spec.ridge_per_row is None)

    def features(self, points: Array, ridge: float) -> Array | None:
        """L, with K = LLᵀ as nearly as this ridge can tell or the limits allow; None where K is the cheaper way.

        An error E in K moves a prediction by about Eα, and α is a weighted residual over the ridge.
        """
        size, kernel, (way, whole), limit = self.size, self.kernel, self.by_kernel, current().time_limit / 4
        tolerance = 1e-8 * min(ridge / self.folds.rows.w.max(), 1) / size**0.5 * kernel.normalised
        if way == current().method:
            return None
        if not whole.within(limit):
            most = largest(lambda rank: self.by_features(rank)[1].within(limit), min(self.solver.most, size))
            return pivoted_cholesky(kernel, points, tolerance, max(most, 1)).features
        if size <= POOL:  # One call finds the whole factor.
            features = pivoted_cholesky(kernel, points, tolerance, size).features
            return features if self.by_features(features.shape[1])[1].seconds < whole.seconds else None
        worthwhile = largest(lambda rank: self.by_features(rank)[1].seconds < whole.seconds, size)
        factor = pivoted_cholesky(kernel, points, tolerance, worthwhile // 4)
        if not factor.complete and (factor.residuals.mean() < _NEARLY_COMPLETE or not kernel.normalised):
            factor = pivoted_cholesky(kernel, points, tolerance, worthwhile)
        return factor.features if factor.complete else None

    def _cheapest(self, ways: dict[str, Cost], shared: Cost) -> tuple[str, Cost]:
        way = min(ways, key=lambda name: (name != current().method, ways[name].seconds))
        predictions = 8.0 * self.folds.repeats * self.size * self.ridges * max(self.steps, 1)
        return way, ways[way] + shared + Cost(0, predictions)

    def _blocks(self, rank: int) -> Cost:
        fold = self.size / min(self.folds.count, self.size)
        each = (fold + 3) * rank * FLOP + SCORE
        if fold > 1:
            each += rank * ELEMENTWISE + fold * (fold * FLOP + 20 * ELEMENTWISE) + 3e-5 / self.size
        return Cost(self.folds.repeats * self.size * self.ridges * each, 48.0 * fold * (fold + rank))

    def _feature_refits(self, rank: int) -> Cost:
        held, problems = (self.folds.repeats * count for count in (self.size, min(self.folds.count, self.size)))
        candidates = self.ridges * max(self.steps, 1)
        each = 1 + self.ridges * self.solver.spec.intercept * 1.5 if self.steps else 1
        seconds = held * rank * (rank * FLOP + 10 * ELEMENTWISE) + candidates * held * (2 * rank * FLOP + SCORE)
        seconds += candidates * problems * rank * (2 * rank * FLOP + 50 * ELEMENTWISE * bool(self.steps))
        return eigh_cost(rank, problems * each) + Cost(seconds, 64.0 * min(problems * rank**2, BATCH_VALUES))
