"""The model for a request that names none: an average of sums of kernels that see the table in different ways."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from kernelwright.core.data.rows import Rows
from kernelwright.core.data.seasons import periods
from kernelwright.core.data.text_columns import MAX_LEVELS
from kernelwright.core.estimator import Task
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels.stationary import MOST_INDICATORS
from kernelwright.core.spec import (
    Average,
    KernelLogistic,
    KernelRidge,
    LocalPolynomial,
    Member,
    NadarayaWatson,
    Term,
    TermKernel,
)
from kernelwright.core.terms.fit import EXACT_ROWS, log_likelihood

_SKEWED = 0.3
"""A lower skewness makes the logarithm nearly a line."""
_LOCAL_ROWS = {1: np.inf, 2: 500}
"""By the number of features: the rows up to which local fits can win, and add little time."""
_NEWTON_RANK = 400
"""More centres slow a classifier or a count model, and hardly change it."""
_ROUGH, _WORTH_ROUGH = ("brownian", "matern12", "seasonal"), 0.3
"""With the gain in log-likelihood that they must bring. Where they are not needed, they usually cost some."""


def default_estimator(task: Task) -> Average:
    rows, large = task.rows, len(task.rows) > EXACT_ROWS
    if task.family != Gaussian():
        kind = KernelLogistic if task.family.metric == "log_loss" else KernelRidge
        views: list[tuple[TermKernel, float]] = [("matern32", 0.0), ("matern12", 1.0)]
        rank = _NEWTON_RANK + label_centres(task)
        return Average(members=[kind(terms=_terms(task, kernel), warp=warp, max_rank=rank) for kernel, warp in views])
    shift = _log_shift(rows, task.time is not None)
    if task.time is not None:
        terms, shifts = _series_terms(task, task.time), [None] + [shift] * (shift is not None)
        return Average(members=[KernelRidge(terms=terms, warp=0.5, log_shift=each) for each in shifts])
    members: list[Member] = [
        KernelRidge(terms=_terms(task, "matern52"), warp=0.0),
        KernelRidge(terms=_terms(task, "matern12"), warp=1.0, log_shift=shift),
    ]
    if not large:
        members.append(KernelRidge(terms=_terms(task, "matern32"), warp=0.5, log_shift=shift))
        members.append(
            KernelRidge(terms=_terms(task, "matern12"), warp=1.0, uneven_noise=True)
            if shift is not None
            else KernelRidge(terms=[Term(kernel="gaussian")], warp=0.0, uneven_noise=True)
        )
    if len(rows) <= _LOCAL_ROWS.get(len(rows.levels), 0) and not all(rows.levels):
        members += [NadarayaWatson(warp=0.5, uneven_noise=True), LocalPolynomial(warp=0.0, uneven_noise=True)]
    return Average(members=members)


def label_centres(task: Task) -> int:
    """A label's offset needs a centre of its own, beside those that hold the curve."""
    return min(sum(count for count in task.rows.levels if count > MOST_INDICATORS), MAX_LEVELS)


def _series_terms(task: Task, time: int) -> list[Term]:
    """A plain number may be a dose as well as a time, and a season or a roughness that it lacks would ruin the slopes.

    So each must raise the likelihood: a season by more than the search for its period gains on noise.
    """
    terms, clock = _terms(task, "matern32"), [task.features[time]]
    if task.dated:
        return terms
    best = log_likelihood(task, terms)
    if any(each.period for each in terms):
        fewer = [each for each in terms if not each.period]
        if (found := log_likelihood(task, fewer)) > best - np.log(7 * len(task.rows)):
            terms, best = fewer, found
    smooth = [each for each in terms if each.features != clock or each.kernel not in _ROUGH]
    return smooth if log_likelihood(task, smooth) > best - _WORTH_ROUGH else terms


def _terms(task: Task, kernel: TermKernel) -> list[Term]:
    """One kernel of the distance over all the features; a line and a curve for each; and every pair's interaction."""
    levels = {
        name: count
        for at, (name, count) in enumerate(zip(task.features, task.rows.levels, strict=True))
        if at != task.time
    }
    subject = None if task.group is None else task.features[task.group]
    groups = [name for name, count in levels.items() if count > MOST_INDICATORS or name == subject]
    wanted: dict[TermKernel, list[str]] = {
        kernel: task.features if levels else [],
        "linear": [name for name, count in levels.items() if not count],
        "additive": [name for name, count in levels.items() if count <= MOST_INDICATORS],
        "group": groups,
    }
    terms = [Term(kernel=name, features=features) for name, features in wanted.items() if features]
    if task.time is None:
        return terms
    clock = Term(kernel="matern52", features=[task.features[task.time]])
    span = float(np.ptp(task.rows.x[:, task.time])) or 1.0
    terms += [clock, replace(clock, kernel="linear", bandwidth=span), replace(clock, kernel="brownian", bandwidth=span)]
    if len(task.rows) <= EXACT_ROWS:  # Noise that lasts a few steps. On more rows it is left to the leaves.
        steps = len(np.unique(task.rows.x[:, task.time]))
        terms.append(replace(clock, kernel="matern12", bandwidth=2 * span / steps))
    for period in periods(task.rows, task.time, task.dated):
        terms += [replace(clock, kernel="periodic", period=period), replace(clock, kernel="seasonal", period=period)]
        if labels := [name for name, count in levels.items() if count]:  # Each may have a season of its own.
            terms.append(Term(kernel="periodic", features=[task.features[task.time], *labels], period=period))
    return terms


def _log_shift(rows: Rows, in_time: bool) -> float | None:
    """The shift that leaves log(y + shift) unskewed, which is the same model for the target at any origin.

    A positive series takes none, since its seasons and its noise often grow with its level.
    """
    low, spread = rows.y.min(), float(np.mean(rows.y - rows.y.min()))
    if in_time and low > 0:
        return 0.0 if rows.y.max() > 1.2 * low else None
    if not spread:
        return None
    y = np.sort(rows.y - low)[:: len(rows) // 20_000 + 1] / spread

    def skewness(log_shift: float) -> float:
        logs = np.log1p(y / np.exp(log_shift))
        return float(np.mean((logs - logs.mean()) ** 3) / (logs.std() ** 3 or 1))

    if skewness(5) < _SKEWED:
        return None
    return float(spread * np.exp(-2.5 if skewness(-2.5) > 0 else brentq(skewness, -2.5, 5, xtol=1e-9)) - low)
