"""Ruppert, Sheather and Wand's (1995) direct plug-in bandwidth, for a Gaussian local linear fit in one feature.

The bandwidth with the least asymptotic error is (σ²·range / (2√π·θ₂₂·n))^(1/5), where θᵣₛ is the mean of m⁽ʳ⁾m⁽ˢ⁾.
Local fits estimate θ₂₂ and σ², with bandwidths that come in turn from quartics fitted to blocks of the rows.
The trimming, the blocks and the grid are those of KernSmooth's `dpill`.
"""

import numpy as np
from numpy.polynomial import Polynomial

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError

_TRIMMED, _EDGE = 0.01, 0.05
"""The share of the rows that is left out at each end, and the share of the range where curvature is not counted."""
_MOST_BLOCKS, _BLOCK_ROWS = 5, 20
_GRID, _REACH = 401, 4
"""Rows are binned on so many nodes, and the Gaussian ends at so many bandwidths."""


def plug_in(rows: Rows) -> Array:
    if rows.levels != (0,):
        raise InputError('bandwidth "plug_in" is for one numeric feature: use "auto".')
    trimmed = int(_TRIMMED * len(rows))
    kept = rows.take(np.argsort(rows.x[:, 0], kind="stable")[trimmed : len(rows) - trimmed])
    width, found = kept.high - kept.low, np.nan
    if width > 0 and len(kept) > 5 and np.ptp(kept.y) > 0:
        with np.errstate(all="ignore"):
            found = _on_unit_range((kept.x[:, 0] - kept.low) / width, (kept.y - kept.y.mean()) / np.ptp(kept.y))
    if not 0 < found < np.inf:
        raise InputError('bandwidth "plug_in" cannot estimate the curvature and the noise of these rows: use "auto".')
    return found * width


def _on_unit_range(x: Array, y: Array) -> float:
    count, (variance, theta_24) = len(x), _from_quartics(x, y)
    nodes = np.minimum((x * (_GRID - 1)).astype(np.intp), _GRID - 2)
    shares = x * (_GRID - 1) - nodes
    nodes, parts = np.append(nodes, nodes + 1), np.append(1 - shares, shares)
    counts, totals = (np.bincount(nodes, each, _GRID).astype(np.float64) for each in (parts, parts * np.tile(y, 2)))
    constant = (3 / 8 if theta_24 < 0 else 15 / 16) / np.sqrt(np.pi)
    curvature = 2 * _weights(counts, (constant * variance / (np.abs(theta_24) * count)) ** (1 / 7), 3, 2) @ totals
    inner = slice(int(_EDGE * _GRID), _GRID - int(_EDGE * _GRID))
    theta_22 = curvature[inner] ** 2 @ counts[inner] / count
    constant = 4 * (1 / 2 + 2 * np.sqrt(2) - 4 / 3 * np.sqrt(3)) / np.sqrt(2 * np.pi)
    weights = _weights(counts, (constant * (variance / (theta_22 * count)) ** 2) ** (1 / 9), 1, 0)
    fitted = weights @ totals
    squares = y @ y - 2 * fitted @ totals + fitted**2 @ counts
    df = count - 2 * weights.diagonal() @ counts + counts @ weights**2 @ counts
    return float((squares / df / (2 * np.sqrt(np.pi) * theta_22 * count)) ** (1 / 5))


def _from_quartics(x: Array, y: Array) -> tuple[float, float]:
    """σ² and θ₂₄, from the number of blocks that Mallows' Cp prefers."""
    count = len(x)
    blocks = np.arange(1, max(min(count // _BLOCK_ROWS, _MOST_BLOCKS), 1) + 1)
    squares, products = np.zeros((2, len(blocks)))
    for at, number in enumerate(blocks):
        for rows in np.split(np.arange(count), count // number * np.arange(1, number)):
            domain = x[rows[[0, -1]]] + [0, 1e-9]
            quartic = Polynomial.fit(x[rows], y[rows], 4, domain=domain, full=True)[0]
            squares[at] += np.sum((y[rows] - quartic(x[rows])) ** 2)
            products[at] += quartic.deriv(2)(x[rows]) @ quartic.deriv(4)(x[rows])
    variances = squares / (count - 5 * blocks)
    best = np.argmin(squares / variances[-1] + 10 * blocks)
    return variances[best], products[best] / count


def _weights(counts: Array, bandwidth: float, degree: int, power: int) -> Array:
    """The part of a row at each node (across) in the coefficient of that power at each node (down)."""
    if not 0 < bandwidth < np.inf:
        return np.full((_GRID, _GRID), np.nan)
    lags = (np.arange(_GRID) - np.arange(_GRID)[:, None]) / (_GRID - 1)
    kernel = np.exp(-0.5 * (lags / bandwidth) ** 2) * (np.abs(lags) <= _REACH * bandwidth)
    unit = min(bandwidth, 1)
    monomials = np.polynomial.polynomial.polyvander(lags / unit, degree)
    gram = (monomials * (kernel * counts)[:, :, None]).swapaxes(1, 2) @ monomials
    inverse = np.linalg.pinv(gram, rtol=1e-12, hermitian=True)
    return np.asarray(kernel * np.matvec(monomials, inverse[:, power]) / unit**power)
