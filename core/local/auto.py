"""The search for `auto` bandwidths, over log(bandwidth / the feature's scale), which is the same in any units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.errors import quoted
from kernelwright.core.grids import at_bound
from kernelwright.core.local.binned import Bins, noise_floor
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Score, Scorer, anchored, arranged, settings_of
from kernelwright.core.report import Notice
from kernelwright.core.rows import Rows
from kernelwright.core.runtime import stage
from kernelwright.core.scores import Candidates
from kernelwright.core.search import descend, scan

_ROUGH_ROWS = 1_000
_ROUGH_PASSES = 150
_REFINING_PASSES = 12
_SCAN_PASSES = 35
_BINNED_SITES = {True: 1_000, False: 20_000}
"""From this many distinct values, a line is searched in bins: for the Gaussian, and for the rest, whose errors are jagged."""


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

    @property
    def passes(self) -> float:
        """About how many plain evaluations on all the rows the search comes to."""
        if len(self.free) < 2:
            return _SCAN_PASSES if len(self.free) else 1
        return _REFINING_PASSES * (1.5 if self.pattern.degree == 0 and self.pattern.kernel == "gaussian" else 3)


@dataclass(frozen=True, eq=False)
class Found:
    best: Score
    candidates: Candidates
    binned: bool = False


class Trials:
    """Scores points of a space, and remembers them."""

    def __init__(self, space: Space, scorer: Scorer) -> None:
        self.space, self.scorer = space, scorer
        self.scores: dict[tuple[float, ...], Score] = {}

    def errors(self, points: Array) -> list[float]:
        new = [point for point in map(tuple, points.reshape(len(points), -1).tolist()) if point not in self.scores]
        self.scores.update(zip(new, self.scorer.score_all([self.space.at(np.array(p)) for p in new]), strict=True))
        return [self.scores[point].error for point in map(tuple, points.reshape(len(points), -1).tolist())]

    def objective(self, point: Array) -> tuple[float, Array]:
        score = self.scores[tuple(point.tolist())] = self.scorer.score(self.space.at(point), gradient=True)
        if not 0 < score.error < np.inf:
            return 1e3 if score.error else -1e3, np.zeros(len(point))
        return float(np.log(score.error)), score.gradient[self.space.free] / score.error

    def descend(self, start: Array, passes: int, tolerance: float) -> tuple[float, Array]:
        low, high = self.space.bounds
        return descend(self.objective, start.clip(low, high), low, high, passes=passes, tolerance=tolerance)

    @property
    def best(self) -> Array:
        return np.array(min(self.scores, key=lambda point: (self.scores[point].error, -sum(point))))

    def found(self) -> Found:
        """The widest come first, so that they win ties."""
        scores = [self.scores[point] for point in sorted(self.scores, key=sum, reverse=True)]
        return Found(min(scores, key=lambda score: score.error), Candidates.join([s.candidate for s in scores]))


def search(space: Space, scorer: Scorer, seconds: float) -> Found:
    """`seconds` is for the rough search in several features. The scorer is already sized for the rest."""
    if len(space.free) > 1:
        return _in_several(space, scorer, seconds)
    if not len(space.free):
        score = scorer.score(space.at(0.0))
        return Found(score, score.candidate)
    smooth, sites = space.pattern.kernel == "gaussian", scorer.repeats[0].sites
    if sites.on_line and scorer.folds.scheme == "loo" and scorer.folds.single and len(sites) >= _BINNED_SITES[smooth]:
        with stage(0, 0.2):
            if found := _in_bins(space, scorer):
                return found
    trials, (low, high) = Trials(space, scorer), space.bounds[:, 0]
    jagged = not smooth and len(sites) < _BINNED_SITES[smooth]
    with stage(0.2, 1):
        scan(trials.errors, low, high, spacing=max(0.15 if jagged else 0.5, (high - low) / 100), tolerance=1e-3)
    return trials.found()


def _in_bins(space: Space, scorer: Scorer) -> Found | None:
    """Search in ever finer bins. Accept their answer only if no finer detail is left and the exact error confirms it."""
    sites, (low, high) = scorer.repeats[0].sites, space.bounds[:, 0]
    floor, count = noise_floor(sites), int(np.clip(2 ** int(np.log2(len(sites) / 3)), 512, 4096))
    while count <= min(4 * len(sites), 2**18):
        bins, errors = Bins(sites, count), {}

        def errors_at(points: Array, bins: Bins = bins, errors: dict[float, float] = errors) -> list[float]:
            found = bins.errors(space.pattern.kernel, space.pattern.degree, np.exp(points) * space.scales[0]).tolist()
            errors.update(zip(points.tolist(), found, strict=True))
            return list(found)

        count, finest = 8 * count, np.log(1.5 * bins.width / space.rows.scales[0])
        if finest > high - 3:
            continue
        best = scan(errors_at, max(finest, low), high, spacing=0.45, tolerance=0.02)
        if best < finest + 0.6 or not errors[best] <= floor * (1.01 + 3 / np.sqrt(len(sites))):
            continue
        score = scorer.score(space.at(best))
        if abs(score.error - errors[best]) <= 0.005 * score.error or not scorer.whole:
            points = sorted(errors, reverse=True)
            rough = np.array([errors[point] for point in points])
            settings = [settings_of(space.at(point)) for point in points]
            listed = Candidates(
                settings, rough, rough, np.empty((len(rough), 0)), rough[:, None], np.zeros(len(rough), dtype=np.intp)
            )
            return Found(score, anchored(listed, score.candidate), binned=True)
    return None


def _in_several(space: Space, scorer: Scorer, seconds: float) -> Found:
    trials, rows = Trials(space, scorer), len(scorer.folds.rows)
    whole = Scorer(scorer.folds).seconds(space.at(0.0)) * space.passes / _REFINING_PASSES * _ROUGH_PASSES
    most = int(np.clip(rows * np.sqrt(seconds / whole), 150, _ROUGH_ROWS))
    if rows <= 1.3 * most:
        _explore(trials)
        return trials.found()
    rough = Trials(space, Scorer(arranged(scorer.folds.thinned(most), space.scales)))
    with stage(0, 0.2):
        _explore(rough)
    # More rows want narrower windows, as n^(−1/(4 + features)), in the features that matter.
    start, wide = rough.best, np.minimum(space.bounds[1], 1.5)
    start = np.where(start < wide, start - np.log(rows / most) / (4 + (start < wide).sum()), wide)
    with stage(0.2, 1):
        _settle(trials, start, _REFINING_PASSES)
    return trials.found()


def _explore(trials: Trials) -> None:
    """Descend from the best common bandwidth; then from wherever one feature's jump to another scale looks promising."""
    low, high = trials.space.bounds
    common = np.log(0.1 * len(low) ** 0.7) + np.array([-1.5, -0.5, 0.5, 1.5])
    with stage(0, 0.1):
        trials.errors(common[:, None].clip(low, high))
    with stage(0.1, 1):
        _settle(trials, trials.best, 40)


def _settle(trials: Trials, start: Array, passes: int) -> None:
    trials.descend(start, passes, 1e-5)
