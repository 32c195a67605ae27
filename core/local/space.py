"""Where `auto` searches: over log(bandwidth / the feature's scale), which is the same in any units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import quoted
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Score, Scorer
from kernelwright.core.report import Notice
from kernelwright.core.selection.grids import at_bound
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import descend


@dataclass(frozen=True)
class Space:
    """The bandwidths to search, given a smoothing in which NaN marks them."""

    rows: Rows
    pattern: Smoothing

    @cached_property
    def free(self) -> Index:
        """A constant feature's bandwidth changes nothing, so it is not searched."""
        return np.flatnonzero(np.isnan(self.pattern.bandwidth) & (self.rows.high > self.rows.low))

    @cached_property
    def scales(self) -> Array:
        return self.rows.scales / np.where(self.rows.levels, 1, KERNELS[self.pattern.kernel].deviation)

    @cached_property
    def bounds(self) -> Array:
        """From where each row sees only its nearest neighbours to where it sees all rows alike."""
        bounds = np.empty((2, len(self.free)))
        for position, feature in enumerate(self.free):
            if self.rows.levels[feature]:
                bounds[:, position] = 0.15, 30.0
                continue
            column, scale = self.rows.x[:, feature], self.rows.scales[feature]
            ordered = column if self.rows.x.shape[1] == 1 else np.sort(column)
            gaps = np.diff(ordered)
            gaps = gaps[gaps > 1e-12 * scale] / scale
            gap = np.sort(gaps[:: len(gaps) // 1000 + 1])
            span = (ordered[-1] - ordered[0]) / scale
            bounds[:, position] = min(gap[len(gap) // 2] / 5, 0.2), min(10 * span, 1e4)
        return np.log(bounds)

    def at(self, point: Array | float) -> Smoothing:
        bandwidth = np.where(np.isnan(self.pattern.bandwidth), self.scales, self.pattern.bandwidth)
        bandwidth[self.free] *= np.exp(point)
        return replace(self.pattern, bandwidth=bandwidth.clip(1e-100, 1e100))

    def edges(self, bandwidth: Array, features: list[str]) -> list[Notice]:
        ends = np.exp(self.bounds) * self.scales[self.free]
        names = ["bandwidth"] if len(features) == 1 else [f"bandwidth of {quoted(name)}" for name in features]
        return [
            notice
            for feature, low, high in zip(self.free, *ends, strict=True)
            for notice in at_bound(names[feature], bandwidth[feature], low, high)
        ]


@dataclass(frozen=True, eq=False)
class Found:
    best: Score
    candidates: Candidates
    binned: bool = False


class Trials:
    """Scores points of a space, and remembers them. A point beyond the bounds is moved onto them."""

    def __init__(self, space: Space, scorer: Scorer) -> None:
        self.space, self.scorer = space, scorer
        self._scores: dict[tuple[float, ...], Score] = {}
        self._passes, self._first = np.zeros(2), 0.0

    @property
    def seconds(self) -> float:
        """The planned cost of what has been scored so far."""
        return float(self._passes @ [self.scorer.seconds(self.space.at(0.0), gradient) for gradient in (False, True)])

    def errors(self, points: Array) -> list[float]:
        keys = list(map(tuple, points.reshape(len(points), -1).clip(*self.space.bounds).tolist()))
        new = [key for key in dict.fromkeys(keys) if key not in self._scores]
        self._scores.update(zip(new, self.scorer.score_all([self.space.at(np.array(key)) for key in new]), strict=True))
        self._passes[0] += len(new)
        return [self._scores[key].error for key in keys]

    def descend(self, start: Array, passes: int, tolerance: float) -> None:
        descend(self._objective, start, *self.space.bounds, passes=passes, tolerance=tolerance)

    def _objective(self, point: Array) -> tuple[float, Array]:
        """log(error / the first error), so that tolerances are shares of the error in any units."""
        score = self._scores.get(key := tuple(point.tolist()))
        if score is None or score.gradient is None:
            score = self._scores[key] = self.scorer.score(self.space.at(point), gradient=True)
            self._passes[1] += 1
        if score.gradient is None or not 0 < score.error < np.inf:
            return 1e3 if score.error else -1e3, np.zeros(len(point))
        self._first = self._first or score.error
        value = np.log(score.error / self._first)
        return float(value), score.gradient[self.space.free] / score.error

    @property
    def best(self) -> Array:
        return np.array(min(self._scores, key=lambda key: (self._scores[key].error, -sum(key))))

    @property
    def lowest(self) -> float:
        return min(score.error for score in self._scores.values())

    def found(self) -> Found:
        """The widest come first, so that they win ties."""
        scores = [self._scores[key] for key in sorted(self._scores, key=sum, reverse=True)]
        return Found(min(scores, key=lambda score: score.error), Candidates.join([s.candidate for s in scores]))
