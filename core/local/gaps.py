"""Many queries in one gap between sites, as when a block of a series is held out.

So far from every site, a Gaussian's linear-time sums have no digits left. But the curve is smooth there, so it is
computed carefully at a few Chebyshev points and interpolated, on ever shorter pieces until that is accurate.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebval, chebvander

from kernelwright.core.arrays import Array
from kernelwright.core.local.cell_sums import run_starts

_NODES = chebpts2(17)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))
CROWD = 4 * len(_NODES)
_TOLERANCE = 1e-8


def interpolated(exact: Callable[[Array], Array], sites: Array, queries: Array, spread: float) -> Array:
    """The curve at those sorted queries that crowd in a gap between sorted sites, and NaN at the others."""
    values = np.full(len(queries), np.nan)
    starts = run_starts(sites.searchsorted(queries))
    pieces = np.column_stack([starts, np.append(starts[1:], len(queries))])
    while len(pieces := pieces[pieces[:, 1] - pieces[:, 0] >= CROWD]):
        low, high = queries[pieces[:, :1]], queries[pieces[:, 1:] - 1]
        nodes = low + (high - low) * (_NODES + 1) / 2
        series = exact(nodes.ravel()).reshape(nodes.shape) @ _TO_SERIES.T
        done = np.abs(series[:, -3:]).sum(axis=1) <= _TOLERANCE * np.maximum(spread, np.abs(series[:, 0]))
        for (start, end), coefficients in zip(pieces[done], series[done], strict=True):
            offsets = queries[start:end] - queries[start]
            values[start:end] = chebval(2 * offsets / (offsets[-1] or 1) - 1, coefficients)
        starts, ends = pieces[~done].T
        middles = (starts + ends) // 2
        pieces = np.column_stack([np.append(starts, middles), np.append(middles, ends)])
    return values
