"""Weights for noise that varies along the features, from the residuals of a pilot fit."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.pilot import Pilot
from kernelwright.core.data.replicates import shuffled
from kernelwright.core.data.rows import SCALE_ROWS, Rows
from kernelwright.core.inference.noise import estimate_noise

_PARTS = 3
"""Each part's noise is judged by the others. Were a large value to lower its own weight, the mean would fall."""
_FLOOR = 0.05
"""Of the mean variance: the quietest rows cannot rule a fit on the strength of a pilot."""


def precisions(rows: Rows) -> Array:
    """Each row's inverse variance, beyond what its weight says. Their mean is 1."""
    sizes = np.abs(Pilot.of(rows).residuals) * np.sqrt(rows.w)  # A heavy tail sways |r| less than r².
    order, variances = shuffled(rows), np.ones(len(rows))
    for part in range(_PARTS if sizes.any() and len(rows) > _PARTS else 0):
        own, others = order[part::_PARTS], np.delete(order, slice(part, None, _PARTS))[:SCALE_ROWS]
        roots = np.sqrt(sizes[others] / sizes.max())
        noise = estimate_noise(rows.x[others], roots, [each > 0 for each in rows.levels], len(others))
        variances[own] = (noise.variance(rows.x[own]) / noise.level) ** 2 if noise.level else 1
    inverses = 1 / (variances + _FLOOR * variances.mean())
    return np.asarray(inverses / inverses.mean())
