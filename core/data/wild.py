"""Rows whose targets are mistakes: far from the curve, with nothing between them and the other rows."""

import numpy as np
from scipy.ndimage import median_filter

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.pilot import robust_scale

_WILD = 4.5
"""Robust standard deviations. Gaussian noise passes this in one row of 150,000."""
_NEIGHBOURS = 31
"""Enough rows to judge the noise by, at a level of the prediction."""


def _standardised(residuals: Array, predicted: Array) -> Array:
    """By the noise of all the rows or, where it is larger, that of the rows with like predictions."""
    order, local = np.argsort(predicted, kind="stable"), np.empty(len(residuals))
    local[order] = 1.4826 * median_filter(np.abs(residuals[order]), min(_NEIGHBOURS, len(order)), mode="mirror")
    return np.abs(residuals) / np.maximum(local, robust_scale(residuals) + 1e-300)


def wild_rows(residuals: Array, predicted: Array) -> Mask:
    return _standardised(residuals, predicted) > _WILD


def contaminated(y: Array, residuals: Array) -> bool:
    """A heavy tail thins out as it goes, so it has more rows in its shoulder than far beyond. Mistakes have not.

    Nor are the large values wild where many rows share the lowest one, as claims of zero do.
    """
    if len(y) < 12 or np.mean(y == y.min()) > 0.15:
        return False
    sizes = _standardised(residuals, y - residuals)
    far, shoulder = np.count_nonzero(sizes > 9), np.count_nonzero((sizes > _WILD) & (sizes <= 9))
    return bool(1.5 * shoulder < far < 0.25 * len(y))
