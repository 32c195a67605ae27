"""What every positive-definite kernel can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from kernelwright.core.arrays import Array, Index, Matrix
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.linalg.distances import Fill
from kernelwright.core.linalg.tiles import kernel_matrix, kernel_sums
from kernelwright.core.stored import stored

Derivatives = Callable[[Matrix, Matrix], tuple[Matrix, Matrix]]
"""Given a symmetric W and a vector α: Σ W∘K′, and the columns K′α, where K′ is K's derivative by each log bandwidth."""
_NUDGE = 1e-5
"""In bandwidths: it balances a central difference's truncation against its rounding."""


def differences(function: Callable[[Array], Array], x: Array, columns: Index, bandwidths: Array) -> Array:
    """A function's slopes along these columns of x, by central differences; 0 along the others."""
    slopes = np.zeros(x.shape)
    for column, bandwidth in zip(columns, bandwidths, strict=True):
        above, below = x.copy(), x.copy()
        nudge = np.maximum(_NUDGE * bandwidth, np.spacing(np.abs(x[:, column])))
        above[:, column] += nudge
        below[:, column] -= nudge
        slopes[:, column] = (function(above) - function(below)) / (above - below)[:, column]
    return slopes


class Kernel(ABC):
    """k(x, x′), a frozen value. Encoded rows first become points, so that tiles of values are quick to fill."""

    name: ClassVar[str]
    normalised: ClassVar[bool] = False
    """Whether k(x, x) = 1 and k falls with distance. Such a kernel has infinite rank."""
    analytic: ClassVar[bool] = True
    """Whether its eigenvalues fall so fast that a few pivots may give all of K."""

    def settings(self) -> dict[str, Any]:
        """As they are reported."""
        return {}

    @property
    def reach(self) -> float:
        """Points further apart than this have a value under 1e-18."""
        return np.inf

    @property
    @abstractmethod
    def width(self) -> int:
        """The columns of a point."""

    @property
    @abstractmethod
    def pair_seconds(self) -> float:
        """Roughly what one value costs one thread."""

    @abstractmethod
    def points(self, x: Array) -> Array: ...

    @abstractmethod
    def between(self, queries: Array, sources: Array) -> Fill:
        """Prepare once for all the tiles between two sets of points."""

    @abstractmethod
    def diagonal(self, points: Array) -> Array: ...

    @abstractmethod
    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        """∂/∂x of Σ coefficient·k(x, source), in the shape of x. A category's column is 0."""


@dataclass(frozen=True, kw_only=True)
class Scaled(Kernel):
    """A kernel with a bandwidth for each feature, in that feature's units. A subclass with a `name` is offered."""

    defaults: ClassVar[dict[str, float | None]] = {}
    """Its settings beside the bandwidth, each a field. None marks one that must be given."""

    homogeneous: ClassVar[bool] = False
    """Whether a common multiple of the bandwidths only rescales it, as the ridge can."""

    takes_labels: ClassVar[bool] = True
    typical_bandwidth: ClassVar[float] = 1.5
    """Times a feature's scale and the root of the number of features: the centre of its prior."""

    bandwidth: Array
    levels: tuple[int, ...]
    origin: Array

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KERNELS[cls.name] = stored(cls.name)(cls)

    @classmethod
    def of(cls, rows: Rows, bandwidth: Array, **settings: float) -> Self:
        if any(rows.levels) and not cls.takes_labels:
            raise InputError(f"The {cls.name} kernel is for numbers and dates: name its features.")
        settings = {name: int(value) if name == "degree" else value for name, value in settings.items()}
        return cls(bandwidth=bandwidth, levels=rows.levels, origin=cls.origin_of(rows), **settings)

    @classmethod
    def origin_of(cls, rows: Rows) -> Array:
        """What the kernel keeps of the training rows, to place its points."""
        return np.empty(0)

    @property
    @abstractmethod
    def owners(self) -> Index:
        """The feature behind each of a point's first columns, which are those that go as 1 / bandwidth."""

    def embedding(self, x: Array) -> Array:
        """Coordinates in which rows that the kernel finds alike lie close."""
        return self.points(x)[:, : len(self.owners) or None]

    def by_feature(self, columns: Matrix) -> Matrix:
        """Sums the last axis, which runs over those columns."""
        return np.asarray(columns @ self._membership)

    @cached_property
    def _membership(self) -> Matrix:
        return np.equal(self.owners[:, None], np.arange(len(self.levels))).astype(np.float32)

    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        def sums(moved: Array) -> Array:
            return kernel_sums(self, self.points(moved), sources, coefficients)

        return differences(sums, x, self.numeric, self.bandwidth[self.numeric])

    def linearised(self, points: Array, dtype: type) -> tuple[Matrix, Derivatives]:
        """K between the points, and its derivatives: by differences, unless a kernel knows better."""
        matrix = kernel_matrix(self, points, points)

        def derivatives(weights: Matrix, alpha: Matrix) -> tuple[Matrix, Matrix]:
            traces, moves = [], []
            for own in np.eye(len(self.levels)):
                factors, moved = np.exp(_NUDGE * own), points.copy()
                moved[:, : len(self.owners)] /= factors[self.owners]
                change = (kernel_matrix(self.at(self.bandwidth * factors), moved, moved) - matrix) / _NUDGE
                traces.append(np.vdot(weights, change))
                moves.append(change @ alpha)
            return np.array(traces), np.array(moves).T

        return matrix.astype(dtype), derivatives

    def at(self, bandwidth: Array) -> Self:
        return replace(self, bandwidth=bandwidth)

    def settings(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self.defaults}
        return {"kernel": self.name, "bandwidth": self.bandwidth.tolist()} | own

    @cached_property
    def numeric(self) -> Index:
        return np.flatnonzero(np.array(self.levels) == 0)


KERNELS: dict[str, type[Scaled]] = {}


def indicators(codes: Array, levels: int) -> Array:
    """A column for labels that training never saw, then one for each level."""
    return np.equal(codes[:, None], np.arange(-1, levels)).astype(np.float64)
