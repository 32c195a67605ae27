"""The linear-time method for a span on a line, from running sums of powers.

Queries within a radius or two of each other share a stretch of points, which is mapped to t in [−1, 1]. On either side
of a query the kernel is a polynomial in t, so each moment is a combination of differences of running sums of w·tᵏ.
"""

from functools import cache
from itertools import pairwise
from math import comb

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.cell_sums import powers_of, run_starts
from kernelwright.core.local.kernels import Compact
from kernelwright.core.local.neighbours import among_all, among_runs
from kernelwright.core.local.reach import Reach, line_reach
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother
from kernelwright.core.local.solve import NormalEquations
from kernelwright.core.runtime import threaded

_SHORT_WINDOW, _FEW_PAIRS = 16, 10_000
"""Up to so many points in a window, or in all of them, summing directly is quicker."""
_BATCH_POINTS, _BATCH_QUERIES = 4_096, 2_048
"""So many stay in the cache."""
_ATTEMPTS = (1.5, np.float64, 1), (0.4, np.float64, 3), (0.2, np.longdouble, 12)
"""A stretch's length in radii, its precision, and the fewest queries that repay it. Each attempt takes the queries that
the last left ill-conditioned: longer stretches overlap less, but their powers cancel more."""
_GOOD_TO = 1e-13
"""The share of its size that `NormalEquations` takes a sum to be good to."""


@cache
def _shifts(kernel: Compact, form: str) -> Array:
    """C[side, i, k], with f(v + z) = Σ C[side, i, k]·vⁱ·zᵏ to the left and the right of 0."""
    plain = kernel.polynomial
    forms = {
        "plain": plain,
        "squared": plain**2,
        "derivative": plain.deriv(),
        "dilation": plain.deriv() * Polynomial([0, 1]),
    }
    order = len((plain**2 if form == "squared" else plain).coef)
    matrix = np.zeros((2, order, order))
    for total, coefficient in enumerate(forms[form].coef):
        for power in range(total + 1):
            sign = (-1) ** (total + (form == "derivative"))
            matrix[:, power, total - power] = np.array([sign, 1]) * coefficient * comb(total, power)
    return matrix


