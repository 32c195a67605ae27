"""Sums of a smooth kernel along one feature, in time linear in the points.

The line is cut into cells about one bandwidth wide. Between two cells the kernel is, to 1e-13, a polynomial in the
positions within each. So a cell's sources shrink to a few moments, fixed matrices carry those to the cells nearby, and
there they are the coefficients of a polynomial in the query.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from kernelwright.core.arrays import Array, Index
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import threaded

CHUNK = 24_000
"""Points whose powers stay in the cache."""
_REACH = 10
"""Bandwidths, beyond which a weight is under 1e-21."""
_MOST_HALVINGS = 4
"""Of a cell's width. Each doubles the cells within reach."""
_LARGE_CELL = 300
"""From this many points a cell, a matrix product for each beats one vectorised pass over all."""
_LAST_CELL = 1e7
"""Positions further than this many cells from the origin have lost too many digits."""


class LineSums(Protocol):
    """Σ value · f(gap / bandwidth) · (gap / unit)ʲ over sorted sources, where gap = source − query."""

    @property
    def unit(self) -> float: ...

    def at(self, queries: Array) -> tuple[Array, Array]:
        """For sorted queries: sums of shape (values, powers, queries), and sizes for the first row of values.

        A size has shape (queries,) or (even powers, queries). Its sum errs by about 1e-13 of itself plus that size.
        """


def powers_of(points: Array, count: int) -> Array:
    powers = np.empty((count, *points.shape), dtype=np.result_type(points, 1.0))
    powers[0], known = 1, 1
    while known < count:
        more = min(known, count - known)
        np.multiply(powers[:more], powers[known - 1] * points, out=powers[known : known + more])
        known += more
    return powers


def run_starts(ordered: Array | Index) -> Index:
    """Where each run of equal values begins."""
    changes = np.empty(len(ordered), dtype=np.bool_)
    changes[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:])
    return changes.nonzero()[0]


@lru_cache(maxsize=256)
def _transfer(profile: Callable[[Array], Array], width: float, reach: int, powers: int) -> tuple[Array, Array]:
    """From the moments of the cells at each offset to a polynomial for each power; and how its error decays."""
    nodes, offsets = chebpts1(13 + powers // 2), np.arange(-reach, reach + 1)
    gaps = offsets[:, None, None] + (nodes[:, None] - nodes) / 2
    exact = powers_of(gaps, powers) * profile(gaps * width)
    basis = np.vander(nodes, increasing=True)
    coefficients = np.linalg.solve(basis, np.linalg.solve(basis, exact).swapaxes(2, 3))
    envelope = np.exp(-((offsets * width) ** 2) / 4)
    return coefficients.transpose(1, 3, 0, 2).reshape(len(offsets) * len(nodes), -1), envelope


class CellSums:
    """`LineSums` for a profile as smooth, and as quick to vanish, as the Gaussian."""

    def __init__(
        self, profile: Callable[[Array], Array], x: Array, values: Array, bandwidth: float, powers: int, spread: float
    ) -> None:
        # Cells narrower than a bandwidth keep the digits of high powers when most points lie within a small part of it.
        halvings = max(int(np.log2(bandwidth / (4 * spread))), 0)
        span = float(x[-1] - x[0]) or spread
        if span * 2**_MOST_HALVINGS > bandwidth:
            halvings = min(halvings, _MOST_HALVINGS)
        self.unit = bandwidth * 0.5**halvings
        reach = min(_REACH << halvings, _REACH << _MOST_HALVINGS)
        self._covers_all = halvings > _MOST_HALVINGS
        self._origin, self._powers, self._offsets = x[len(x) // 2], powers, np.arange(-reach, reach + 1)
        self._matrix, self._envelope = _transfer(profile, 0.5**halvings, reach, powers)
        self._order = len(self._matrix) // len(self._offsets)
        parts = threaded(lambda run: self._moments(x[run], values[:, run]), runs(len(x), CHUNK))
        cells, moments = np.concatenate([part[0] for part in parts]), np.concatenate([p[1] for p in parts], axis=1)
        if len(parts) > 1:
            starts = run_starts(cells)
            cells, moments = cells[starts], np.add.reduceat(moments, starts, axis=1)
        # A last, empty cell stands for all those that hold no source.
        self._cells = np.append(cells, np.inf)
        self._cell_moments = np.concatenate([moments, np.zeros_like(moments[:, :1])], axis=1)
        self._beyond_reach = 1e-9 * float(moments[0, :, 0].sum()) * np.exp(powers - 1)

    def _locate(self, points: Array) -> tuple[Array, Index, Index, Array]:
        """The cells of sorted points, where each starts and ends, and the powers of positions in [−1, 1] within."""
        positions = ((points - self._origin) / self.unit).clip(-2 * _LAST_CELL, 2 * _LAST_CELL)
        cells = np.rint(positions)
        starts = run_starts(cells)
        positions -= cells
        positions *= 2
        return cells[starts], starts, np.append(starts[1:], len(points)), powers_of(positions, self._order)

    def _moments(self, x: Array, values: Array) -> tuple[Array, Array]:
        cells, starts, ends, powers = self._locate(x)
        if len(cells) * _LARGE_CELL > len(x):
            return cells, np.add.reduceat(values[:, None] * powers, starts, axis=2).swapaxes(1, 2)
        return cells, np.stack([values[:, a:b] @ powers[:, a:b].T for a, b in zip(starts, ends, strict=True)], axis=1)

    def at(self, queries: Array) -> tuple[Array, Array]:
        cells, starts, ends, powers = self._locate(queries)
        wanted = cells[:, None] + self._offsets
        found = self._cells.searchsorted(wanted)
        found[self._cells[found] != wanted] = -1
        nearby = self._cell_moments.take(found, axis=1)
        polynomials = nearby.reshape(len(nearby), len(cells), -1) @ self._matrix
        polynomials = polynomials.swapaxes(0, 1).reshape(len(cells), -1, self._order)
        if len(cells) * _LARGE_CELL > len(queries):
            sums = np.einsum("jkq,kq->jq", polynomials.transpose(1, 2, 0).repeat(ends - starts, axis=2), powers)
        else:
            sums = np.empty((polynomials.shape[1], len(queries)))
            for polynomial, start, end in zip(polynomials, starts, ends, strict=True):
                np.matmul(polynomial, powers[:, start:end], out=sums[:, start:end])
        sizes = nearby[0, :, :, 0] @ self._envelope + self._beyond_reach
        sizes[np.abs(cells) > (self._offsets[-1] / 2 if self._covers_all else _LAST_CELL)] = np.inf
        return sums.reshape(len(nearby), self._powers, -1), sizes.repeat(ends - starts)
