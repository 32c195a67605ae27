"""The search over kernels, degrees and bandwidths. The caller scores each with its own path of penalties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Task
from kernelwright.core.report import Notice
from kernelwright.core.ridge.lines import STRIDE, Line, dips, line_through, walk
from kernelwright.core.ridge.planner import Cost as Cost
from kernelwright.core.ridge.relevance import relevant_bandwidths
from kernelwright.core.ridge.settings import penalties
from kernelwright.core.ridge.space import Space
from kernelwright.core.runtime import current, spread, stage, using
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import at_bound, values
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import Penalised, kernels

_SCAN_ROWS = 400, 1_000
_FEWEST_ROWS = 50
_WALK_STEPS = 3
_FIRST_SCANNED = 8
_HOPELESS = 1.2
_AUTO_SHARE = 0.4
"""Of the time budget, for `auto`'s last stage. A grid, which was asked for by name, may take it all."""

Score = Callable[[Folds, Space], Candidates]
"""Cross-validates a path of penalties. A cluster may be sent it, so it must pickle and hold no rows."""
Price = Callable[[Space, int], Cost]
"""What a `Score` would take on folds thinned to this many rows."""


@dataclass(frozen=True)
class Found:
    space: Space
    candidates: Candidates
    winners: Candidates
    """What the `Score` gave for that space."""
    folds: Folds
    """The rows that the candidates were scored on: fewer than the task's, if those would have passed the budget."""
    notices: list[Notice]
    estimate: str | None


def spaces(task: Task, spec: Penalised) -> list[Space]:
    """Each kernel, degree and bandwidth to try. NaN marks a bandwidth that is `auto`."""
    bases = [
        Space.of(task.rows, name, task.bandwidths[0], degree)
        for name in kernels(spec)
        for degree in (values(spec.degree or 2).astype(int).tolist() if name == "polynomial" else [None])
    ]
    return [base.at(bandwidth) for base in bases for bandwidth in task.bandwidths]


def search(task: Task, spec: Penalised, score: Score, price: Price) -> Found:
    """`auto` scans a few rows for the error's valleys, and then walks down the best on as many as the budget allows."""
    assert task.folds is not None
    tried = spaces(task, spec)
    fixed = [space for space in tried if not np.isnan(space.bandwidth).any()]
    free = [space for space in tried if np.isnan(space.bandwidth).any()]
    if not free:
        folds = _affordable(task.folds, price, fixed, current().time_budget)
        trials = _Trials(folds, score, price)
        trials.errors(fixed)
        return trials.found(task, [])

    budget = current().time_budget * _AUTO_SHARE
    rough = _Trials(_scan_folds(task, spec, free, price, budget / 2), score, price)
    starts = []
    for index, space in enumerate(free):
        with stage(0.3 * index / len(free), 0.3 * (index + 1) / len(free)):
            starts.append(_starts(task, spec, space, rough))
    planned = [line.at(position) for each in starts for line, position in each]
    planned += [each[-1][0].at(each[-1][1] - STRIDE) for each in starts] * _WALK_STEPS
    folds = _affordable(task.folds, price, planned, budget)
    trials = rough if len(folds.rows) <= len(rough.folds.rows) else _Trials(folds, score, price)
    # A walk is thorough where scores are cheap, and brief where they are a sample's, whose optimum is not the table's.
    margin, tolerance = (0.02, 1e-5) if trials is rough else (0.0, 3e-4 if folds is task.folds else 5e-3)
    for index, each in enumerate(starts):
        with stage(0.3 + 0.7 * index / len(free), 0.3 + 0.7 * (index + 1) / len(free)):
            trials.refine(each, margin, tolerance)
    return trials.found(task, [line for each in starts for line, _ in each])


