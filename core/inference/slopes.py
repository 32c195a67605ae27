"""Confidence bounds of slopes, for any predictor, from the error of a short secant.

The slope itself will not do: under a rough kernel, such as Matérn 1/2, its error is infinite. What the secant misses
of the model's slope is true detail, which is to be added, or noise, which is not: half is added, and half is error.
"""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Predictor, Spreader
from kernelwright.core.inference.band import reach
from kernelwright.core.inference.pairs import scaled

_STEP = 0.15
"""In radians of a sine. Longer secants cut the corners of a peak, and shorter ones widen a rough kernel's bounds."""


def secant_steps(predictor: Predictor, rows: Rows) -> Array:
    """To each side, for each column: a share of its scale, or of the distance over which the curve turns if less."""
    values = np.nan_to_num(predictor.predict(rows.x), nan=rows.mean)
    slopes = np.nan_to_num(predictor.slopes(rows.x)).reshape(-1, len(rows.levels))
    with np.errstate(all="ignore"):
        lengths = np.sqrt(values.var(axis=-1).mean() / np.mean(slopes**2, axis=0))
    return np.asarray(_STEP * np.fmin(rows.scales, np.where(lengths > 0, lengths, np.nan)))


def slope_bounds(
    predictor: Predictor, spreader: Spreader, x: Array, slopes: Array, column: int, step: float, level: float
) -> Array:
    """The lower and the upper, which hold the `slopes` along the column. Those may have a first axis over classes."""
    ends = x.repeat(2, axis=0)
    ends[:, column] += np.tile([-1, 1], len(x)) * np.maximum(step, np.spacing(np.abs(ends[:, column])))
    run = np.diff(ends[:, column])[::2]
    centre, error, df, family = spreader(ends, True)
    missed = (slopes - np.diff(predictor.predict(ends))[..., ::2] / run) / 2
    middle = np.diff(family.mean(centre))[..., ::2] / run + missed
    variance = scaled(error, family.mean_slope(centre), True)[..., 1, ::2] / run**2 + missed**2
    margin = reach(variance, df[::2], level)
    return np.array([np.minimum(middle - margin, slopes), np.maximum(middle + margin, slopes)])
