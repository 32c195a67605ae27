"""What a fit is asked to do. These classes are also the service's request schema, so a setting is stated once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelwright.core.errors import InputError
from kernelwright.core.stored import stored

SmoothingKernel = Literal["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"]
RidgeKernel = Literal["gaussian", "matern12", "matern32", "matern52", "laplacian", "periodic", "linear", "polynomial"]
TermKernel = RidgeKernel | Literal["additive", "group", "brownian", "seasonal"]
FamilyName = Literal["auto", "gaussian", "robust", "poisson", "gamma"]
Directions = dict[str, Literal["increasing", "decreasing"]]
Scheme = Literal["loo", "kfold", "blocked", "group", "forward", "holdout"]

SMALLEST, LARGEST = 1e-100, 1e100
"""Settings and data stay within these, so that their squares and ratios fit a float."""
MAX_STEPS, MAX_REPEATS, MAX_PARTS, MAX_QUANTILES, MAX_TARGETS = 1_000_000, 100, 50, 200, 1_000
"""Far above what a study needs."""
MAX_MONOTONE = 4
"""The work of a prediction multiplies with each such feature."""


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


def _require_few(monotone: Directions | None) -> None:
    if monotone and len(monotone) > MAX_MONOTONE:
        raise InputError(f"monotone takes up to {MAX_MONOTONE} features, not {len(monotone):,}.")


@dataclass(frozen=True, kw_only=True)
class _Member:
    warp: float | None = None
    """Fit on features whose far values are softly clipped (0), on their ranks (1), or on a blend of the two."""
    uneven_noise: bool | None = None
    """Weigh the rows, in the fit and in its search, by how quiet a pilot fit finds them."""
    gap_bandwidth: dict[str, float] | None = None
    """By feature: the bandwidth of the indicator of its gaps. By default it is `auto` where another is, or else 1."""
    family: FamilyName | None = None
    """As the request's own `family`, which comes first."""
    monotone: Directions | None = None
    """As the request's own `monotone`, which comes first."""
    weight: float | None = None
    """In an average."""

    def __post_init__(self) -> None:
        _require_few(self.monotone)
        _require("warp", self.warp, 0, 1)
        _require("gap_bandwidth", self.gap_bandwidth or None)
        _require("weight", self.weight)

    @property
    def fixes_bandwidth(self) -> bool:
        return any(_is_fixed(getattr(self, name, None)) for name in ("bandwidth", "gamma", "span"))

    @property
    def textbook(self) -> bool:
        """Whether it asks for the formula on complete rows."""
        return self.fixes_bandwidth and self.gap_bandwidth is None and not getattr(self, "damped", None)

    @property
    def finds_structure(self) -> bool:
        """Whether its bandwidths are all `auto`, so that a column may turn out to be a group."""
        return (
            getattr(self, "bandwidth", None) in (None, "auto")
            and not getattr(self, "gamma", None)
            and not getattr(self, "terms", None)
            and not getattr(self, "span", None)
            and not getattr(self, "criterion", None)
        )


def _is_fixed(setting: object) -> bool:
    if isinstance(setting, dict):
        return all(map(_is_fixed, setting.values()))
    return isinstance(setting, int | float | list) or setting in ("silverman", "plug_in")


@dataclass(frozen=True, kw_only=True)
class _Smoother(_Member):
    kernel: SmoothingKernel | SmoothingKernelGrid = "gaussian"
    """Weighs each training row by its distance from the query, as a product over the features."""
    bandwidth: Bandwidth | Literal["plug_in"] = "auto"
    """In each feature's own units. A number serves all features; a list or a name-keyed object gives one each."""
    span: Tunable | None = None
    """In place of `bandwidth`: the share of the rows in each window."""
    criterion: Literal["aicc"] | None = None
    """In place of cross-validation: choose by Hurvich, Simonoff and Tsai's corrected AIC."""
    damped: bool | None = None
    """Whether a polynomial yields to its window's mean where it would magnify the noise. By default, if it is tuned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("span", self.span)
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


@stored("term")
@dataclass(frozen=True, kw_only=True)
class Term:
    """One kernel in a sum. Marginal likelihood sets what is `auto`."""

    kernel: TermKernel
    features: list[str] | None = None
    """By default all of them."""
    bandwidth: float | list[float] | dict[str, float] | Literal["auto"] = "auto"
    variance: float | Literal["auto"] = "auto"
    """What the kernel is multiplied by."""
    degree: int | None = None
    """Of `polynomial`, 1 to 10, or of `additive`, 1 or 2. By default 2."""
    period: float | None = None
    """Of `periodic` and `seasonal`, in their features' units."""

    def __post_init__(self) -> None:
        for name in "features", "bandwidth", "period":
            _require(f"terms: {name}", getattr(self, name))
        _require("terms: variance", self.variance, SMALLEST**3, LARGEST**3)
        _require("terms: degree", self.degree, 1, 2 if self.kernel == "additive" else 10)


