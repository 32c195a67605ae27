"""What a fit is asked to do. These classes are also the service's request schema, so a setting is stated once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kernelwright.core.errors import InputError

SmoothingKernel = Literal["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"]
RidgeKernel = Literal["gaussian", "matern12", "matern32", "matern52", "laplacian", "periodic", "linear", "polynomial"]
FamilyName = Literal["gaussian", "poisson"]
Scheme = Literal["loo", "kfold", "blocked", "group", "forward", "holdout"]

SMALLEST, LARGEST = 1e-100, 1e100
"""Settings and data stay within these, so that their squares and ratios fit a float."""
MAX_STEPS, MAX_REPEATS = 1_000_000, 100
"""Far above what a study needs."""


@dataclass(frozen=True)
class Grid:
    """Values to choose among by cross-validation."""

    grid: list[float]


@dataclass(frozen=True)
class Range:
    """`count` log-spaced values from `min` to `max`, both included, to choose among by cross-validation."""

    min: float
    max: float
    count: int


@dataclass(frozen=True)
class BandwidthGrid:
    """Bandwidths to choose among by cross-validation."""

    grid: list[float | list[float] | dict[str, float] | Literal["silverman"]]


@dataclass(frozen=True)
class SmoothingKernelGrid:
    """Kernels to choose among by cross-validation."""

    grid: list[SmoothingKernel]


@dataclass(frozen=True)
class RidgeKernelGrid:
    """Kernels to choose among by cross-validation."""

    grid: list[RidgeKernel]


Tunable = float | Literal["auto"] | Grid | Range
Bandwidth = float | list[float] | Literal["auto", "silverman"] | BandwidthGrid | Grid | Range | dict[str, Tunable]
_GRIDS = (Grid, BandwidthGrid, SmoothingKernelGrid, RidgeKernelGrid)


def _numbers(name: str, setting: object) -> Iterator[float]:
    """Every number in a setting, once its grids and ranges are known to be well formed."""
    match setting:
        case int() | float():
            yield setting
        case Range(low, high, count):
            if not (0 < low <= high and count >= 1 + (low < high)):
                raise InputError(f"{name}: a range needs 0 < min <= max and a count of 2 or more, not {setting}.")
            yield from (low, high)
        case list() | dict():
            if not setting:
                raise InputError(f"{name} is empty: give at least one value.")
            for entry in setting.values() if isinstance(setting, dict) else setting:
                yield from _numbers(name, entry)
        case _ if isinstance(setting, _GRIDS):
            yield from _numbers(f"{name}.grid", setting.grid)


def _require(name: str, setting: object, low: float = SMALLEST, high: float = LARGEST, whole: bool = False) -> None:
    for number in _numbers(name, setting):
        if not low <= number <= high or (whole and not isinstance(setting, Range) and number != math.floor(number)):
            kind = "a whole number" if whole else "a positive number" if low > 0 else "a number"
            raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {str(number)[:30]}.")


@dataclass(frozen=True, kw_only=True)
class _Smoother:
    kernel: SmoothingKernel | SmoothingKernelGrid = "gaussian"
    """Weighs each training row by its distance from the query, as a product over the features."""
    bandwidth: Bandwidth = "auto"
    """In each feature's own units. A number serves all features; a list or a name-keyed object gives one each."""

    def __post_init__(self) -> None:
        _require("kernel", self.kernel)
        _require("bandwidth", self.bandwidth)


@dataclass(frozen=True, kw_only=True)
class NadarayaWatson(_Smoother):
    """The kernel-weighted mean of the target around each query."""

    kind: Literal["nadaraya_watson"] = "nadaraya_watson"


@dataclass(frozen=True, kw_only=True)
class LocalPolynomial(_Smoother):
    """Kernel-weighted least squares around each query."""

    kind: Literal["local_polynomial"] = "local_polynomial"
    degree: int | Grid = 1
    """The polynomial's total degree, 1 to 3."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("degree", self.degree, 1, 3, whole=True)


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Fit by gradient descent from zero, in place of a direct solve."""

    steps: Tunable = "auto"
    """How many steps to take. Tuning it is early stopping."""
    step_size: float | None = None
    """A stable one by default. An unstable one is refused."""

    def __post_init__(self) -> None:
        _require("descent.steps", self.steps, 1, MAX_STEPS, whole=True)
        _require("descent.step_size", self.step_size)


