"""The cheapest way to cross-validate one kernel and bandwidth, given its numerical rank, and what that costs."""

from dataclasses import dataclass, field

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.folds import Folds
from kernelwright.core.ridge.cholesky import ROUNDING, greedy_cholesky, pivoted_cholesky
from kernelwright.core.ridge.descent import step_counts
from kernelwright.core.ridge.expansion import pair_seconds
from kernelwright.core.ridge.planner import FLOP_SECONDS, Cost, eigh_cost, factor_cost, largest
from kernelwright.core.ridge.refits import BATCH_VALUES
from kernelwright.core.ridge.settings import penalties
from kernelwright.core.ridge.space import Space
from kernelwright.core.rows import sample
from kernelwright.core.runtime import current
from kernelwright.core.spec import KernelRidge
from kernelwright.core.sums.tiles import kernel_matrix

AUTO_DECADES = np.arange(1, -11.1, -0.5)
"""The ridges that `auto` tries, as powers of ten times the trace of K: from a flat curve to the edge of rounding."""
DESCENT_DECADES = np.array([-2.0, -3.0, -4.0, -8.0])
"""Fewer will do where stopping early regularises too."""
_PROBES = 160, 640
_ONE_STEP_ROWS = 192
_VALUE_SECONDS = 1.5e-8
"""To score one held-out prediction."""
_NEARLY_COMPLETE = 1e-6


@dataclass(frozen=True)
class Work:
    """The folds, thinned to `size` rows, with at most `most` centres."""

    spec: KernelRidge
    folds: Folds
    size: int
    most: int

    def cost(self, space: Space, rank: int) -> Cost:
        return min(self.by_features(space, rank), self.by_kernel(space), key=lambda cost: cost.seconds)

    def by_features(self, space: Space, rank: int) -> Cost:
        method = self._shortcut(rank) if self.prefers_shortcut(rank) else self._refits(rank)
        return factor_cost(space, self.size, rank) + method

    def by_kernel(self, space: Space) -> Cost:
        if not self._has_shortcut or self.most < self.size:
            return Cost(np.inf, np.inf)
        return self._shortcut(self.size) + Cost(self.size**2 * pair_seconds(space), 0)

    def prefers_shortcut(self, rank: int) -> bool:
        return self._has_shortcut and (self.folds.single or self._shortcut(rank).seconds < self._refits(rank).seconds)

    @property
    def _has_shortcut(self) -> bool:
        return not self.folds.ordered and not self.spec.descent

    @property
    def _ridges(self) -> int:
        return len(penalties(self.spec) or (DESCENT_DECADES if self.spec.descent else AUTO_DECADES))

    def _shortcut(self, rank: int) -> Cost:
        fold = self.size / min(self.folds.count, self.size)
        each = (fold + 3) * rank * FLOP_SECONDS + (fold > 1) * fold * (fold * FLOP_SECONDS + 2e-8) + _VALUE_SECONDS
        turning = 2 * rank**2 * FLOP_SECONDS * (rank < self.size)
        seconds = self.folds.repeats * (self.size * (self._ridges * each + turning) + (fold > 1) * self._ridges * 3e-5)
        return eigh_cost(rank) + Cost(seconds, 48.0 * fold * (fold + rank))

    def _refits(self, rank: int) -> Cost:
        problems, candidates = min(self.folds.count, self.size) * self.folds.repeats, self._ridges
        each = 1 + self._ridges * self.spec.intercept * 1.5 if self.spec.descent else 1
        candidates *= len(step_counts(self.spec.descent)) if self.spec.descent else 1
        seconds = self.folds.repeats * self.size * (rank**2 * FLOP_SECONDS + rank * 1e-8)
        seconds += candidates * self.folds.repeats * self.size * (2 * rank * FLOP_SECONDS + _VALUE_SECONDS)
        seconds += candidates * problems * rank * (2 * rank * FLOP_SECONDS + 5e-8 * bool(self.spec.descent))
        return eigh_cost(rank, problems * each) + Cost(seconds, 64.0 * min(problems * rank**2, BATCH_VALUES))


def features_for(work: Work, space: Space, points: Array, ridge: float) -> Array | None:
    """L, with K = LLᵀ as nearly as this ridge can tell or the limits allow; None where K itself is the cheaper way.

    An error E in K moves a prediction by about Eα, and α is a weighted residual over the ridge.
    """
    size, kernel, whole = work.size, space.kernel, work.by_kernel(space)
    tolerance = 1e-8 * min(ridge / work.folds.rows.w.max(), 1) / size**0.5 * space.radial
    if size <= _ONE_STEP_ROWS:
        features = pivoted_cholesky(kernel, points, tolerance, work.most).features
        return features if work.by_features(space, features.shape[1]).seconds < whole.seconds else None
    limit = current().time_limit / 4
    if not whole.within(limit):
        most = largest(lambda rank: work.by_features(space, rank).within(limit), min(work.most, size))
        return pivoted_cholesky(kernel, points, tolerance, max(most, 1)).features
    worthwhile = largest(lambda rank: work.by_features(space, rank).seconds < whole.seconds, size)
    factor = pivoted_cholesky(kernel, points, tolerance, worthwhile // 4)
    if not factor.complete and (factor.residuals.mean() < _NEARLY_COMPLETE or not space.radial):
        factor = pivoted_cholesky(kernel, points, tolerance, worthwhile)
    return factor.features if factor.complete else None


@dataclass(frozen=True)
class Pricer:
    """Foresees a kernel's rank from a sample of the rows: one that is low stops growing with them."""

    spec: KernelRidge
    folds: Folds
    most: int
    _ranks: dict[tuple[object, ...], int] = field(default_factory=dict)

    def __call__(self, space: Space, size: int) -> Cost:
        rank = min(size, self.most)
        for probe in _PROBES:
            if size > 3 * probe and (found := self._rank(space, probe)) < 0.7 * probe:
                rank = min(rank, int(found * (1.2 + found / probe)) + 1)
                break
        return Work(self.spec, self.folds, size, self.most).cost(space, rank)

    def _rank(self, space: Space, probe: int) -> int:
        key = space.name, space.degree, space.bandwidth.tobytes(), probe
        if key not in self._ranks:
            points = space.points(self.folds.rows.x[sample(len(self.folds.rows), probe)])
            matrix = np.nan_to_num(kernel_matrix(space.kernel, points, points))
            scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
            self._ranks[key] = greedy_cholesky(matrix, scales, ROUNDING)[1].shape[1]
        return self._ranks[key]
