"""A least-squares error's minimum over log bandwidths: Gauss-Newton steps, corrected by BFGS, in a trust region.

A feature's part in the error fades as 1 / bandwidth², so in logs a descent only creeps towards dropping a feature, or
towards using an idle one. The steps are therefore taken in the sharpness s = ½·log(1 + (knee / bandwidth)²), which
follows the logarithm where the bandwidth is narrow and 1 / bandwidth² where it is wide.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import lsq_linear

from kernelwright.core.arrays import Array

_KNEE, WIDE = 0.5, 1.5
"""In log(bandwidth / the feature's scale): where a window holds most of the rows, and where a feature hardly counts."""
_FIRST_REACH, _LONGEST_REACH = 0.7, 1.5
"""In sharpness. A doubling is about the width of the error's valleys."""
_MEMORY = 6
"""The steps whose changes of gradient correct the curvature."""

Objective = Callable[[Array], tuple[float, Array, Array]]
"""At a point: the logarithm of the error, its gradient, and a positive semi-definite stand-in for its Hessian."""


def _sharpness(point: Array) -> Array:
    return np.asarray(np.logaddexp(0, 2 * (_KNEE - point)) / 2)


def descend(
    objective: Objective, start: Array, low: Array, high: Array, passes: int, tolerance: float, chance: float = 0.0
) -> None:
    """Calls the objective up to `passes` times within the box, until a step promises less than `tolerance`.

    An idle feature is taken up only if it alone promises more than `chance`, which is a score test.
    """
    least, most, faint = _sharpness(high), _sharpness(low), _sharpness(np.array(WIDE))

    def measured(point: Array) -> tuple[Array, float, Array, Array]:
        (value, gradient, curvature), sharpness = objective(point), _sharpness(point)
        rates = 1 / np.expm1(-2 * sharpness)
        return sharpness, value, gradient * rates, curvature * np.outer(rates, rates)

    here, value, gradient, curvature = measured(start.clip(low, high))
    reach, secants = _FIRST_REACH, list[tuple[Array, Array]]()
    for _ in range(passes - 1):
        if not np.isfinite([value, gradient.sum(), curvature.sum()]).all() or not gradient.any():
            return
        hessian = _corrected(curvature, secants[-_MEMORY:], float(np.abs(gradient).max()))
        idle = (here <= faint) & (gradient**2 < 2 * chance * curvature.diagonal())
        move = _step(hessian, gradient, np.maximum(least - here, -reach), np.minimum(most - here, reach * ~idle))
        if -move @ (gradient + hessian @ move / 2) < tolerance:
            return
        moved = (here + move).clip(least, most)
        point = np.where(moved <= least * (1 + 1e-6), high, _KNEE - np.log(np.expm1(2 * moved)) / 2)
        found, length = measured(point.clip(low, high)), float(np.abs(move).max())
        secants.append((move, found[2] - gradient))
        if found[1] < value:
            (here, value, gradient, curvature), reach = found, min(max(reach, 2 * length), _LONGEST_REACH)
        elif (reach := length / 3) < tolerance:
            return


def _corrected(curvature: Array, secants: list[tuple[Array, Array]], steepest: float) -> Array:
    """Powell's damping keeps it positive definite where the error curves downwards."""
    hessian = curvature + np.diag(1e-3 * curvature.diagonal() + 1e-2 * steepest)
    for move, change in secants:
        expected = hessian @ move
        if not (foreseen := move @ expected) > 0 or not np.isfinite(seen := move @ change):
            continue
        if seen < 0.2 * foreseen:
            change = expected + (change - expected) * 0.8 * foreseen / (foreseen - seen)
        hessian = hessian + np.outer(change, change / (move @ change)) - np.outer(expected, expected / foreseen)
    return np.asarray(hessian)


def _step(hessian: Array, gradient: Array, low: Array, high: Array) -> Array:
    """The quadratic's minimum within a box."""
    scales = hessian.diagonal() ** 0.5
    values, vectors = np.linalg.eigh(hessian / np.outer(scales, scales))
    roots = np.sqrt(np.maximum(values, 1e-10))
    bounds = low * scales, np.maximum(high * scales, np.nextafter(low * scales, np.inf))
    design, target = (vectors * roots).T, -(gradient / scales) @ vectors / roots
    found = lsq_linear(design, target, bounds, method="bvls")  # type: ignore[operator]  # The stubs name its module.
    return np.asarray(found.x / scales)