@dataclass(frozen=True, kw_only=True)
class Penalised:
    """The settings that kernel ridge and kernel logistic share."""

    kernel: RidgeKernel | RidgeKernelGrid = "gaussian"
    """The positive-definite kernel."""
    degree: int | Grid | None = None
    """The polynomial kernel's degree, 1 to 10; 2 by default."""
    period: float | Grid | Range | None = None
    """The periodic kernel's period, in its features' units."""
    bandwidth: Bandwidth | None = None
    """In each feature's own units; `auto` by default. A number serves all features; a list or an object, one each."""
    gamma: Tunable | None = None
    """In place of `bandwidth`, for the Gaussian kernel: exp(−gamma·‖x − x′‖²)."""
    ridge: Tunable | None = None
    """The penalty, scikit-learn's `alpha`; `auto` by default."""
    ridge_per_row: Tunable | None = None
    """In place of `ridge`: it is multiplied by the rows of each training set."""
    intercept: bool = True
    """Whether to add an unpenalised constant."""
    max_rank: int | None = None
    """The most centres that the model may keep."""
    descent: Descent | None = None

    def __post_init__(self) -> None:
        _require("kernel", self.kernel)
        _require("degree", self.degree, 1, 10, whole=True)
        _require("bandwidth", self.bandwidth)
        _require("period", self.period)
        _require("gamma", self.gamma)
        _require("ridge", self.ridge, low=0)
        _require("ridge_per_row", self.ridge_per_row, low=0)
        _require("max_rank", self.max_rank, 1, 1e9)
        if self.bandwidth is not None and self.gamma is not None:
            raise InputError("bandwidth and gamma say the same thing: give one of them.")
        if self.ridge is not None and self.ridge_per_row is not None:
            raise InputError("ridge and ridge_per_row say the same thing: give one of them.")
        if self.gamma is not None and set(kernels(self)) != {"gaussian"}:
            raise InputError("gamma belongs to the gaussian kernel: give bandwidth for the others.")


@dataclass(frozen=True, kw_only=True)
class KernelRidge(Penalised):
    """Solves (K + ridge·I)α + b = y."""

    kind: Literal["kernel_ridge"] = "kernel_ridge"


@dataclass(frozen=True, kw_only=True)
class KernelLogistic(Penalised):
    """Minimises Σ log-loss + (ridge/2)·αᵀKα for a two-class target, and predicts a probability."""

    kind: Literal["kernel_logistic"] = "kernel_logistic"
    positive: str | bool | float | None = None
    """The label whose probability is predicted; by default the one that sorts last."""


Estimator = NadarayaWatson | LocalPolynomial | KernelRidge | KernelLogistic


def kernels(estimator: _Smoother | Penalised) -> list[str]:
    """The distinct kernels to try, in the order given."""
    kernel = estimator.kernel
    return [kernel] if isinstance(kernel, str) else list(dict.fromkeys(kernel.grid))


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    """How rows are held out."""

    scheme: Scheme | None = None
    """By default the one that the other fields imply, or else a sound one for the table."""
    folds: int | None = None
    """How many folds: 10 by default for `kfold` and `blocked`, 5 for `forward`, and one per value for `group`."""
    seed: int = 0
    """Shuffles `kfold`."""
    repeats: int = 1
    """Runs `kfold` this many times, shuffled anew, to show how stable the choice is."""
    column: str | None = None
    """The groups of `group`, or the order of `forward`."""

    def __post_init__(self) -> None:
        _require("cv.folds", self.folds, 1 if self.scheme == "forward" else 2, 1e9)
        _require("cv.seed", self.seed, 0, 2**64)
        _require("cv.repeats", self.repeats, 1, MAX_REPEATS)


@dataclass(frozen=True, kw_only=True)
class FitSpec:
    """The roles of a table's columns, and the model to fit to them."""

    target: str
    """The column to predict."""
    features: list[str] | None = None
    """The columns to predict from; by default every column that has no other role."""
    weights: str | None = None
    """A column that multiplies each row's loss."""
    estimator: Estimator | None = None
    """By default the kinds are compared and the best is kept."""
    family: FamilyName | None = None
    """How the target scatters about its mean."""
    cv: CrossValidation | None = None
    """Runs when something is to be chosen, or when it is given."""


@dataclass(frozen=True, kw_only=True)
class Interval:
    """Bounds around each prediction."""

    kind: Literal["confidence", "prediction"] = "confidence"
    """`confidence` bounds the curve; `prediction` bounds a new observation."""
    level: float = 0.95
    """The share of cases that the bounds should cover."""

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"interval.level must lie between 0 and 1, such as 0.95, not {self.level:g}.")
