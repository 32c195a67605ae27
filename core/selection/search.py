"""The one search over bandwidths, for every estimator. It moves in logs of their scales, so units do not matter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize, minimize_scalar

from kernelwright.core.arrays import Array
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import LARGEST, SMALLEST

_RIVALS = 3
"""The local minima of a scan that are refined. A fourth has not been seen to win."""
_FIRST_STEP = 0.7
"""In log bandwidth: a doubling, which is about the width of the error's valleys."""
_AT_ONCE = 32
"""Candidates scored in one call, each of which holds its held-out predictions until the call ends."""

Score = Callable[[list[Array], bool], list[Candidates]]
"""Cross-validates each of some bandwidths, with the error's gradient if asked."""


@dataclass(frozen=True, eq=False)
class Domain:
    """The bandwidths centre·exp(point @ axes), for points from `low` to `high`."""

    centre: Array
    axes: Array
    """Shape (dimensions, features): 1 where a dimension moves a feature's bandwidth."""
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.axes)

    def at(self, point: Array | float) -> Array:
        return np.asarray(self.centre * np.exp(np.broadcast_to(point, len(self)) @ self.axes)).clip(SMALLEST, LARGEST)


def vertex(positions: Sequence[float], errors: Sequence[float]) -> float | None:
    """The lowest point of the parabola through the best of some ordered points and its two neighbours."""
    best = int(np.argmin(errors))
    if not 0 < best < len(errors) - 1 or not np.isfinite(errors[best - 1 : best + 2]).all():
        return None
    (left, middle, right), (before, lowest, after) = positions[best - 1 : best + 2], errors[best - 1 : best + 2]
    falls, rises = (lowest - before) / (middle - left), (after - lowest) / (right - middle)
    return float((left + middle) / 2 - falls * (right - left) / (2 * (rises - falls)))


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    low: Array,
    high: Array,
    passes: int,
    tolerance: float,
) -> tuple[float, Array]:
    """The lowest value that L-BFGS finds within the box, and where. `objective` also gives its gradient."""
    start = start.clip(low, high)
    first = objective(start)
    # Within a box, L-BFGS-B's first step is the gradient itself. Stretching the axes gives that step a useful length.
    stretch = 2.0 ** np.round(np.log2(_FIRST_STEP / max(np.abs(first[1]).max(initial=0), 1e-6)) / 2)

    def stretched(point: Array) -> tuple[float, Array]:
        value, gradient = first if (point * stretch == start).all() else objective(point * stretch)
        return value, gradient * stretch

    bounds = Bounds(low / stretch, high / stretch)
    found = minimize(
        stretched,
        start / stretch,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxfun": passes, "ftol": tolerance},
    )
    return float(found.fun), found.x * stretch


def lowest_of(score: Callable[[slice], list[Candidates]], count: int) -> list[Candidates]:
    """Scores so many candidates in batches. Only the best keeps its held-out predictions."""
    scored: list[Candidates] = []
    lowest = np.inf
    for start in range(0, count, _AT_ONCE):
        batch = score(slice(start, start + _AT_ONCE))
        lowest = min(lowest, *(each.error for each in batch))
        scored += [each if each.error <= lowest else replace(each, held_out=None) for each in batch]
    return scored


