"""Kernel ridge for targets that share their rows: one search, in which each keeps its own best kernel and ridge."""

import threading
from dataclasses import dataclass, field, replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.cost import eigh_cost, largest
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import ROUNDING, pivoted_cholesky
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Settings
from kernelwright.core.ridge import planner
from kernelwright.core.ridge.covering import DETERMINED
from kernelwright.core.ridge.curve import RidgeCurve
from kernelwright.core.ridge.fit import kernels_of
from kernelwright.core.ridge.least_squares import LeastSquares
from kernelwright.core.ridge.many_hat import ManyHat, low_rank_solutions
from kernelwright.core.ridge.refits import members
from kernelwright.core.ridge.search import search
from kernelwright.core.ridge.solver import Solution
from kernelwright.core.runtime import checkpoint, current, step, using
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import tuned_count, values
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.selection.search import vertex
from kernelwright.core.spec import KernelRidge

_HELD_VALUES = 2**23
"""Held-out predictions in memory at once."""
_FAINT = 1e-12
"""Times the trace. Under this ridge the shortcut may fail, and each target is scored with refits of its own."""
_RIDGE_STEP = np.log(10) / 8
"""A fold of several rows takes a solve for each distinct ridge, so refined ridges are rounded to this."""
_FEWEST_FOR_EIGH = 6
"""Diagonalising K costs about as much as so many Cholesky fits."""
_FEWEST_FOR_AUTO = 5
"""Fewer targets can afford a search each for their `auto` bandwidths, which suits them better than a common one."""


def shares(tasks: list[Task], spec: KernelRidge) -> bool:
    """Whether these tasks, which differ in their targets alone, can share their factorisations and gain by it."""
    task, ridge = tasks[0], spec.ridge if spec.ridge_per_row is None else spec.ridge_per_row
    if task.family != Gaussian() or spec.terms or spec.descent or spec.max_rank or spec.warp is not None:
        return False
    if ridge is not None and ridge != "auto" and values(ridge).min() == 0:
        return False
    if task.folds is None:
        return len(tasks) > 1
    automatic = any(np.isnan(each).any() for each in task.bandwidths)
    return not task.folds.ordered and len(tasks) >= (_FEWEST_FOR_AUTO if automatic else 2)


@dataclass(frozen=True)
class _Trial:
    """One kernel, with an entry for each target."""

    kernel: Kernel
    folds: Folds
    candidates: list[Candidates]
    solutions: dict[int, Solution] = field(default_factory=dict)
    """By target, at its best ridge, where they came with the scores."""

    def yield_to(self, other: "_Trial") -> None:
        """Only a target's best trial keeps what has a value for each row."""
        for at, (own, rival) in enumerate(zip(self.candidates, other.candidates, strict=True)):
            if own.held_out is not None and own.error > rival.error:
                self.candidates[at] = replace(own, held_out=None)
                self.solutions.pop(at, None)


def _of_target(folds: Folds, y: Array) -> Folds:
    return replace(folds, rows=replace(folds.rows, y=y))


