"""Continuous searches. Callers search log(setting / its natural scale), which makes them the same in any units."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import Bounds, minimize, minimize_scalar

from kernelwright.core.arrays import Array
from kernelwright.core.runtime import stage, step

_FIRST_STEP = 0.7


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
    seen: dict[float, float] = dict(zip(points.tolist(), errors.tolist(), strict=True))
    padded = np.concatenate([[np.inf], errors, [np.inf]])
    dips = np.flatnonzero((errors <= padded[:-2]) & (errors < padded[2:]) & (errors <= errors.min() * (1 + margin)))

    def error_at(point: float) -> float:
        with step(len(seen) - len(points), 8):
            seen[point] = errors_at(np.array([point]))[0]
        return min(seen[point], 1e300)

    with stage(0.7, 1), np.errstate(over="ignore", invalid="ignore"):
        for dip in dips[np.argsort(errors[dips])][:rivals]:
            bounds = float(points[max(dip - 1, 0)]), float(points[min(dip + 1, len(points) - 1)])
            minimize_scalar(error_at, bounds=bounds, args=(), method="bounded", options={"xatol": tolerance})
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
    seen: dict[bytes, tuple[float, Array, Array]] = {}

    def evaluated(point: Array) -> tuple[float, Array]:
        if point.tobytes() not in seen:
            with step(len(seen), passes):
                seen[point.tobytes()] = *objective(point), point.copy()
        return seen[point.tobytes()][:2]

    # Within a box, L-BFGS-B's first step is the gradient itself. Stretching the axes gives that step a useful length.
    start = start.clip(low, high)
    stretch = 2.0 ** np.round(np.log2(_FIRST_STEP / max(np.abs(evaluated(start)[1]).max(initial=0), 1e-6)) / 2)

    def stretched(point: Array) -> tuple[float, Array]:
        value, gradient = evaluated(point * stretch)
        return value, gradient * stretch

    bounds = Bounds(low / stretch, high / stretch)
    minimize(
        stretched,
        start / stretch,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxfun": passes, "ftol": tolerance},
    )
    value, _, point = min(seen.values(), key=lambda entry: entry[0])
    return value, point