@stored("leaves_settings")
@dataclass(frozen=True, kw_only=True)
class Leaves:
    """Exact fits on small overlapping parts of the table, of what a fit on `max_rank` centres leaves."""

    terms: list[Term] | None = None
    """By default one `matern12` term."""
    ridge: float | None = None
    """By default marginal likelihood sets it."""

    def __post_init__(self) -> None:
        _require("leaves.ridge", self.ridge, SMALLEST**3, LARGEST**3)
        _require_count("leaves.terms", self.terms)


def _require_count(name: str, entries: Sequence[object] | None) -> None:
    if entries is not None and not 1 <= len(entries) <= MAX_PARTS:
        raise InputError(f"{name} must list from 1 to {MAX_PARTS} entries, not {len(entries):,}.")


@dataclass(frozen=True, kw_only=True)
class Penalised(_Member):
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
    terms: list[Term] | None = None
    """In place of `kernel` and `bandwidth`: a sum of kernels."""
    shared_noise: float | None = None
    """With `terms`: noise that no weight averages away. A row's is this plus ridge / weight."""
    log_shift: float | None = None
    """With `terms`: fit log(target + log_shift). Predictions are still means, in the target's units."""
    leaves: Leaves | None = None
    """With `terms`. A tuned fit of many rows has them by default."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("kernel", self.kernel)
        _require("degree", self.degree, 1, 10, whole=True)
        _require("bandwidth", self.bandwidth)
        _require("period", self.period)
        _require("gamma", self.gamma)
        _require("ridge", self.ridge, 0, LARGEST**3 if self.terms else LARGEST)
        _require("ridge_per_row", self.ridge_per_row, low=0)
        _require("max_rank", self.max_rank, 1, 1e9)
        _require("shared_noise", self.shared_noise, 0, LARGEST**3)
        _require("log_shift", self.log_shift, -(LARGEST**2), LARGEST**2)
        _require_count("terms", self.terms)
        if self.terms and (self.kernel != "gaussian" or any((self.bandwidth, self.gamma, self.degree, self.period))):
            raise InputError(
                "terms take the place of kernel, bandwidth, gamma, degree and period: give those in each term."
            )
        if not self.terms and (self.leaves or self.shared_noise or self.log_shift is not None):
            raise InputError("leaves, log_shift and shared_noise belong to terms: give those too.")
        # A result gives both of each pair, and may be sent back.
        if self.bandwidth is not None and self.gamma is not None and not _agree(self.bandwidth, self.gamma):
            raise InputError("bandwidth and gamma say the same thing: give one of them.")
        if (
            self.ridge is not None
            and self.ridge_per_row is not None
            and not (_is_fixed(self.ridge) and _is_fixed(self.ridge_per_row))
        ):
            raise InputError("ridge and ridge_per_row say the same thing: give one of them.")
        if self.gamma is not None and set(kernels(self)) != {"gaussian"}:
            raise InputError("gamma belongs to the gaussian kernel: give bandwidth for the others.")


def _agree(bandwidth: Bandwidth, gamma: Tunable) -> bool:
    if not isinstance(bandwidth, list) or not isinstance(gamma, int | float):
        return False
    return all(math.isclose(2 * gamma * each**2, 1) for each in bandwidth)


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


Member = NadarayaWatson | LocalPolynomial | KernelRidge | KernelLogistic


@dataclass(frozen=True, kw_only=True)
class Average:
    """The weighted mean of several models. Without weights, their held-out errors set them."""

    kind: Literal["average"] = "average"
    members: list[Member]
    family: FamilyName | None = None
    """As the request's own `family`, which comes first."""
    monotone: Directions | None = None
    """As the request's own `monotone`, which comes first."""
    positive: str | bool | float | None = None
    """For classifiers: the label whose probability is predicted."""
    kernel: str | None = None
    """With `bandwidth`, what a result says of its heaviest member. Neither is read."""
    bandwidth: list[float] | None = None

    def __post_init__(self) -> None:
        _require_count("members", self.members)
        _require_few(self.monotone)
        if len({member.weight is None for member in self.members}) > 1:
            raise InputError("members: give each a weight, or none of them.")
        if len({isinstance(member, KernelLogistic) for member in self.members}) > 1:
            raise InputError(
                "members: kernel_logistic predicts a probability, and cannot be averaged with other kinds."
            )
        if any(member.monotone for member in self.members):
            raise InputError("members: monotone holds for the whole average, so give it there.")
        if len({member.family for member in self.members} - {None}) > 1:
            raise InputError("members must have the same family.")


