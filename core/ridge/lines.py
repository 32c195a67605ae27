"""Families of bandwidths that share one multiplier, and how to find the best on one with few evaluations."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.ridge.space import Space
from kernelwright.core.runtime import step
from kernelwright.core.spec import LARGEST, SMALLEST

STRIDE = 0.35
"""In log bandwidth. The ridge makes up for much of a change in bandwidth, so the error's valleys are wide."""
_SPACING = 0.6
_WIDEST = 30.0
"""Times the rows' own extent. Wider kernels differ only in digits that the smallest ridge hides."""
_SPACING_ROWS = 200
_RIVALS = 3
_MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class Line:
    """`space`, with its free bandwidths multiplied by eᵗ for t from `low` to `high`."""

    space: Space
    free: Mask
    low: float
    high: float

    def at(self, position: float) -> Space:
        bandwidth = self.space.bandwidth * np.exp(position * self.free)
        return self.space.at(bandwidth.clip(SMALLEST, LARGEST))

    def grid(self) -> list[float]:
        return [self.high - _SPACING * index for index in range(round((self.high - self.low) / _SPACING) + 1)]

    def denser(self, times: float) -> "Line":
        """With more rows, narrower kernels make sense."""
        return replace(self, low=self.low - float(np.log(times))) if self.low < self.high else self


def line_through(space: Space, free: Mask, rows: Rows) -> Line:
    """From a kernel that reaches only the nearest rows to one that is nearly flat across them all."""
    high = float(np.log(_WIDEST * np.linalg.norm(rows.scales[free] / space.bandwidth[free])))
    if not space.radial:
        return Line(space, free, high - _SPACING * 12, high)
    some = rows.x[sample(len(rows), _SPACING_ROWS)]
    distances = np.zeros((len(some), len(rows)))
    numeric = free & (np.array(rows.levels) == 0)
    if numeric.any():
        left, right = ((x[:, numeric] - some[0, numeric]) / space.bandwidth[numeric] for x in (some, rows.x))
        distances += cdist(left, right, "sqeuclidean")
    for column in np.flatnonzero(free & ~numeric):
        distances += (some[:, column, None] != rows.x[:, column]) / space.bandwidth[column] ** 2
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    if np.isinf(nearest).all():
        return Line(space, free, 0.0, 0.0)
    low = 0.5 * float(np.log(np.median(nearest))) - 1
    return Line(space, free, high - _SPACING * int(np.clip(np.ceil((high - low) / _SPACING), 7, 42)), high)


def dips(positions: list[float], errors: Array, margin: float) -> list[float]:
    """The lowest few local minima that come within a share `margin` of the best. Ties go to the earlier."""
    padded = np.concatenate([[np.inf], errors, [np.inf]])
    found = np.flatnonzero((errors < padded[:-2]) & (errors <= padded[2:]) & (errors <= errors.min() * (1 + margin)))
    return [positions[index] for index in found[np.argsort(errors[found], kind="stable")][:_RIVALS]] or positions[:1]


def walk(
    error_at: Callable[[float], float], known: dict[float, float], start: float, line: Line, tolerance: float
) -> None:
    """Go downhill until the minimum is bracketed, then to parabolas' vertices while they promise a share `tolerance`.

    `known` holds the errors so far, with the start's, and gains the new ones.
    """
    for count in range(_MOST_STEPS):
        positions = sorted(known)
        index = positions.index(start)
        around = positions[max(index - 1, 0) : index + 2]
        while known[lowest := min(around, key=known.__getitem__)] < known[start]:
            start, index = lowest, positions.index(lowest)
            around = positions[max(index - 1, 0) : index + 2]
        if len(around) == 3:
            trial = _vertex(around, [known[position] for position in around], tolerance)
        else:
            stride = max(STRIDE, 1.5 * (around[-1] - around[0])) if len(positions) > 2 else STRIDE
            outwards = [max(start - stride, line.low)] * (index == 0)
            outwards += [min(start + stride, line.high)] * (index == len(positions) - 1)
            trial = next((position for position in outwards if position not in known), None)
        if trial is None or trial in known or known[start] == 0:
            return
        with step(count, 3):
            known[trial] = error_at(trial)


def _vertex(positions: list[float], errors: list[float], tolerance: float) -> float | None:
    (left, middle, right), (before, lowest, after) = positions, errors
    falls, rises = (lowest - before) / (middle - left), (after - lowest) / (right - middle)
    curvature = (rises - falls) / (right - left)
    if not 0 < curvature < np.inf:
        return None
    vertex = (left + middle) / 2 - falls / (2 * curvature)
    if curvature * (vertex - middle) ** 2 > tolerance * lowest and abs(vertex - middle) > 0.01:
        return vertex
    # A parabola through a wide, steep bracket can miss a lopsided valley: halve the longer side before believing it.
    far, error = (left, before) if middle - left > right - middle else (right, after)
    return (middle + far) / 2 if abs(far - middle) > 1.1 * STRIDE and error > lowest * (1 + 100 * tolerance) else None