class Trials:
    """Scores points of a domain, and remembers them. A point beyond the bounds is moved onto them."""

    def __init__(self, domain: Domain, score: Score) -> None:
        self.domain, self._score = domain, score
        self._scored: dict[tuple[float, ...], Candidates] = {}
        self.passes = np.zeros(2)
        """How many points were scored without the gradient, and with it."""

    @property
    def best(self) -> Array:
        """The widest wins a tie."""
        return np.array(min(self._scored, key=lambda key: (self._scored[key].error, -sum(key))))

    @property
    def lowest(self) -> float:
        return min((each.error for each in self._scored.values()), default=np.inf)

    def candidates(self) -> Candidates:
        return Candidates.join([self._scored[key] for key in sorted(self._scored, key=sum, reverse=True)])

    def errors(self, points: Array | Sequence[float], gradient: bool = False) -> list[float]:
        inside = np.reshape(points, (len(points), len(self.domain))).clip(self.domain.low, self.domain.high)
        keys, known = list(map(tuple, inside.tolist())), self._scored
        new = [key for key in dict.fromkeys(keys) if key not in known or (gradient and known[key].gradient is None)]
        bandwidths = [self.domain.at(np.array(key)) for key in new]
        known.update(zip(new, lowest_of(lambda run: self._score(bandwidths[run], gradient), len(new)), strict=True))
        self.passes[int(gradient)] += len(new)
        lowest = self.lowest
        known.update(
            {k: replace(e, held_out=None) for k, e in known.items() if e.held_out is not None and e.error > lowest}
        )
        return [known[key].error for key in keys]

    def minima(self, margin: float) -> list[float]:
        """In one dimension: the lowest few local minima so far, within a share `margin` of the best."""
        points, errors = self._line()
        padded = np.concatenate([[np.inf], errors, [np.inf]])
        found = np.flatnonzero(
            (errors <= padded[:-2]) & (errors < padded[2:]) & (errors <= errors.min() * (1 + margin))
        )
        return [points[index] for index in found[np.argsort(errors[found], kind="stable")][:_RIVALS]] or points[-1:]

    def scan(self, spacing: float, tolerance: float) -> None:
        """In one dimension: an even grid over the whole domain, and then each of its lowest minima refined."""
        low, high = self.domain.low[0], self.domain.high[0]
        self.errors(np.linspace(low, high, int(np.ceil((high - low) / spacing)) + 1))
        for start in self.minima(0.02):
            self.refine(start, spacing, tolerance)

    def refine(self, start: float, stride: float, tolerance: float | None) -> None:
        """In one dimension: bracket a minimum, then use Brent's method or, with no `tolerance`, one parabola."""
        while True:
            self.errors([start])
            points, errors = self._line()
            index = points.index(start)
            around = slice(max(index - 1, 0), index + 2)
            beyond = [start - stride] * (index == 0) + [start + stride] * (index == len(points) - 1)
            if errors[around].min() < errors[index]:
                start, stride = points[around][int(errors[around].argmin())], 1.5 * stride
            elif untried := set(np.clip(beyond, self.domain.low, self.domain.high).tolist()) - {*points}:
                self.errors([max(untried)])
            else:
                break
        low, high = points[around][0], points[around][-1]
        if tolerance is None:
            if (trial := vertex(points[around], errors[around].tolist())) is not None and abs(trial - start) > 0.1:
                self.errors([trial])
        elif low < high and errors[index] > 0:
            with np.errstate(over="ignore", invalid="ignore"):
                finite = lambda point: min(self.errors([point])[0], 1e300)  # noqa: E731
                minimize_scalar(finite, bounds=(low, high), args=(), method="bounded", options={"xatol": tolerance})

    def descend(self, start: Array, passes: int, tolerance: float) -> None:
        """By L-BFGS, for about `passes` gradients or until a step gains less than a share `tolerance` of the error."""
        first: list[float] = []

        def objective(point: Array) -> tuple[float, Array]:
            error = self.errors(point[None], gradient=True)[0]
            gradient = self._scored[tuple(point.tolist())].gradient
            if gradient is None or not 0 < error < np.inf:
                return 1e3 if error else -1e3, np.zeros(len(point))
            first.append(error)
            return float(np.log(error / first[0])), self.domain.axes @ gradient / error

        descend(objective, start, self.domain.low, self.domain.high, passes=passes, tolerance=tolerance)

    def _line(self) -> tuple[list[float], Array]:
        keys = sorted(self._scored)
        return [key[0] for key in keys], np.array([self._scored[key].error for key in keys])
