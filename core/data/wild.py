"""Rows whose targets are mistakes: far from the curve, with nothing between them and the other rows."""

import numpy as np
from scipy.ndimage import median_filter

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.pilot import robust_scale

STRUCTURE = 0.3
"""Where this share of the suspects is foreseen, the others are taken to be of their kind."""
_WILD = 4.5
"""Robust standard deviations. Gaussian noise passes this in one row of 150,000."""
_SKEWED = 1.3
"""How much farther the residuals reach above their median than below it."""
_NEIGHBOURS = 31
"""Enough rows to judge the noise by, at a level of the prediction."""


def _standardised(residuals: Array, predicted: Array) -> Array:
    """By the noise of all the rows or, where it is larger, that of the rows with like predictions."""
    order, local = np.argsort(predicted, kind="stable"), np.empty(len(residuals))
    local[order] = 1.4826 * median_filter(np.abs(residuals[order]), min(_NEIGHBOURS, len(order)), mode="mirror")
    least = robust_scale(residuals) + 1e-6 * float(np.std(predicted)) + 1e-300  # Rounding is no noise.
    return np.abs(residuals) / np.maximum(local, least)


def wild_rows(residuals: Array, predicted: Array) -> Mask:
    return _standardised(residuals, predicted) > _WILD


def contaminated(y: Array, residuals: Array) -> bool:
    """A heavy tail thins out as it goes, so it has more rows in its shoulder than far beyond. Mistakes have not.

    Nor are the large values wild where many rows share the lowest one, as claims of zero do.
    """
    if len(y) < 12 or np.mean(y == y.min()) > 0.15:
        return False
    low, middle, high = np.quantile(residuals, [0.15, 0.5, 0.85])
    if high - middle > _SKEWED * (middle - low):  # Of a skewed target, only what is far by its logarithm.
        shift = np.median(y) - 2 * y.min()
        logs, predicted = np.log(y + shift), np.log(np.maximum(y - residuals, y.min()) + shift)
        return _thin_shouldered(residuals, y - residuals) and _thin_shouldered(logs - predicted, predicted)
    return _thin_shouldered(residuals, y - residuals)


def _thin_shouldered(residuals: Array, predicted: Array) -> bool:
    sizes = _standardised(residuals, predicted)
    far, shoulder = np.count_nonzero(sizes > 9), np.count_nonzero((sizes > _WILD) & (sizes <= 9))
    return bool(1.5 * shoulder < far < 0.25 * len(sizes))
