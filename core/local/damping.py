"""A local polynomial that does not run away from its rows.

The fit is the window's mean m plus a correction for the trend, p − m, and it is the correction that swings in a gap.
With V = Σ l² over the design points, the factor by which p magnifies their noise, the damped fit is m + λ(p − m):

    λ = 1 for V ≤ 2, and beyond that about (2 / V)^((1 + M) / 2), where M ≤ 1 is the same factor for the mean.

Among the rows V ≤ 1, so nothing changes there. A trend that many rows share (M ≈ 0) levels off as V grows, and one
that hangs on the last row (M ≈ 1) fades to that row.
"""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.design import Design
from kernelwright.core.local.methods import by_reference, evaluate
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother

_ALLOWED = 2.0
"""That of a line through two rows, a third of their distance beyond them."""
_ONSET = 0.25
"""In log V: the damping sets in over about this much, so that the curve has no corner."""
_STEP = 1e-4
"""In bandwidths, for the derivative of λ."""


def damped(smoother: Smoother, queries: Queries) -> Array:
    """As `evaluate`, with the damping if the smoothing has it. A damped variance is an upper bound."""
    answers = evaluate(smoother, queries)
    if not smoother.smoothing.damped or smoother.terms.count == 1:
        return answers
    at = _candidates(smoother, queries, answers)
    if not len(at):
        return answers
    means = Smoother(smoother.design, replace(smoother.smoothing, degree=0))
    shares = _shares(smoother, means, queries.take(at))
    at, shares = at[shares < 1], shares[shares < 1]
    if not len(at):
        return answers
    some, found = queries.take(at), answers[:, at]
    mean = _evaluated(means, some)
    correction = np.where(shares > 0, found[VALUE] - mean[VALUE], 0)
    answers[VALUE, at] = mean[VALUE] + shares * correction
    if queries.extra == "variance":
        answers[EXTRA, at] = (shares * np.sqrt(np.abs(found[EXTRA])) + (1 - shares) * np.sqrt(mean[EXTRA])) ** 2
    elif queries.extra == "slopes":
        blended = mean[EXTRA] + shares * (found[EXTRA] - mean[EXTRA])
        answers[EXTRA, at] = blended + correction * _share_slopes(smoother, means, some)
    return answers


def undamped_precision(design: Design) -> float:
    """No kernel passes 1, so V ≤ the heaviest point's weight / the precision, which clears most queries at no cost."""
    return design.heaviest_pooled / _ALLOWED


def _candidates(smoother: Smoother, queries: Queries, answers: Array) -> Index:
    design = smoother.design
    possible = ~(answers[PRECISION] >= undamped_precision(design)) & ~np.isnan(answers[VALUE])
    if queries.own is not None and design.labels is None and design.counts is not None:
        possible &= design.counts[queries.own] == 1  # The point's other rows will be put back, at the query itself.
    return np.flatnonzero(possible)


def _evaluated(smoother: Smoother, queries: Queries) -> Array:
    """Only the reference method leaves a held-out point out of a variance."""
    return (evaluate if queries.own is None else by_reference)(smoother, queries)


def _shares(smoother: Smoother, means: Smoother, queries: Queries) -> Array:
    """λ."""
    queries = replace(queries, extra="variance", noise=smoother.design.pooled_weights / smoother.design.w)
    factors = np.nan_to_num(_evaluated(smoother, queries)[EXTRA][0], nan=np.inf)
    excess, shares = np.log(np.maximum(factors / _ALLOWED, 1)), np.ones(len(queries))
    if len(at := np.flatnonzero(excess)):
        power = (1 + _evaluated(means, queries.take(at))[EXTRA][0]) / 2
        shares[at] = np.exp(-power * excess[at] ** 2 / (excess[at] + _ONSET))
    return shares


def _share_slopes(smoother: Smoother, means: Smoother, queries: Queries) -> Array:
    """By central differences."""
    slopes = np.zeros(queries.x.shape)
    for feature, width in zip(smoother.design.numeric, smoother.widths[:, 0] / smoother.stretch[:, 0], strict=True):
        step = np.eye(len(slopes))[:, [feature]] * _STEP * width * min(smoother.smoothing.span or 1, 1)
        after, before = (_shares(smoother, means, Queries(queries.x + sign * step)) for sign in (1, -1))
        slopes[feature] = (after - before) / (2 * step[feature])
    return slopes
