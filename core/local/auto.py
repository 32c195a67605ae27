"""The search for `auto` bandwidths. One is scanned over its whole range, in bins where the rows are many."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.local.binned import Bins, noise_floor
from kernelwright.core.local.several import REFINING_PASSES, search_several
from kernelwright.core.local.space import Found, Space, Trials
from kernelwright.core.local.validation import Scorer, anchored, settings_of
from kernelwright.core.runtime import stage
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import scan

_SCAN_PASSES = 35
_MANY_SITES = 1_000
"""Distinct values from which a line is searched in bins."""
_VERY_MANY_SITES = 20_000
"""With very many, every dip of the error is broad, and even a compact kernel's error is smooth."""
_MOST_BINS = 2**18


def search_seconds(space: Space, scorer: Scorer) -> float:
    """About what `search` spends with this scorer, beside its spare seconds."""
    if len(space.free) > 1:
        passes = REFINING_PASSES + (0 if space.pattern.kernel == "gaussian" else 3)
        return passes * scorer.seconds(space.at(0.0), gradient=True)
    return (_SCAN_PASSES if len(space.free) else 1) * scorer.seconds(space.at(0.0))


def _suits_bins(space: Space, scorer: Scorer) -> bool:
    many = len(scorer.sites) >= (_MANY_SITES if space.pattern.kernel == "gaussian" else _VERY_MANY_SITES)
    return many and scorer.sites.on_line and scorer.folds.scheme == "loo" and scorer.folds.single


def search(space: Space, scorer: Scorer, spare: float) -> Found:
    if len(space.free) > 1:
        return search_several(space, scorer, spare)
    if not len(space.free):
        score = scorer.score(space.at(0.0))
        return Found(score, score.candidate)
    if _suits_bins(space, scorer):
        with stage(0, 0.3):
            if found := _in_bins(space, scorer):
                return found
    trials, (low, high) = Trials(space, scorer), space.bounds[:, 0]
    spacing, tolerance = 0.5 if space.pattern.kernel == "gaussian" else 0.15, 1e-3
    if len(scorer.sites) >= _VERY_MANY_SITES:
        spacing, tolerance = 0.9, 0.02
    with stage(0.3 if _suits_bins(space, scorer) else 0, 1):
        scan(trials.errors, low, high, spacing=max(spacing, (high - low) / 100), tolerance=tolerance)
    return trials.found()


def _in_bins(space: Space, scorer: Scorer) -> Found | None:
    """Search in ever finer bins. Their answer stands only if no finer detail is left and the exact error agrees."""
    sites, (low, high) = scorer.sites, space.bounds[:, 0]
    floor = noise_floor(sites) * (1.01 + 3 / np.sqrt(len(sites)))
    coarsest = int(np.clip(2 ** int(np.log2(len(sites) / 3)), 512, 4096))
    for finer, count in enumerate([coarsest, 8 * coarsest, 64 * coarsest]):
        finest = np.log(1.5 * (sites.x[0, -1] - sites.x[0, 0]) / count / space.rows.scales[0])
        if finest > high - 3 or count > min(4 * len(sites), _MOST_BINS):
            continue
        with stage(finer / 3, (finer + 0.5) / 3):
            errors = _binned_errors(space, Bins(sites, count), max(finest, low), high)
        best = min(errors, key=errors.__getitem__)
        if best < finest + 0.6 or not errors[best] <= floor:
            continue
        with stage((finer + 0.5) / 3, (finer + 1) / 3):
            score = scorer.score(space.at(best))
        if abs(score.error - errors[best]) <= 0.005 * score.error or not scorer.whole:
            rough, settings = np.array(list(errors.values())), [settings_of(space.at(point)) for point in errors]
            no_folds, unanswered = np.empty((len(rough), 0)), np.zeros(len(rough), dtype=np.intp)
            listed = Candidates(settings, rough, rough, no_folds, rough[:, None], unanswered)
            return Found(score, anchored(listed, score.candidate), binned=True)
    return None


def _binned_errors(space: Space, bins: Bins, low: float, high: float) -> dict[float, float]:
    """At each point that a scan visits. The widest come first, so that they win ties."""
    errors: dict[float, float] = {}

    def errors_at(points: Array) -> list[float]:
        bandwidths = np.exp(points) * space.scales[0]
        found: list[float] = bins.errors(space.pattern.kernel, space.pattern.degree, bandwidths).tolist()
        errors.update(zip(points.tolist(), found, strict=True))
        return found

    scan(errors_at, low, high, spacing=0.45, tolerance=0.02)
    return dict(sorted(errors.items(), reverse=True))
