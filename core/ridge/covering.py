"""Keeps a low-rank fit exact between the rows, and in the empty corners of their range.

Pivoting makes E = K − LLᵀ negligible at the rows, but not elsewhere. At x, the pivots alone miss E(x, rows)·α of the
formula's Σ α·k(x, row), which is at most √(E(x, x)·αᵀEα).
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.kernels import Scaled
from kernelwright.core.linalg.cholesky import ROUNDING, Factor, pivoted_cholesky
from kernelwright.core.linalg.tiles import kernel_matrix
from kernelwright.core.ridge.expansion import Expansion

EXACT = 1e-6
"""Of the target's spread."""
DETERMINED = 1e-10
"""Times the trace. Under this ridge, rounding alone moves the formula's own answer by more than `EXACT`."""
_FEW_ROWS, _ROWS_A_CENTRE = 20_000, 64
"""Up to either, keeping every row as a centre costs less than finding out which centres to add."""
_PROBES = 256
"""Points between the rows at which the error is bounded."""


def covering(rows: Rows, fit: Expansion, factor: Factor, alpha: Array) -> Expansion:
    """`fit`, on the pivots, with any more centres that it needs. `alpha` is the weighted residuals over the ridge."""
    allowed = EXACT * rows.y.std()
    alpha[factor.pivots] = 0
    across = kernel_matrix(fit.kernel, fit.points, fit.kernel.points(_probes(rows, fit, _PROBES)))
    known = solve_triangular(factor.features[factor.pivots], across, lower=True, check_finite=False)
    if np.sqrt(max(1 - np.vecdot(known.T, known.T).min(), 0) * (alpha**2 @ np.abs(factor.residuals))) <= allowed:
        return fit
    alpha[factor.pivots] = -factor.coefficients(alpha @ factor.features)
    many = len(rows) > max(_FEW_ROWS, _ROWS_A_CENTRE * len(fit.centres))
    if many and (patched := _patched(rows, fit, Expansion(fit.kernel, rows.x, alpha, 0), allowed)):
        return patched
    alpha[factor.pivots] += fit.coefficients
    return replace(fit, centres=rows.x, coefficients=alpha)


def _patched(rows: Rows, fit: Expansion, missing: Expansion, allowed: float) -> Expansion | None:
    """Interpolates what is missing from new centres in the gaps. None if fresh probes still find too much."""
    count, places, values = max(len(fit.centres), _PROBES), fit.centres, np.zeros(len(fit.centres))
    patch = Expansion(fit.kernel, fit.centres[:0], values[:0], 0)
    for attempt in range(4):
        probes = _probes(rows, fit, count, seed=attempt)
        missed = missing.predict(probes)
        if np.abs(missed - patch.predict(probes)).max() <= allowed / 2:
            centres, coefficients = np.vstack([fit.centres, patch.centres]), [fit.coefficients, patch.coefficients]
            return replace(fit, centres=centres, coefficients=np.concatenate(coefficients))
        places, values = np.vstack([places, probes]), np.append(values, missed)
        factor = pivoted_cholesky(fit.kernel, fit.kernel.points(places), ROUNDING, len(places))
        theta = np.asarray(np.linalg.lstsq(factor.features, values)[0], np.float64)
        patch = Expansion(fit.kernel, places[factor.pivots], factor.coefficients(theta), 0)
    return None


def _probes(rows: Rows, fit: Expansion, count: int, seed: int = 0) -> Array:
    """Within the rows' range, around the centres. A quarter take each feature from a different centre."""
    generator, kernel = np.random.default_rng(seed), fit.kernel
    assert isinstance(kernel, Scaled)
    picks = generator.integers(len(fit.centres), size=(count, len(rows.levels)))
    picks[count // 4 :] = picks[count // 4 :, :1]
    probes = np.take_along_axis(fit.centres, picks, axis=0)
    probes[:, kernel.numeric] += (2 * generator.normal(size=probes.shape) * kernel.bandwidth)[:, kernel.numeric]
    return probes.clip(rows.low, rows.high)
