"""The search for several bandwidths at once: descents from several starts, first on a sample if the table is large."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Validator, arranged
from kernelwright.core.selection.descent import WIDE
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, Trials

_FEWEST_PASSES, REFINING_PASSES, _ROUGH_PASSES = 7, 12, 40
"""The gradients that take a descent most of the way; and all of it, from a good start and from a poor one."""
_LONG_SECONDS = 0.6
"""For one descent, or for all before the first restart."""
_ROUGH_ROWS = 1_000
"""Enough to find the right valley."""
_RESTART_SECONDS = 0.01
"""Times the features squared, up to a second. Later restarts seldom gain a percent, so they get no more than this."""
_LOOSE, _TIGHT = 1e-3, 1e-5
"""Shares of the error: enough to compare valleys, and to settle in one."""
_JUMP = 1.3
"""In log bandwidth: far enough to leave a valley."""
_FEWEST_JUMPING = 4
"""Features whose jumps are tried, however long a score takes."""
_HOPELESS = 1.1
"""A multiple of the lowest error. Narrower windows would do worse still, and be nearly singular and slow."""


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
        explorer.folds.rows,
        np.array([explorer.seconds(gaussian, each) for each in (False, True)]),
        spare / (1 + (rough is not trials)),
        polishes=rough is trials,
    )
    start = rough.best
    if sampled:  # More rows want narrower windows, as n^(−1/(4 + features)).
        start = start - (start < WIDE) * np.log(len(rows) / most) / (4 + (start < WIDE).sum())
    if not smooth:
        polls = spare / ((2 * len(domain) + 1) * validator.seconds(replace(pattern, bandwidth=domain.centre)))
        _polish_jagged(trials, start, KERNELS[pattern.kernel].continuous, int(min(polls, 12)))
    elif sampled:
        trials.descend(start, REFINING_PASSES * (1 + validator.whole), _TIGHT)
    return trials.candidates()


def _explore(trials: Trials, rows: Rows, pass_seconds: Array, seconds: float, polishes: bool) -> None:
    """Descend from the first guesses, then in turn from the best jump of one feature and from a new start."""
    count, scatter, started = len(trials.domain), np.random.default_rng(0), set()
    allowed = min(seconds, _RESTART_SECONDS * min(count, 10) ** 2)

    def spent() -> float:
        return float(trials.passes @ pass_seconds + trials.extra_seconds)

    def descend(start: Array, passes: int, tolerance: float) -> None:
        """Nearly singular windows make passes slow, and the error too jagged to repay many."""
        affordable = _LONG_SECONDS / (pass_seconds[1] + trials.candidates().extra_seconds)
        trials.descend(start, int(np.clip(affordable, _FEWEST_PASSES, passes)), tolerance)

    for position, start in enumerate(guesses := _guesses(trials, rows)):
        if not position or spent() < min(seconds, _LONG_SECONDS):
            descend(start, _ROUGH_PASSES, _LOOSE)
    common = guesses[-1]
    for restart in range(min(count + 1, 8)):
        if spent() > (allowed if restart else min(seconds, _LONG_SECONDS)):
            break
        if restart % 2:
            start = common + scatter.normal(size=count)
        else:
            movable = _by_promise(trials, rows)[: max(int(allowed / 8 / pass_seconds[0]), _FEWEST_JUMPING)]
            jumps = [jump for jump in _jumps(trials.best, trials.domain, movable) if jump.tobytes() not in started]
            start = jumps[int(np.argmin(trials.errors(np.array(jumps))))] if jumps else common
            started.add(start.tobytes())
        descend(start, _ROUGH_PASSES // 2, _LOOSE)
    if polishes:
        descend(trials.best, _ROUGH_PASSES, _TIGHT)


def _guesses(trials: Trials, rows: Rows) -> list[Array]:
    """The best common bandwidth; and before it, if that is better, a few features narrow and the others unused."""
    count, lowest = len(trials.domain), np.inf
    for offset in 1.5, 0.5, -0.5, -1.5:
        error = trials.errors(np.full((1, count), np.log(0.1 * count**0.7) + offset))[0]
        if error > _HOPELESS * (lowest := min(lowest, error)):
            break
    common = trials.best
    if count > _FEWEST_JUMPING:
        ranks = np.argsort(_by_promise(trials, rows))
        narrow = np.array([[1, -1], [2, -1], [3, -1], [1, -3], [2, -2.5]])  # How many, and their log bandwidth.
        trials.errors(np.where(ranks < narrow[:, :1], narrow[:, 1:], trials.domain.high))
    return [common] if (trials.best == common).all() else [trials.best, common]


def _by_promise(trials: Trials, rows: Rows) -> Index:
    """The searched features, by how much of the best fit's held-out residuals the means of their sextiles explain."""
    held_out = trials.candidates().held_out
    if held_out is None:
        return np.arange(len(trials.domain))
    residuals, explained = np.nan_to_num(rows.y - held_out[0]), []
    residuals /= np.abs(residuals).max() or 1
    for column in rows.x.T[trials.domain.axes.argmax(axis=1)]:
        bins = np.sort(column).searchsorted(column) * 6 // len(column)
        sums, weights = np.bincount(bins, rows.w * residuals), np.bincount(bins, rows.w)
        explained.append(sums @ (sums / np.where(weights > 0, weights, 1)))
    return np.argsort(-np.array(explained), kind="stable")


def _jumps(point: Array, domain: Domain, movable: Index) -> list[Array]:
    """Bring a feature off either plateau; or narrow or widen it while the others make up for it."""
    active, jumps = point < WIDE, []
    for own in np.eye(len(point), dtype=np.bool_)[movable]:
        if not active[own]:
            jumps.append(np.where(own, -0.5, point))
            continue
        if point[own] < domain.low[own] + 2 * _JUMP:  # Each row sees only its nearest neighbours: flat again.
            jumps += [point + own * size * _JUMP for size in (1, 2, 3)]
        others = active / max(active.sum() - 1, 2)
        jumps += [point + np.where(own, size, -size * others) for size in (-_JUMP, _JUMP)]
    inside = [jump.clip(domain.low, domain.high) for jump in jumps]
    return [jump for jump in inside if np.abs(jump - point).max() > _JUMP / 2]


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