def _part(pairs: NDArray[np.complexfloating], part: int) -> Array:
    return np.asarray((pairs.imag if part % 2 else pairs.real)[part // 2])


class _Stretches:
    """Some stretches laid end to end, each from its `low` point up to its `high` one."""

    def __init__(self, smoother: Smoother, noise: Array | None, low: Index, high: Index, centres: Array) -> None:
        """The sums are taken in the precision of `centres`."""
        assert isinstance(smoother.kernel, Compact)
        design, degree, sizes = smoother.design, smoother.terms.degree, high - low + 1
        self._smoother, self._kernel, x = smoother, smoother.kernel, design.x[0]
        self._centres, self._units = centres, np.maximum(x[high - 1] - centres, centres - x[low])
        firsts = sizes.cumsum() - sizes  # Each has a column before its points, which takes the sums back to about 0.
        self._origins = low - firsts
        points = np.maximum(np.arange(sizes.sum()) + self._origins.repeat(sizes) - 1, low.repeat(sizes))
        order = self._kernel.polynomial.degree()
        self._counts = order + 2 * degree + 1, order + degree + 1, 2 * order + 2 * degree + 1
        t = (x[points] - centres.repeat(sizes)) / self._units.repeat(sizes)
        powers = powers_of(t, self._counts[0 if noise is None else 2])
        values = [*design.values] if noise is None else [*design.values, noise, 0 * noise]
        self._running = np.empty((len(values) // 2, *powers.shape), dtype=np.result_type(t, 1j))
        """Two sums to a number: each step of a running sum waits for the last, and can as well add both."""
        for part, each in enumerate(values):
            np.multiply(powers, each[points], out=_part(self._running, part))
        self._running[:, :, firsts] = 0
        if len(firsts) > 1:
            self._running[:, :, firsts[1:]] = -np.add.reduceat(self._running[:, :, : firsts[-1]], firsts[:-1], axis=2)
        np.cumsum(self._running, axis=2, out=self._running)

    def evaluate(self, queries: Queries, reach: Reach, stretch: Index, edges: Index) -> tuple[Array, Mask]:
        """`edges` has rows for each window's start, its first point past the query, and its end."""
        smoother, terms, answer = self._smoother, self._smoother.terms, queries.blank()
        width, units = smoother.widths[0, 0], self._units[stretch]
        s, scale = (queries.x[0] - self._centres[stretch]) / units, units / (reach.radius * width)
        running = self._running.take(edges - self._origins[stretch], axis=2)
        sides = running[:, :, 1:] - running[:, :, :2]

        def weights(form: str) -> Array:
            matrix = _shifts(self._kernel, form)
            return np.asarray((matrix @ powers_of(-s * scale, matrix.shape[1])) * powers_of(scale, matrix.shape[1]))

        def sums(coefficients: Array, part: int) -> Array:
            moments, order = _part(sides, part)[: self._counts[part]].swapaxes(0, 1), coefficients.shape[1]
            lowest = range(moments.shape[1] - order + 1)
            found = [np.einsum("siq,siq->q", coefficients, moments[:, at : at + order]) for at in lowest]
            return np.array(found, dtype=np.float64)

        def size(coefficients: Array, part: int) -> Array:
            """Of the even moments. No higher power of t is larger than theirs."""
            roundings = np.abs(coefficients).sum(axis=1).max(axis=0) * (np.finfo(s.dtype).eps / _GOOD_TO)
            return np.asarray(_part(running, part)[: 2 * terms.count : 2, 2] * roundings, dtype=np.float64)

        plain, at_query = weights("plain"), powers_of(s.astype(np.float64), 2 * terms.degree + 1)
        zeroth, first = sums(plain, 0), sums(plain, 1)
        sizes = size(plain, 0) + np.abs(zeroth[::2])
        if queries.own is not None:
            zeroth -= smoother.design.values[0, queries.own] * at_query
            first -= smoother.design.values[1, queries.own] * at_query[: terms.count]
        solution = NormalEquations(terms, zeroth[terms.products], first, at_query[: terms.count], sizes)
        answer[VALUE], answer[PRECISION] = solution.value, solution.precision
        ill_conditioned = solution.ill_conditioned(queries.extra == "slopes") | ~np.isfinite(solution.value)
        if queries.extra == "slopes":
            fitted, shares = solution.coefficients
            moved = -(weights("derivative") / reach.radius + weights("dilation") * reach.drift[0]) / width
            influences = sums(moved, 1) - np.einsum("ijq,jq->iq", sums(moved, 0)[terms.products], fitted)
            answer[EXTRA] = (shares * influences).sum(axis=0) + terms.gradient(fitted, solution.monomials) / units
        elif queries.extra == "variance":
            shares, squared = solution.coefficients[1], weights("squared")
            answer[EXTRA] = variance = np.einsum("iq,ijq,jq->q", shares, sums(squared, 2)[terms.products], shares)
            ill_conditioned |= ~((shares**2 * size(squared, 2)).sum(axis=0) <= 1e7 * variance)
        return answer, ill_conditioned


def _stretch_of(places: Array, radii: Array, length: float) -> Index:
    """For sorted queries. A stretch is so many radii long, and shorter where the radius changes."""
    steps = np.diff(places) / np.minimum(radii[1:], radii[:-1]) + 2 * np.abs(np.diff(np.log(radii)))
    return np.append(0, np.minimum(steps / length, 1).cumsum()).astype(np.intp)


def _by_stretches(
    smoother: Smoother, queries: Queries, reach: Reach, ends: Index, labels: Index, precision: type[np.floating]
) -> tuple[Array, Mask]:
    """For sorted queries, with the `ends` of their windows and the `labels` of their stretches: the answers, and
    which are ill-conditioned."""
    design, places, (start, end), firsts = smoother.design, queries.x[0], ends, run_starts(labels)
    low, high = np.minimum.reduceat(start, firsts), np.maximum.reduceat(end, firsts)
    bounds = np.append(firsts, len(places))
    centres = places[(firsts + bounds[1:]) // 2].astype(precision)
    stretch = np.arange(len(firsts)).repeat(np.diff(bounds))
    edges = np.array([start, design.x[0].searchsorted(places, side="right"), end])
    noise = None if queries.noise is None else design.w**2 * queries.noise
    answers, ill_conditioned = queries.blank(), np.empty(len(queries), dtype=np.bool_)

    def work(batch: tuple[int, int]) -> None:
        first, last = batch
        with np.errstate(all="ignore"):
            stretches = _Stretches(smoother, noise, low[first:last], high[first:last], centres[first:last])
            for run in runs(bounds[last] - bounds[first], _BATCH_QUERIES):
                at = slice(bounds[first] + run.start, bounds[first] + run.stop)
                found = stretches.evaluate(queries.take(at), reach.take(at), stretch[at] - first, edges[:, at])
                answers[:, at], ill_conditioned[at] = found

    batches = run_starts(((high - low).cumsum() - 1) // _BATCH_POINTS)
    threaded(work, list(pairwise([*batches.tolist(), len(firsts)])))
    return answers, ill_conditioned


def by_span(smoother: Smoother, queries: Queries, fast: bool = True) -> Array:
    """As `evaluate`; or by the reference method alone."""
    if not smoother.design.on_line or smoother.design.labels is not None:
        return among_all(smoother, queries)
    reach, start, end = line_reach(smoother, queries)
    answers, left = queries.blank(), np.ones(len(queries), dtype=np.bool_)
    for length, precision, fewest in _ATTEMPTS if fast else ():
        at = np.flatnonzero(left & (end - start > _SHORT_WINDOW))
        if (end - start)[at].sum() <= fewest * _FEW_PAIRS:
            break
        at = at[np.argsort(queries.x[0, at], kind="stable")]
        with np.errstate(all="ignore"):
            labels = _stretch_of(queries.x[0, at], reach.radius[at] * smoother.widths[0, 0], length)
        shared = np.bincount(labels)[labels] >= fewest
        if len(at := at[shared]):
            ends = np.array([start[at], end[at]])
            answers[:, at], left[at] = _by_stretches(
                smoother, queries.take(at), reach.take(at), ends, labels[shared], precision
            )
    if len(at := np.flatnonzero(left)):
        answers[:, at] = among_runs(smoother, queries.take(at), reach.take(at), start[at], end[at])
    return answers
