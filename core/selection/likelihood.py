"""A bandwidth for each feature, proposed by marginal likelihood. Cross-validation then has the last word.

With a dozen bandwidths to set, the likelihood overfits less than a held-out error does, and its gradient is cheaper.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.kernels import Scaled
from kernelwright.core.kernels.stationary import Laplacian, Matern32, Stationary
from kernelwright.core.linalg.distances import squared_distances
from kernelwright.core.selection.search import descend

_BLOCK_ROWS = 500
_MOST_ROWS = 2_000
_PRIOR_WIDTH = 0.5
"""Log bandwidths, in units of each feature's scale, are drawn together by a Student-t prior of this width. Its tails
let a feature that the data rule out go."""
_PRIOR_FREEDOM = 6
_CATEGORY_SCALE = 0.5
"""The standard deviation of an even indicator."""
_LOG_BANDWIDTHS = -6.0, 8.0
_LOG_RIDGES = -18.0, 5.0
_GAIN = 0.05
"""A step that gains less log-likelihood than this ends the search."""
_UNLIKELY = 3.0
_FINE_GAPS = 15.0
"""A bandwidth of this many scales over the rows spans about four gaps between neighbours."""
LAPLACIAN_STRETCH = 4.0
"""exp(−‖u‖₁) falls about as fast as Matérn 3/2 does at this many times its bandwidth."""


@dataclass(frozen=True)
class _Block:
    columns: Array
    """The numeric features, centred, and an indicator over √2 for each category."""
    owners: Index
    """The feature behind each column."""
    y: Array
    noise: Array
    """Each row's noise variance, relative to the ridge."""


def relevant_bandwidths(rows: Rows, kernel: Scaled, free: Mask) -> Array:
    """The kernel's own, where they are not free."""
    fixed = kernel.bandwidth.copy()
    scales = np.where(np.array(rows.levels) > 0, _CATEGORY_SCALE, rows.scales)
    start = np.append(np.full(free.sum(), np.log(1.5 * len(fixed) ** 0.5)), np.log(0.1))
    assert isinstance(kernel, Stationary)
    stretch = LAPLACIAN_STRETCH if isinstance(kernel, Laplacian) else 1.0
    radial = kernel if stretch == 1 else Matern32.of(rows, fixed)
    blocks = [block for block in _blocks(rows) if len(block.y) > 2 and block.y.any()]
    size, baseline = sum(len(block.y) for block in blocks), []
    residuals: dict[bytes, Array] = {}

    def bandwidths(point: Array) -> Array:
        found = fixed / stretch
        found[free] = scales[free] * np.exp(point[:-1])
        return found

    def objective(point: Array) -> tuple[float, Array]:
        """Per row, so that the first step is modest, and from the start's value, so that the tolerance is absolute."""
        value, gradient = _prior(point[:-1])
        for block in blocks:
            deviance, slopes, residuals[point.tobytes()] = _likelihood(
                block, radial, bandwidths(point), float(np.exp(point[-1]))
            )
            value, gradient = value + deviance, gradient + slopes[np.append(free, True)]
        baseline.append(value)
        return (value - baseline[0]) / size, gradient / size

    if blocks and free.any():
        low, high = np.array([_LOG_BANDWIDTHS] * (len(start) - 1) + [_LOG_RIDGES]).T
        search = partial(descend, objective, low=low, high=high, passes=40, tolerance=_GAIN / size)
        found = search(start)
        # The gradient cannot see structure much finer than the bandwidth, so restart from a narrow one.
        agreement = _neighbours_agree(blocks[-1], residuals[found[1].tobytes()])[free]
        if agreement.max() > _UNLIKELY:
            start[:-1] += 2
            start[agreement.argmax()] = np.log(_FINE_GAPS / len(blocks[-1].y))
            found = min(found, search(start), key=lambda each: each[0])
        start = found[1]
    return np.where(free, bandwidths(start) * stretch, fixed)


def _blocks(rows: Rows) -> list[_Block]:
    """Equal parts of the rows, taken as independent. They are dealt in sorted order, so row order does not matter."""
    rows = rows.take(sample(len(rows), _MOST_ROWS))
    order = np.lexsort([rows.y, *rows.x.T])
    count = -(-len(rows) // _BLOCK_ROWS)
    order = order[np.random.default_rng(0).permutation(len(order))]
    return [_block(rows.take(order[part::count])) for part in range(count)]


def _block(rows: Rows) -> _Block:
    parts = [
        (column[:, None] == np.unique(column)) / 2**0.5 if levels else column[:, None] - np.median(column)
        for column, levels in zip(rows.x.T, rows.levels, strict=True)
    ]
    owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    y = rows.y - np.median(rows.y)
    return _Block(np.hstack(parts), owners, y / (np.abs(y).max() or 1), rows.w.mean() / rows.w)


def _neighbours_agree(block: _Block, residuals: Array) -> Array:
    """For each feature, how well the signs of the residuals agree between neighbours along it, as a z-score."""
    signs = np.sign(residuals - np.median(residuals))
    ordered = signs[np.argsort(block.columns, axis=0, kind="stable")]
    by_column = np.einsum("ij,ij->j", ordered[1:], ordered[:-1]) / len(signs) ** 0.5
    return np.bincount(block.owners, by_column) / np.bincount(block.owners)


def _prior(logs: Array) -> tuple[float, Array]:
    deviations, spread = logs - logs.mean(), _PRIOR_FREEDOM * _PRIOR_WIDTH**2
    slopes = (_PRIOR_FREEDOM + 1) * deviations / (spread + deviations**2)
    return (_PRIOR_FREEDOM + 1) / 2 * np.log1p(deviations**2 / spread).sum(), np.append(slopes - slopes.mean(), 0)


def _likelihood(block: _Block, kernel: Stationary, bandwidths: Array, ridge: float) -> tuple[float, Array, Array]:
    """Minus the restricted log-likelihood, with the scale profiled out; its gradient in the settings' logs; and Gy.

    With C = K + ridge·noise, and G = C⁻¹ less its part along the constant, that is
    ½[(n−1)·log yᵀGy + log|C| + log 1ᵀC⁻¹1]. It changes by ½ Σ W∘dC, where W = G − (n−1)·Gy(Gy)ᵀ / yᵀGy.
    """
    size, points = len(block.y), block.columns / bandwidths[block.owners]
    covariance = np.empty((size, size))
    squared_distances(points, points)(slice(None), slice(None), covariance)
    derivative = covariance.copy()
    kernel.profile(covariance)
    kernel.derivative(derivative)
    covariance.flat[:: size + 1] += ridge * block.noise + 1e-10
    lower = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    log_determinant = 2 * np.log(lower.diagonal()).sum()
    half = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    inverse = half + half.T
    inverse.flat[:: size + 1] /= 2
    constant = inverse.sum(axis=1)
    solved = inverse @ block.y - constant * (constant @ block.y / constant.sum())
    residual = solved @ block.y
    removed = np.array([constant / constant.sum() ** 0.5, solved * ((size - 1) / residual) ** 0.5])
    inverse -= removed.T @ removed.copy()
    by_ridge = ridge / 2 * (inverse.diagonal() @ block.noise)
    # ∂d²/∂log h = −2u², and Σ M∘(a − b)² = 2(Σ a²·rowsum(M) − aᵀMa).
    derivative *= inverse
    by_column = 2 * np.einsum("ij,ij->j", points, derivative @ points - derivative.sum(axis=1)[:, None] * points)
    value = ((size - 1) * np.log(residual) + log_determinant + np.log(constant.sum())) / 2
    return float(value), np.append(np.bincount(block.owners, by_column), by_ridge), solved
