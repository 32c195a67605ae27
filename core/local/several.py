"""The search for several bandwidths at once: descents from several starts, first on a sample if the table is large."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.space import Found, Space, Trials
from kernelwright.core.local.validation import Scorer, arranged
from kernelwright.core.runtime import stage, step

REFINING_PASSES = 12
_ROUGH_ROWS = 1_000
_ROUGH_PASSES = 40
_MOST_RESTARTS = 8
_RESTART_SECONDS = 0.01
"""Times the features squared, up to a second. Later restarts seldom gain a percent, so they get no more than this."""
_LOOSE, _TIGHT = 1e-3, 1e-5
_WIDE = 1.5
"""Past this log(bandwidth / scale) a feature hardly counts, and the gradient too is nearly flat."""
_JUMP = 1.3


def search_several(space: Space, scorer: Scorer, spare: float) -> Found:
    """The scorer is sized for `REFINING_PASSES` gradients. `spare` seconds may be spent beyond those."""
    trials, rows, gaussian = Trials(space, scorer), len(scorer.folds.rows), _with_gaussian(space)
    whole = Scorer(scorer.folds).seconds(gaussian.at(0.0), gradient=True) * _ROUGH_PASSES
    most = int(np.clip(rows * np.sqrt(spare / whole), 150, _ROUGH_ROWS))
    sampled = rows > 1.3 * most
    if gaussian is space and not sampled:
        _explore(trials, spare)
        return trials.found()
    rough = Trials(gaussian, Scorer(arranged(scorer.folds.thinned(most), space.scales)) if sampled else scorer)
    middle = 0.1 if sampled else 0.4
    with stage(0, middle):
        _explore(rough, spare / 2)
    start, wide = rough.best, np.minimum(space.bounds[1], _WIDE)
    if sampled:  # More rows want narrower windows, as n^(−1/(4 + features)), and may find a use for an idle feature.
        start = np.where(start < wide, start - np.log(rows / most) / (4 + (start < wide).sum()), wide)
    with stage(middle, 1):
        if gaussian is space:
            _polish(trials, start, REFINING_PASSES if not scorer.whole else 2 * REFINING_PASSES)
        else:
            _polish_jagged(trials, start, spare)
    return trials.found()


def _with_gaussian(space: Space) -> Space:
    """The same points under the Gaussian, whose error is smooth and has its minima in about the same places."""
    pattern = space.pattern
    if pattern.kernel == "gaussian":
        return space
    bandwidth = pattern.bandwidth * np.where(space.rows.levels, 1, KERNELS[pattern.kernel].deviation)
    return Space(space.rows, replace(pattern, kernel="gaussian", bandwidth=bandwidth))


def _explore(trials: Trials, seconds: float) -> None:
    """Descend from the best common bandwidth, then in turn from the best jump of one feature and from a new start."""
    count = len(trials.space.free)
    with stage(0, 0.3):
        trials.errors((np.log(0.1 * count**0.7) + np.array([[-1.5], [-0.5], [0.5], [1.5]])).repeat(count, axis=1))
        common = trials.best
        trials.descend(common, _ROUGH_PASSES, _LOOSE)
    restarts, scatter, started = min(count + 1, _MOST_RESTARTS), np.random.default_rng(0), set()
    for restart in range(restarts):
        if trials.seconds > min(seconds, _RESTART_SECONDS * min(count, 10) ** 2 if restart else np.inf):
            break
        with stage(0.3 + 0.6 * restart / restarts, 0.3 + 0.6 * (restart + 1) / restarts):
            if restart % 2:
                start = common + scatter.normal(size=count)
            else:
                jumps = [jump for jump in _jumps(trials.best, trials.space.bounds) if jump.tobytes() not in started]
                start = jumps[int(np.argmin(trials.errors(np.array(jumps))))] if jumps else common
                started.add(start.tobytes())
            trials.descend(start, _ROUGH_PASSES // 2, _LOOSE)
    with stage(0.9, 1):
        _polish(trials, trials.best, _ROUGH_PASSES)


def _jumps(point: Array, bounds: Array) -> list[Array]:
    """Bring a feature off either plateau; or narrow or widen it while the others make up for it."""
    active, jumps = point < _WIDE, []
    for own in np.eye(len(point), dtype=np.bool_):
        if not active[own]:
            jumps.append(np.where(own, -0.5, point))
            continue
        if point[own] < bounds[0, own] + 2 * _JUMP:  # Each row sees only its nearest neighbours: flat again.
            jumps += [point + own * size * _JUMP for size in (1, 2, 3)]
        others = active / max(active.sum() - 1, 2)
        jumps += [point + np.where(own, size, -size * others) for size in (-_JUMP, _JUMP)]
    return [jump.clip(*bounds) for jump in jumps if np.abs(jump.clip(*bounds) - point).max() > _JUMP / 2]


def _polish(trials: Trials, start: Array, passes: int) -> None:
    """A descent only creeps towards dropping a feature, so that is tried outright."""
    with stage(0, 0.9):
        trials.descend(start, passes, _TIGHT)
    with stage(0.9, 1):
        trials.errors(np.where(trials.best > [[_WIDE], [2 * _WIDE]], trials.space.bounds[1], trials.best))


def _polish_jagged(trials: Trials, start: Array, seconds: float) -> None:
    """A compact kernel's error has kinks and steps, where gradients stall: go on by trying each axis both ways."""
    with stage(0, 0.15):
        trials.errors(start + np.array([[0.0], [0.3], [0.6], [1.0]]))
        if trials.found().best.candidate.unanswered[0]:  # Only a much wider window may reach a lonely row.
            trials.errors(start + np.array([[1.4], [1.8], [2.3], [3.0]]))
    if trials.space.pattern.kernel != "uniform":
        with stage(0.15, 0.6):
            trials.descend(trials.best, REFINING_PASSES, _TIGHT)
    size, axes, end, rounds = 0.3, np.eye(len(start)), trials.seconds + seconds, 0
    poll = (2 * len(start) + 1) * trials.scorer.seconds(trials.space.at(0.0))
    with stage(0.6, 1):
        while size > 0.03 and rounds < 12 and trials.seconds + poll < end:
            centre, lowest = trials.best, trials.lowest
            with step(rounds, 8):
                wider, narrower = np.reshape(trials.errors(centre + size * np.vstack([axes, -axes])), (2, -1))
                gains = np.minimum(wider, narrower) < lowest
                trials.errors((centre + size * gains * np.where(wider < narrower, 1, -1))[None])
            size, rounds = size if trials.lowest < lowest * (1 - _LOOSE) else size / 2, rounds + 1
