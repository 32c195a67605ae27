"""Continuous searches. Callers search log(setting / its natural scale), which makes them the same in any units."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from kernelwright.core.arrays import Array
from kernelwright.core.runtime import stage, step


def scan(
    errors_at: Callable[[Array], Sequence[float]],
    low: float,
    high: float,
    *,
    spacing: float,
    tolerance: float,
    rivals: int = 3,
    margin: float = 0.02,
) -> float:
    """The lowest of several local minima along a line: evaluate an even grid at once, then refine its dips by Brent.

    Up to `rivals` dips are refined, if they come within a share `margin` of the lowest. Ties go to the higher point.
    """
    points = np.linspace(low, high, int(np.ceil((high - low) / spacing)) + 1)
    with stage(0, 0.7):
        errors = np.array(errors_at(points))
    seen = dict(zip(points.tolist(), errors.tolist(), strict=True))
    padded = np.concatenate([[np.inf], errors, [np.inf]])
    dips = np.flatnonzero((errors <= padded[:-2]) & (errors < padded[2:]) & (errors <= errors.min() * (1 + margin)))

    def error_at(point: float) -> float:
        with step(len(seen) - len(points), 8):
            seen[point] = errors_at(np.array([point]))[0]
        return min(seen[point], 1e300)

    with stage(0.7, 1), np.errstate(over="ignore", invalid="ignore"):
        for dip in dips[np.argsort(errors[dips])][:rivals]:
            bounds = points[max(dip - 1, 0)], points[min(dip + 1, len(points) - 1)]
            minimize_scalar(error_at, bounds=bounds, method="bounded", options={"xatol": tolerance})
    return min(seen, key=lambda point: (seen[point], -point))


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    low: Array,
    high: Array,
    *,
    passes: int,
    tolerance: float,
) -> tuple[float, Array]:
    """The lowest value that L-BFGS finds within the box, and where. `objective` also gives its gradient.

    It stops after about `passes` evaluations, or when a step gains less than `tolerance` (times |value|, if above 1).
    """
    seen: list[tuple[float, Array]] = []

    def recorded(point: Array) -> tuple[float, Array]:
        with step(len(seen), passes):
            value, gradient = objective(point)
        seen.append((value, point.copy()))
        return value, gradient

    bounds = list(zip(low, high, strict=True))
    minimize(recorded, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": passes, "ftol": tolerance})
    return min(seen, key=lambda pair: pair[0])
