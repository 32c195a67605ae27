"""The one search over bandwidths, for every estimator. It moves in logs of their scales, so units do not matter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from kernelwright.core.arrays import Array
from kernelwright.core.selection.descent import descend
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, clearly_better
from kernelwright.core.spec import LARGEST, SMALLEST

_RIVALS = 3
"""The local minima of a scan that are refined. A fourth has not been seen to win."""
_AT_ONCE = 32
"""Candidates scored in one call, each of which holds its held-out predictions until the call ends."""

_STENCIL = np.array([[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0], [-0.7, -0.7]])
"""The fewest points that determine a quadratic."""
_DISC = np.array([(r * np.cos(a), r * np.sin(a)) for r in np.linspace(0, 1, 25) for a in np.arange(63) / 10])
_MOST_SETTLING = 10
"""Steps after the stencil. Two or three usually do."""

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


def _quadratic(points: Array) -> Array:
    return np.column_stack([points, points**2, points.prod(axis=1)])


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

    def __init__(self, domain: Domain, score: Score, chance: float = 0.0) -> None:
        """`chance` is the share of the error that the luckiest useless feature may gain, for a descent to pass over."""
        self.domain, self._score, self._chance = domain, score, chance
        self._scored: dict[tuple[float, ...], Candidates] = {}
        self.passes = np.zeros(2)
        """How many points were scored without the gradient, and with it."""
        self.extra_seconds = 0.0

    @property
    def best(self) -> Array:
        """The widest wins a tie."""
        return np.array(min(self._scored, key=lambda key: (self._scored[key].error, -sum(key))))

    @property
    def lowest(self) -> float:
        return min((each.error for each in self._scored.values()), default=np.inf)

    def scored(self, point: float) -> Candidates:
        self.errors([point])
        return self._scored[(float(np.clip(point, self.domain.low[0], self.domain.high[0])),)]

    def candidates(self) -> Candidates:
        return Candidates.join([self._scored[key] for key in sorted(self._scored, key=sum, reverse=True)])

    def errors(self, points: Array | Sequence[float], gradient: bool = False) -> list[float]:
        inside = np.reshape(points, (len(points), len(self.domain))).clip(self.domain.low, self.domain.high)
        keys, known = list(map(tuple, inside.tolist())), self._scored
        new = [key for key in dict.fromkeys(keys) if key not in known or (gradient and known[key].gradient is None)]
        bandwidths = [self.domain.at(np.array(key)) for key in new]
        known.update(zip(new, lowest_of(lambda run: self._score(bandwidths[run], gradient), len(new)), strict=True))
        self.passes[int(gradient)] += len(new)
        self.extra_seconds += sum(known[key].extra_seconds for key in new)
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

    def drop_chance_valleys(self, folds: Folds) -> None:
        """In one dimension, unless the folds are strict: leave the lowest valley, and all that is narrower, out of
        the domain if it is not clearly better than a wider one."""
        while not folds.strict and len(minima := self.minima(1.0)) > 1:
            if not (wider := [point for point in minima if point > minima[0]]):
                return
            pair = self._score([self.domain.at(point) for point in (minima[0], wider[0])], False)
            if clearly_better(pair[0], pair[1], folds.rows):
                return
            points, errors = self._line()
            start, end = points.index(minima[0]), points.index(wider[0])
            crest = points[start + int(errors[start:end].argmax())]
            self.domain = replace(self.domain, low=np.array([crest]))
            self._scored = {key: each for key, each in self._scored.items() if key[0] >= crest}
            self._scored[(wider[0],)] = pair[1]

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

    def settle(self, start: Array, strides: Array, tolerance: float) -> None:
        """In two dimensions, with no gradient: a trust region on a quadratic through the nearest log errors, until
        that promises less than a share `tolerance`. The rows of `strides` are steps of about equal effect."""
        self.errors(start + _STENCIL @ strides)
        reach, inverse = 1.5, np.linalg.inv(strides)
        for turn in range(_MOST_SETTLING):
            best, lowest = self.best, self.lowest
            known = {key: each.error for key, each in self._scored.items() if each.error < np.inf}
            if not 0 < lowest < np.inf:
                return
            offsets, rises = (np.array([*known]) - best) @ inverse, np.log(np.array([*known.values()]) / lowest)
            weights = 1 / (0.1 + np.vecdot(offsets, offsets)) ** 1.5
            model = np.linalg.lstsq(_quadratic(offsets) * weights[:, None], rises * weights)[0]
            region = (best + reach * _DISC @ strides).clip(self.domain.low, self.domain.high)
            promised = _quadratic(moves := (region - best) @ inverse) @ model
            if -promised[at := int(promised.argmin())] < tolerance:
                return
            # Steps tend to fall in a line. A second point beside each keeps the quadratic true across it.
            length, (along, across) = float(np.linalg.norm(moves[at])), np.abs(moves[at])
            beside = (-1) ** turn * 0.7 * strides[int(along > across / 2)]
            gained = min(self.errors(np.array([region[at], region[at] + beside]))) < lowest
            reach = max(reach, 2 * length) if gained else length / 2

    def descend(self, start: Array, passes: int, tolerance: float) -> None:
        """For up to `passes` gradients, or until a step promises less than a share `tolerance` of the error."""
        axes = self.domain.axes

        def objective(point: Array) -> tuple[float, Array, Array]:
            error, scored = self.errors(point[None], gradient=True)[0], self._scored[tuple(point.tolist())]
            if scored.gradient is None or not 0 < error < np.inf:
                return np.inf if error else -np.inf, np.zeros(len(point)), np.eye(len(point))
            gradient = axes @ scored.gradient / error
            curvature = (
                np.diag(np.abs(gradient)) if scored.curvature is None else axes @ scored.curvature @ axes.T / error
            )
            return float(np.log(error)), gradient, curvature

        descend(objective, start, self.domain.low, self.domain.high, passes, tolerance, self._chance)

    def _line(self) -> tuple[list[float], Array]:
        keys = sorted(self._scored)
        return [key[0] for key in keys], np.array([self._scored[key].error for key in keys])
