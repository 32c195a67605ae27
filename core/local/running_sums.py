"""Sums of a piecewise polynomial kernel along one feature, from running sums of powers.

Powers are taken about the middle of each cell, one bandwidth wide, so that they cancel little. A window then falls into
four pieces: the end of the cell before, the query's own cell to its left and right, and the start of the cell after.
"""

from functools import lru_cache
from math import comb

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.cell_sums import powers_of, run_starts

_LAST_CELL = 1e12
"""Further from the origin, rounding can put a point in the wrong cell."""


def window(x: Array, queries: Array, radius: Array | float) -> tuple[Index, Index]:
    """The run of sorted `x` for which |x − query| ≤ radius, rounded as that formula is and not as query ± radius."""
    slack = 4 * np.spacing(np.abs(queries) + radius)
    start, end = x.searchsorted(queries - radius - slack), x.searchsorted(queries + radius + slack, side="right")
    for edge, inward, own in (start, 1, 0), (end, -1, -1):
        while (
            out := np.flatnonzero((np.abs(x.take(edge + own, mode="clip") - queries) > radius) & (start < end))
        ).size:
            edge[out] += inward
    return start, end


@lru_cache(maxsize=256)
def _expansion(coefficients: tuple[float, ...], powers: int) -> Array:
    """C[j, a, b], with (Σₖ cₖ·uᵏ)·uʲ = Σ C[j, a, b]·tᵃ·sᵇ for u = t + s."""
    order = len(coefficients) + powers - 1
    matrix = np.zeros((powers, order, order))
    for power in range(powers):
        for total, coefficient in enumerate(coefficients, power):
            for b in range(total + 1):
                matrix[power, total - b, b] = coefficient * comb(total, b)
    return matrix


class RunningSums:
    """`LineSums` for f(u) = Σ cₖ·uᵏ on (0, 1], mirrored onto [−1, 0] with the sign `parity`, and 0 elsewhere."""

    def __init__(
        self, coefficients: Array, parity: int, x: Array, values: Array, bandwidth: float, powers: int
    ) -> None:
        self.unit = min(bandwidth, float(x[-1] - x[0]) or bandwidth)
        self._x, self._bandwidth, self._powers = x, bandwidth, powers
        exponents = np.arange(len(coefficients))
        right = coefficients * (self.unit / bandwidth) ** exponents
        self._sides = [_expansion(tuple(side), powers) for side in (parity * right * (-1.0) ** exponents, right)]
        self._order = self._sides[0].shape[1]
        self._cancellation = max(float(np.abs(right) @ 2.0**exponents) / 500, 0.05)
        self._cells = self._cell_of(x)
        starts = run_starts(self._cells)
        sizes = np.diff(starts, append=len(x))
        self._centres = x[starts + sizes // 2].repeat(sizes)
        self._running = np.zeros((len(values), self._order, len(x) + 1))
        terms = self._running[:, :, 1:]
        np.multiply(values[:, None], powers_of(((x - self._centres) / self.unit).clip(-2, 2), self._order), out=terms)
        np.cumsum(terms, axis=2, out=terms)

    def _cell_of(self, points: Array) -> Array:
        positions = (points - self._x[len(self._x) // 2]) / self._bandwidth
        return np.asarray(np.rint(positions.clip(-2 * _LAST_CELL, 2 * _LAST_CELL)))

    def at(self, queries: Array) -> tuple[Array, Array]:
        cells, (start, end) = self._cell_of(queries), window(self._x, queries, self._bandwidth)
        own_start, own_end = (self._cells.searchsorted(cells + step).clip(start, end) for step in (-0.5, 0.5))
        edges = np.array([start, own_start, self._x.searchsorted(queries, side="right"), own_end, end])
        running: list[Array] = [self._running.take(np.asarray(edge), axis=2) for edge in edges]
        sums = np.zeros((len(self._running), self._powers, len(queries)))
        sizes = running[4][0, : self._powers : 2].copy()
        for piece in range(4):
            shifts = (self._centres.take(edges[piece], mode="clip") - queries) / self.unit
            shifts[edges[piece] == edges[piece + 1]] = 0
            shifted, moments = powers_of(shifts, self._order), running[piece + 1] - running[piece]
            polynomials = self._sides[piece // 2].reshape(-1, self._order) @ moments
            sums += np.einsum("vjaq,aq->vjq", polynomials.reshape(*sums.shape[:2], self._order, -1), shifted)
            sizes += running[4][0, 0] * shifted[: self._powers : 2]
        sizes *= self._cancellation
        # Rounding can put the very edge of a window in a fourth cell.
        first, last = self._cells.take(start, mode="clip"), self._cells.take(end - 1, mode="clip")
        sizes[:, (first < cells - 1) | (last > cells + 1) | (np.abs(cells) > _LAST_CELL)] = np.inf
        return sums, sizes