Estimator = Member | Average
KINDS = {kind.kind: kind for kind in (NadarayaWatson, LocalPolynomial, KernelRidge, KernelLogistic, Average)}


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

    target: str | list[str]
    """The column to predict, or a list of columns of numbers."""
    features: list[str] | None = None
    """The columns to predict from; by default every column that has no other role."""
    weights: str | None = None
    """A column that multiplies each row's loss."""
    exposure: str | None = None
    """A column that multiplies a `poisson` or `gamma` mean, such as the years at risk."""
    estimator: Estimator | None = None
    """By default an average of sums of kernels."""
    family: FamilyName | None = None
    """How the target scatters about its mean: by default `auto` with no estimator, and `gaussian` with one.
    With an `exposure`, `auto` and the default are `poisson`."""
    monotone: Directions | None = None
    """Features along which the prediction never falls, or never rises, whatever the others are."""
    missing: Literal["keep", "drop"] | None = None
    """What becomes of a row that lacks a feature: by default it is kept, unless the bandwidth is fixed."""
    missing_codes: list[float] | None = None
    """Numbers that stand for a missing value. By default they are found; an empty list says that there are none."""
    categories: list[str] | None = None
    """Columns of numbers that are labels."""
    group: str | None = None
    """The column that names the subject, sample or site whose rows share their noise. By default it is found."""
    time: str | None = None
    """The column that orders the rows. By default a date, or a feature that acts as one."""
    cv: CrossValidation | None = None
    """Runs when something is to be chosen, or when it is given."""

    def __post_init__(self) -> None:
        _require_few(self.monotone)
        if isinstance(self.target, list) and not 1 <= len(self.target) <= MAX_TARGETS:
            raise InputError(f"target must list from 1 to {MAX_TARGETS:,} columns, not {len(self.target):,}.")
        if self.exposure is not None and self.family_name not in ("poisson", "gamma"):
            raise InputError(f'exposure needs the family "poisson" or "gamma", not "{self.family_name}".')

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else list(self.target)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are named for a role. Of several targets, the first."""
        named = {"target": self.targets[0]} | {
            role: getattr(self, role) for role in ("weights", "exposure", "group", "time")
        }
        return {
            role: name
            for role, name in (named | {"cv.column": self.cv.column if self.cv else None}).items()
            if name is not None
        }

    @property
    def members(self) -> list[Member]:
        return (
            self.estimator.members
            if isinstance(self.estimator, Average)
            else [self.estimator]
            if self.estimator
            else []
        )

    @property
    def directions(self) -> Directions | None:
        return self.monotone or (self.estimator.monotone if self.estimator else None)

    @property
    def keeps_gaps(self) -> bool:
        return (
            self.missing == "keep"
            if self.missing
            else not (self.members and all(each.textbook for each in self.members))
        )

    @property
    def family_name(self) -> FamilyName:
        named = self.family or next(
            (each.family for each in [self.estimator, *self.members] if each and each.family), None
        )
        if self.exposure is not None and named in (None, "auto"):
            return "poisson"
        return named or ("gaussian" if self.estimator else "auto")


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


def check_quantiles(probabilities: Sequence[float]) -> None:
    if len(probabilities) > MAX_QUANTILES or not all(0 < probability < 1 for probability in probabilities):
        raise InputError(f"quantiles must be up to {MAX_QUANTILES} numbers between 0 and 1, such as [0.05, 0.5, 0.95].")