@dataclass(frozen=True)
class _Together(LeastSquares):
    """Shows the search the targets' mean relative error, and keeps each one's own scores."""

    targets: Array
    """Shape (rows of the task, targets)."""
    trials: list[_Trial] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def separable(self) -> bool:
        """Each target has a penalty of its own."""
        return False

    def score(self, folds: Folds, kernel: Kernel) -> Candidates:
        targets = self.targets[folds.positions(np.arange(len(folds.rows)))]
        trial = self._trial(folds, kernel, targets)
        with self.lock:
            for earlier in (each for each in self.trials if each.folds is folds):
                earlier.yield_to(trial)
                trial.yield_to(earlier)
            self.trials.append(trial)
        variances = np.where((variances := self.targets.var(axis=0)) > 0, variances, 1)
        pooled = np.mean([each.error for each in trial.candidates] / variances)
        return replace(self.failed(folds, kernel), errors=np.array([pooled]))

    def _trial(self, folds: Folds, kernel: Kernel, targets: Array) -> _Trial:
        rows, points, each = folds.rows, kernel.points(folds.rows.x), [_of_target(folds, y) for y in targets.T.copy()]
        with np.errstate(over="ignore"):
            trace = float(rows.w @ kernel.diagonal(points))
        path = np.array(self.penalties) if self.penalties else trace * 10**self._decades / self.scale
        if not np.isfinite(trace) or path.min() * self.scale <= _FAINT * trace:
            return _Trial(kernel, folds, [LeastSquares.score(self, own, kernel) for own in each])
        features = self._plan(folds, kernel, len(rows)).features(points, float(path.min()))
        hat = ManyHat(rows, targets, kernel, features, self.spec.intercept)
        width, scored = max(_HELD_VALUES // (folds.labels.size * len(path)), 1), []
        for run in runs(len(each), width):
            scored += self._along(hat, each, kernel, path, np.arange(len(each))[run])
        if not self.penalties:
            lowest = np.array([vertex(np.log(path).tolist(), own.errors.tolist()) for own in scored], dtype=np.float64)
            if not folds.single:
                lowest = np.log(path[0]) + np.round((lowest - np.log(path[0])) / _RIDGE_STEP) * _RIDGE_STEP
            if len(which := np.flatnonzero(np.isfinite(lowest))):
                refined = self._along(hat, each, kernel, np.exp(lowest[which, None]), which)
                for at, own in zip(which, refined, strict=True):
                    scored[at] = Candidates.join([scored[at], own])
        if features is not None or len(rows) < self.fold_rows:
            return _Trial(kernel, folds, scored)
        solutions = hat.solutions(np.array([own.chosen.ridge for own in scored]))
        return _Trial(kernel, folds, scored, dict(enumerate(solutions)))

    def _along(self, hat: ManyHat, each: list[Folds], kernel: Kernel, path: Array, which: Index) -> list[Candidates]:
        """`path` is common to the targets `which`, or has a row for each."""
        folds, tallies = each[0], [Tally(each[at], path.shape[-1]) for at in which]
        for repeat, labels in enumerate(folds.labels):
            order, starts, sizes = members(labels, folds.count)
            for size in np.unique(sizes).tolist():
                held = order[starts[sizes == size, None] + np.arange(size)]
                ridges = path * self.scales(folds, np.array([len(folds.rows) - size]))
                predicted = hat.held_out(held, ridges, which).reshape(held.size, len(which), -1)
                for at, tally in enumerate(tallies):
                    tally.add(held.ravel(), predicted[:, at], repeat)
                checkpoint()
        settings = [self.settings(kernel, [(penalty, None) for penalty in own]) for own in np.atleast_2d(path).tolist()]
        return [tally.candidates(settings[at % len(settings)]) for at, tally in enumerate(tallies)]


def fit(tasks: list[Task], spec: KernelRidge) -> list[Outcome]:
    """For tasks that `shares` accepts."""
    task, rows, targets = tasks[0], tasks[0].rows, np.column_stack([each.rows.y for each in tasks])
    tried = kernels_of(task, spec)
    most = min(planner.most_centres(each, len(rows), None, False) for each in tried[:: len(task.bandwidths) or 1])
    solver = _Together(spec, task.family, len(rows) * rows.copies, len(rows), most, {}, targets)
    if task.folds is None:
        settings = solver.settings(tried[0], [(penalty, None) for penalty in solver.penalties or []])[0]
        solutions = _solutions([each.rows for each in tasks], solver, tried[0], [settings] * len(tasks))
        return [_outcome(each.rows, spec, own, settings) for each, own in zip(tasks, solutions, strict=True)]

    # The scores stay in this process, so the search does not go to a cluster.
    with step(0, 0.85), using(replace(current(), cluster=None)):
        pooled = replace(
            task, rows=replace(rows, y=_leading_component(targets)), folds=replace(task.folds, strict=True)
        )
        found = search(pooled, solver, tried)
    places = {id(kernel): at for at, kernel in enumerate(tried)}
    trials = sorted(
        (trial for trial in solver.trials if trial.folds is found.folds),
        key=lambda trial: (places.get(id(trial.kernel), 0), repr(trial.kernel.settings())),
    )
    scored = [Candidates.join([trial.candidates[at] for trial in trials]) for at in range(len(tasks))]
    winners = np.array([[own.error for own in trial.candidates] for trial in trials]).argmin(axis=0)
    solved: dict[int, Solution] = {}
    for winner in np.unique(winners):
        trial, which = trials[winner], np.flatnonzero(winners == winner).tolist()
        if trial.solutions:
            solved |= {at: trial.solutions[at] for at in which}
        else:
            own, chosen = [tasks[at].rows for at in which], [scored[at].chosen for at in which]
            solved |= zip(which, _solutions(own, solver, trial.kernel, chosen), strict=True)
    sampled = found.folds.positions(np.arange(len(found.folds.rows)))
    return [
        replace(
            _outcome(each.rows, spec, solved[at], scored[at].chosen),
            candidates=scored[at],
            folds=_of_target(found.folds, each.rows.y[sampled]),
            searched=found.searched,
            estimate=found.estimate(len(rows)),
            tuned_df=tuned_count(spec, len(task.features)),
        )
        for at, each in enumerate(tasks)
    ]


def _leading_component(targets: Array) -> Array:
    """What the standardised targets have most in common. It tells an `auto` search which features are relevant."""
    standard = (targets - targets.mean(axis=0)) / np.where((spread := targets.std(axis=0)) > 0, spread, 1)
    return np.asarray(standard @ np.linalg.eigh(standard.T @ standard)[1][:, -1])


def _solutions(each: list[Rows], solver: LeastSquares, kernel: Kernel, chosen: list[Settings]) -> list[Solution]:
    """From one factorisation where that is exact, affordable and quicker; otherwise one by one."""
    rows, ridges, intercept = each[0], np.array([own.ridge for own in chosen]), solver.spec.intercept
    size, points = len(rows), kernel.points(rows.x)
    with np.errstate(over="ignore"):
        trace = float(rows.w @ kernel.diagonal(points))
    if np.isnan(trace):
        raise InputError(f"The {kernel.name} kernel overflows on these rows: use a larger bandwidth or a lower degree.")
    if ridges.min() > DETERMINED * trace and len(each) > 1:
        most = largest(lambda rank: (planner.factor_cost(kernel, size, rank) + eigh_cost(rank)).affordable, size // 3)
        if (factor := pivoted_cholesky(kernel, points, ROUNDING, max(most, 1))).complete:
            return low_rank_solutions(each, kernel, factor, ridges, intercept)
        if len(each) >= _FEWEST_FOR_EIGH and (planner.dense_cost(kernel, size) + eigh_cost(size)).affordable:
            return ManyHat(rows, np.column_stack([own.y for own in each]), kernel, None, intercept).solutions(ridges)
    return [solver.fit(own, kernel, settings, True) for own, settings in zip(each, chosen, strict=True)]


def _outcome(rows: Rows, spec: KernelRidge, solution: Solution, settings: Settings) -> Outcome:
    curve = RidgeCurve.of(solution.expansion, rows, settings.ridge or 0.0, spec.intercept, solution.solver.exact)
    return Outcome(predictor=curve, settings=settings, solver=solution.solver, effective_df=solution.effective_df)