class _Trials:
    """What has been scored on one set of folds."""

    def __init__(self, folds: Folds, score: Score, price: Price) -> None:
        self.folds, self._shared, self._price = folds, (score, folds), price
        self._scored: list[tuple[Space, Candidates]] = []
        self._known: dict[int, dict[float, float]] = {}

    def errors(self, tried: Sequence[Space]) -> list[float]:
        runtime, costs = current(), [self._price(space, len(self.folds.rows)) for space in tried]
        at_once = max(int(runtime.memory // max(*(cost.memory for cost in costs), 1)), 1)
        if at_once == 1 and runtime.cluster is None:  # One at a time, each with all the threads.
            scored = []
            for index, space in enumerate(tried):
                with stage(index / len(tried), (index + 1) / len(tried)):
                    scored.append(_scored(self._shared, space))
        else:
            with using(replace(runtime, threads=min(runtime.threads, at_once))):
                scored = spread(_scored, self._shared, tried, sum(cost.seconds for cost in costs))
        self._scored += zip(tried, scored, strict=True)
        return [candidates.error for candidates in scored]

    def along(self, places: list[tuple[Line, float]]) -> list[float]:
        if new := [(line, position) for line, position in places if position not in self._seen(line)]:
            errors = self.errors([line.at(position) for line, position in new])
            for (line, position), error in zip(new, errors, strict=True):
                self._seen(line)[position] = error
        return [self._seen(line)[position] for line, position in places]

    def refine(self, starts: list[tuple[Line, float]], margin: float, tolerance: float) -> None:
        with stage(0, 0.4):
            errors = self.along(starts)
        close = [start for start, error in zip(starts, errors, strict=True) if error <= min(errors) * (1 + margin)]
        for index, (line, position) in enumerate(close):
            with stage(0.4 + 0.6 * index / len(close), 0.4 + 0.6 * (index + 1) / len(close)):
                walk(partial(self._error_if_affordable, line), self._seen(line), position, line, tolerance)

    def found(self, task: Task, lines: list[Line]) -> Found:
        space, best = min(self._scored, key=lambda pair: pair[1].error)
        notices = []
        for line in lines:
            errors = {position: error for position, error in self._seen(line).items() if np.isfinite(error)}
            if errors and min(errors.values()) == best.error < max(errors.values()) * (1 - 1e-9):
                column = int(line.free.argmax())
                low, high = (line.at(end(errors)).bandwidth[column] for end in (min, max))
                notices = at_bound("bandwidth", space.bandwidth[column], low, high)
        estimate = None
        if task.folds and len(self.folds.rows) < len(task.folds.rows):
            estimate = (
                f"To stay within the budget, the candidates were cross-validated on {len(self.folds.rows):,} of the "
                f"{len(task.folds.rows):,} rows, drawn at random, which tends to overstate their errors."
            )
        return Found(space, Candidates.join([part for _, part in self._scored]), best, self.folds, notices, estimate)

    def _seen(self, line: Line) -> dict[float, float]:
        return self._known.setdefault(id(line.space), {})

    def _error_if_affordable(self, line: Line, position: float) -> float:
        space, runtime = line.at(position), current()
        cost = self._price(space, len(self.folds.rows))
        if cost.memory > runtime.memory or cost.seconds > runtime.time_budget * _AUTO_SHARE:
            return np.inf
        return self.errors([space])[0]


def _scored(shared: tuple[Score, Folds], space: Space) -> Candidates:
    score, folds = shared
    return score(folds, space)


def _first_guess(task: Task, spec: Penalised, space: Space) -> Space:
    scales = task.rows.scales
    if spec.gamma is not None:
        scales = np.full(len(scales), np.sqrt(np.mean(scales**2)))
    return space.at(np.where(np.isnan(space.bandwidth), scales, space.bandwidth))


def _scan_folds(task: Task, spec: Penalised, free: list[Space], price: Price, seconds: float) -> Folds:
    assert task.folds is not None
    count = len(task.folds.rows)
    size = int(np.clip(count // 4, *_SCAN_ROWS))
    typical = [_first_guess(task, spec, space) for space in free] * 15
    return _affordable(task.folds if count < 1.25 * size else task.folds.thinned(size), price, typical, seconds)


def _scanned(line: Line, rough: _Trials) -> Array:
    """The errors from wide to narrow. The narrowest cost most, and are left once the error climbs steadily."""
    grid, errors = line.grid(), list[float]()
    while len(errors) < len(grid):
        if errors and errors[-3] < errors[-2] < errors[-1] > _HOPELESS * min(errors):
            break
        some = grid[len(errors) : max(len(errors) + 2, _FIRST_SCANNED)]
        with stage(len(errors) / len(grid), (len(errors) + len(some)) / len(grid)):
            errors += rough.along([(line, position) for position in some])
    return np.array(errors)


def _starts(task: Task, spec: Penalised, space: Space, rough: _Trials) -> list[tuple[Line, float]]:
    """The valleys along bandwidths in proportion to the features' scales; and one bandwidth each, by relevance."""
    assert task.folds is not None
    free, guess, rows = np.isnan(space.bandwidth), _first_guess(task, spec, space), rough.folds.rows
    if space.name == "linear" and free.all() and penalties(spec) in (None, [0.0]):
        return [(Line(guess, free, 0.0, 0.0), 0.0)]  # The ridge does all that a common multiplier could.
    line, thinning = line_through(guess, free, rows), len(task.folds.rows) / len(rows)
    with stage(0, 0.6):
        errors = _scanned(line, rough)
    starts = [(line.denser(thinning), position) for position in dips(line.grid(), errors, 0.1)]
    if space.radial and spec.gamma is None and free.sum() > 1 and errors.min() > 0:
        with stage(0.6, 1):
            proposal = relevant_bandwidths(task.rows, space.name, space.bandwidth)
        relevant = Line(space.at(proposal), free, -3.0, 3.0)
        if thinning > 1 and errors.min() > _HOPELESS * rough.along([(relevant, 0.0)])[0]:
            starts.clear()
        starts.append((relevant.denser(thinning), 0.0))
    return starts


def _affordable(folds: Folds, price: Price, planned: list[Space], seconds: float) -> Folds:
    """The folds on as many of their rows as let every planned space be scored in these seconds, and in memory."""
    runtime, size = current(), len(folds.rows)
    while True:
        costs = [price(space, size) for space in planned]
        total, memory = sum(cost.seconds for cost in costs), max(cost.memory for cost in costs)
        if size <= _FEWEST_ROWS or (total <= seconds and memory <= runtime.memory):
            break
        size = max(int(size * 0.85), _FEWEST_ROWS)
    if total > runtime.time_limit or memory > runtime.memory:
        raise BudgetError(
            f"Even on {size} rows, this search would take about {total:,.0f} s and {memory / 2**20:,.0f} MB, and the "
            f"limits are {runtime.time_limit:g} s and {runtime.memory / 2**20:,.0f} MB: use fewer candidates or folds."
        )
    return folds.thinned(size)
