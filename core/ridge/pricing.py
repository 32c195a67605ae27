"""The cheapest way to cross-validate one kernel and bandwidth, given its numerical rank, and what that costs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.linalg.cholesky import ROUNDING, greedy_cholesky, pivoted_cholesky
from kernelwright.core.linalg.tiles import kernel_matrix
from kernelwright.core.ridge.descent import step_counts
from kernelwright.core.ridge.expansion import pair_seconds
from kernelwright.core.ridge.planner import FLOP_SECONDS, Cost, eigh_cost, factor_cost, largest
from kernelwright.core.ridge.refits import BATCH_VALUES
from kernelwright.core.ridge.settings import penalties
from kernelwright.core.ridge.space import Space
from kernelwright.core.runtime import current
from kernelwright.core.selection.folds import Folds
from kernelwright.core.spec import KernelRidge

AUTO_DECADES = np.arange(1, -11.1, -0.5)
"""The ridges that `auto` tries, as powers of ten times the trace of K: from a flat curve to the edge of rounding."""
DESCENT_DECADES = np.array([-2.0, -3.0, -4.0, -8.0])
"""Fewer will do where stopping early regularises too."""
_PROBES = 160, 640
_ONE_STEP_ROWS = 192
_ROUGH_ROWS = 1_000
"""On fewer rows, a kernel with a kink seldom has a low rank in several features."""
_VALUE_SECONDS = 1.5e-8
"""To score one held-out prediction."""
_NEARLY_COMPLETE = 1e-6
_NO_RIDGE = 1e-14
"""For each row. A lower ridge needs eigenvalues, to drop the ones that are lost in rounding."""
_IMPOSSIBLE = Cost(np.inf, np.inf)


@dataclass(frozen=True)
class Path:
    """What is scored for each kernel and bandwidth."""

    spec: KernelRidge
    penalties: list[float] | None
    """None for `auto`."""
    steps: list[int]
    """Of a descent; otherwise none."""
    most: int
    """The highest rank."""

    @staticmethod
    def of(spec: KernelRidge, most: int) -> "Path":
        return Path(spec, penalties(spec), step_counts(spec.descent) if spec.descent else [], most)

    @property
    def decades(self) -> Array:
        return DESCENT_DECADES if self.steps else AUTO_DECADES

    @property
    def ridges(self) -> int:
        return len(self.penalties or self.decades)


@dataclass(frozen=True)
class Work:
    """A path, on the folds thinned to `size` rows. Each way is by the features L or by K, with a shortcut or refits."""

    path: Path
    folds: Folds
    size: int

    def cost(self, space: Space, rank: int) -> Cost:
        return min(self.by_features(space, rank), self.by_kernel(space), key=lambda cost: cost.seconds)

    def by_features(self, space: Space, rank: int) -> Cost:
        method = self._feature_shortcut(rank) if self.prefers_shortcut(rank) else self._feature_refits(rank)
        return factor_cost(space, self.size, rank) + method

    def by_kernel(self, space: Space) -> Cost:
        if self.path.steps or self.path.most < self.size:
            return _IMPOSSIBLE
        method = self._kernel_shortcut if self.prefers_shortcut(None) else self._kernel_refits
        return method + Cost(self.size**2 * pair_seconds(space), 0)

    def prefers_shortcut(self, rank: int | None) -> bool:
        """By features of this rank, or by K."""
        if self.path.steps or self.folds.ordered:
            return False
        if rank is None:
            return self._kernel_shortcut.seconds < self._kernel_refits.seconds
        return self.folds.single or self._feature_shortcut(rank).seconds < self._feature_refits(rank).seconds

    @property
    def one_ridge(self) -> bool:
        """Whether every fold has the same single ridge, so that Cholesky will do for the shortcut."""
        return self.path.ridges == 1 and (self.folds.single or self.path.spec.ridge_per_row is None)

    @cached_property
    def _kernel_shortcut(self) -> Cost:
        inverted = Cost(self.size**3 * FLOP_SECONDS * 0.8, 16.0 * self.size**2)
        return (inverted if self.one_ridge and self._penalised else eigh_cost(self.size)) + self._blocks(self.size)

    @cached_property
    def _kernel_refits(self) -> Cost:
        if not self._penalised:
            return _IMPOSSIBLE
        count = min(self.folds.count, self.size)
        cubes = count / 4 if self.folds.ordered else count * (1 - 1 / count) ** 3
        seconds = cubes * self.size**2 * (3 * self.size * FLOP_SECONDS + 3e-8) + count * (self.path.ridges + 10) * 2e-5
        return Cost(self.folds.repeats * seconds, 16.0 * self.size**2)

    @property
    def _penalised(self) -> bool:
        return min(self.path.penalties or [1]) > _NO_RIDGE * self.size

    def _feature_shortcut(self, rank: int) -> Cost:
        return eigh_cost(rank) + self._blocks(rank) + Cost(2 * self.size * rank**2 * FLOP_SECONDS, 0)

    def _blocks(self, rank: int) -> Cost:
        fold = self.size / min(self.folds.count, self.size)
        each = (fold + 3) * rank * FLOP_SECONDS + _VALUE_SECONDS
        if fold > 1:
            each += rank * 1e-9 + fold * (fold * FLOP_SECONDS + 2e-8) + 3e-5 / self.size
        return Cost(self.folds.repeats * self.size * self.path.ridges * each, 48.0 * fold * (fold + rank))

    def _feature_refits(self, rank: int) -> Cost:
        path, held = self.path, self.folds.repeats * self.size
        problems, candidates = (
            min(self.folds.count, self.size) * self.folds.repeats,
            path.ridges * (len(path.steps) or 1),
        )
        each = 1 + path.ridges * path.spec.intercept * 1.5 if path.steps else 1
        seconds = held * rank * (rank * FLOP_SECONDS + 1e-8)
        seconds += candidates * held * (2 * rank * FLOP_SECONDS + _VALUE_SECONDS)
        seconds += candidates * problems * rank * (2 * rank * FLOP_SECONDS + 5e-8 * bool(path.steps))
        return eigh_cost(rank, problems * each) + Cost(seconds, 64.0 * min(problems * rank**2, BATCH_VALUES))


def features_for(work: Work, space: Space, points: Array, ridge: float) -> Array | None:
    """L, with K = LLᵀ as nearly as this ridge can tell or the limits allow; None where K itself is the cheaper way.

    An error E in K moves a prediction by about Eα, and α is a weighted residual over the ridge.
    """
    size, kernel, whole = work.size, space.kernel, work.by_kernel(space)
    tolerance = 1e-8 * min(ridge / work.folds.rows.w.max(), 1) / size**0.5 * space.radial
    if size <= _ONE_STEP_ROWS:
        features = pivoted_cholesky(kernel, points, tolerance, work.path.most).features
        return features if work.by_features(space, features.shape[1]).seconds < whole.seconds else None
    limit = current().time_limit / 4
    if not whole.within(limit):
        most = largest(lambda rank: work.by_features(space, rank).within(limit), min(work.path.most, size))
        return pivoted_cholesky(kernel, points, tolerance, max(most, 1)).features
    if space.radial and space.name != "gaussian" and size < _ROUGH_ROWS and len(space.numeric) > 1:
        return None
    worthwhile = largest(lambda rank: work.by_features(space, rank).seconds < whole.seconds, size)
    factor = pivoted_cholesky(kernel, points, tolerance, worthwhile // 4)
    if not factor.complete and (factor.residuals.mean() < _NEARLY_COMPLETE or not space.radial):
        factor = pivoted_cholesky(kernel, points, tolerance, worthwhile)
    return factor.features if factor.complete else None


@dataclass(frozen=True)
class Pricer:
    """Foresees a kernel's rank from a sample of the rows: one that is low stops growing with them."""

    path: Path
    folds: Folds
    _ranks: dict[tuple[object, ...], int] = field(default_factory=dict)

    def __call__(self, space: Space, size: int) -> Cost:
        rank = min(size, self.path.most)
        for probe in _PROBES:
            if size > 3 * probe and (found := self._rank(space, probe)) < 0.7 * probe:
                rank = min(rank, int(found * (1.2 + found / probe)) + 1)
                break
        return Work(self.path, self.folds, size).cost(space, rank)

    def _rank(self, space: Space, probe: int) -> int:
        key = space.name, space.degree, space.bandwidth.tobytes(), probe
        if key not in self._ranks:
            points = space.points(self.folds.rows.x[sample(len(self.folds.rows), probe)])
            matrix = np.nan_to_num(kernel_matrix(space.kernel, points, points))
            scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
            self._ranks[key] = greedy_cholesky(matrix, scales, ROUNDING)[1].shape[1]
        return self._ranks[key]
