"""The search for several bandwidths at once: descents from several starts, first on a sample if the table is large."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Validator, arranged
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, Trials

REFINING_PASSES, _ROUGH_PASSES = 12, 40
"""The gradients that L-BFGS needs from a good start, and from a poor one."""
_ROUGH_ROWS = 1_000
"""Enough to find the right valley."""
_RESTART_SECONDS = 0.01
"""Times the features squared, up to a second. Later restarts seldom gain a percent, so they get no more than this."""
_LOOSE, _TIGHT = 1e-3, 1e-5
"""Shares of the error: enough to compare valleys, and to settle in one."""
_WIDE = 1.5
"""Past this log(bandwidth / scale) a feature hardly counts, and the gradient too is nearly flat."""
_JUMP = 1.3
"""In log bandwidth: far enough to leave a valley."""


def search_several(validator: Validator, pattern: Smoothing, domain: Domain, spare: float) -> Candidates:
    """The validator is sized for `REFINING_PASSES` gradients. `spare` seconds may be spent beyond those.

    Exploring uses the Gaussian kernel, whose error is smooth and has its minima in about the same places.
    """
    trials, rows, smooth = validator.trials(pattern, domain), validator.folds.rows, pattern.kernel == "gaussian"
    centre = domain.centre * np.where(rows.levels, 1, KERNELS[pattern.kernel].deviation)
    gaussian = Smoothing("gaussian", pattern.degree, centre)
    whole = type(validator)(validator.folds).seconds(gaussian, gradient=True) * _ROUGH_PASSES
    most = int(np.clip(len(rows) * np.sqrt(spare / whole), 150, _ROUGH_ROWS))
    sampled = len(rows) > 1.3 * most
    explorer = type(validator)(arranged(validator.folds.thinned(most), domain.centre)) if sampled else validator
    rough = trials if smooth and not sampled else explorer.trials(gaussian, replace(domain, centre=centre))
    _explore(
        rough,
        np.array([explorer.seconds(gaussian, each) for each in (False, True)]),
        spare / (1 + (rough is not trials)),
    )
    start, wide = rough.best, np.minimum(domain.high, _WIDE)
    if sampled:  # More rows want narrower windows, as n^(−1/(4 + features)), and may find a use for an idle feature.
        start = np.where(start < wide, start - np.log(len(rows) / most) / (4 + (start < wide).sum()), wide)
    if not smooth:
        polls = spare / ((2 * len(domain) + 1) * validator.seconds(replace(pattern, bandwidth=domain.centre)))
        _polish_jagged(trials, start, KERNELS[pattern.kernel].continuous, int(min(polls, 12)))
    elif sampled:
        _polish(trials, start, REFINING_PASSES * (1 + validator.whole))
    return trials.candidates()


def _explore(trials: Trials, pass_seconds: Array, seconds: float) -> None:
    """Descend from the best common bandwidth, then in turn from the best jump of one feature and from a new start."""
    count, scatter, started = len(trials.domain), np.random.default_rng(0), set()
    trials.errors((np.log(0.1 * count**0.7) + np.array([[-1.5], [-0.5], [0.5], [1.5]])).repeat(count, axis=1))
    trials.descend(common := trials.best, _ROUGH_PASSES, _LOOSE)
    for restart in range(min(count + 1, 8)):
        if trials.passes @ pass_seconds > min(seconds, _RESTART_SECONDS * min(count, 10) ** 2 if restart else np.inf):
            break
        if restart % 2:
            start = common + scatter.normal(size=count)
        else:
            jumps = [jump for jump in _jumps(trials.best, trials.domain) if jump.tobytes() not in started]
            start = jumps[int(np.argmin(trials.errors(np.array(jumps))))] if jumps else common
            started.add(start.tobytes())
        trials.descend(start, _ROUGH_PASSES // 2, _LOOSE)
    _polish(trials, trials.best, _ROUGH_PASSES)


def _jumps(point: Array, domain: Domain) -> list[Array]:
    """Bring a feature off either plateau; or narrow or widen it while the others make up for it."""
    active, jumps = point < _WIDE, []
    for own in np.eye(len(point), dtype=np.bool_):
        if not active[own]:
            jumps.append(np.where(own, -0.5, point))
            continue
        if point[own] < domain.low[own] + 2 * _JUMP:  # Each row sees only its nearest neighbours: flat again.
            jumps += [point + own * size * _JUMP for size in (1, 2, 3)]
        others = active / max(active.sum() - 1, 2)
        jumps += [point + np.where(own, size, -size * others) for size in (-_JUMP, _JUMP)]
    inside = [jump.clip(domain.low, domain.high) for jump in jumps]
    return [jump for jump in inside if np.abs(jump - point).max() > _JUMP / 2]


def _polish(trials: Trials, start: Array, passes: int) -> None:
    """A descent only creeps towards dropping a feature, so that is tried outright."""
    trials.descend(start, passes, _TIGHT)
    trials.errors(np.where(trials.best > [[_WIDE], [2 * _WIDE]], trials.domain.high, trials.best))


def _polish_jagged(trials: Trials, start: Array, continuous: bool, polls: int) -> None:
    """A compact kernel's error has kinks and steps, where gradients stall: go on by trying each axis both ways."""
    trials.errors(start + np.array([[0.0], [0.3], [0.6], [1.0]]))
    if (scored := trials.candidates()).unanswered[scored.best]:  # Only a much wider window may reach a lonely row.
        trials.errors(start + np.array([[1.4], [1.8], [2.3], [3.0]]))
    if continuous:
        trials.descend(trials.best, REFINING_PASSES, _TIGHT)
    size, axes = 0.3, np.eye(len(start))
    for _ in range(polls):
        centre, lowest = trials.best, trials.lowest
        wider, narrower = np.reshape(trials.errors(centre + size * np.vstack([axes, -axes])), (2, -1))
        gains = np.minimum(wider, narrower) < lowest
        trials.errors((centre + size * gains * np.where(wider < narrower, 1, -1))[None])
        if trials.lowest >= lowest * (1 - _LOOSE) and (size := size / 2) < 0.03:
            break
