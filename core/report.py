"""What a fit reports. These classes are also the service's reply schema. Every float in them is finite."""

from dataclasses import dataclass, field
from typing import Literal

from kernelwright.core.spec import Directions, Leaves, Scheme, Term
from kernelwright.core.stored import stored

Kind = Literal["nadaraya_watson", "local_polynomial", "kernel_ridge", "kernel_logistic", "average"]
Metric = Literal["mse", "log_loss", "deviance"]


@dataclass(frozen=True)
class Notice:
    """Something about the result that its user should know."""

    code: str
    detail: str


@stored("steps")
@dataclass(frozen=True)
class Steps:
    """The gradient descent that was run."""

    steps: int
    step_size: float


@stored("settings")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """An estimator with every setting decided."""

    kind: Kind
    kernel: str | None = None
    bandwidth: list[float] | None = None
    """One per feature, in its own units. A sum of `terms` has neither this nor `kernel`."""
    span: float | None = None
    """In place of `bandwidth`."""
    gap_bandwidth: dict[str, float] | None = None
    damped: bool | None = None
    degree: int | None = None
    period: float | None = None
    family: str | None = None
    """Absent for the Gaussian and for classes."""
    gamma: float | None = None
    """Given where the Gaussian ridge kernel has one bandwidth for all features."""
    ridge: float | None = None
    """The penalty on the whole training table."""
    ridge_per_row: float | None = None
    intercept: bool | None = None
    max_rank: int | None = None
    descent: Steps | None = None
    positive: str | None = None
    """The label whose probability is predicted."""
    terms: list[Term] | None = None
    shared_noise: float | None = None
    log_shift: float | None = None
    leaves: Leaves | None = None
    warp: float | None = None
    uneven_noise: bool | None = None
    monotone: Directions | None = None
    weight: float | None = None
    members: list["Settings"] | None = None
    """Of an average, the heaviest first. Its `kernel` and `bandwidth` are that one's."""


@dataclass(frozen=True)
class RowCounts:
    used: int
    dropped: int
    """Rows that lack the target or a weight, or a feature where gaps are dropped."""


@dataclass(frozen=True)
class Solver:
    method: str
    exact: bool
    """Whether the fit equals the textbook formula, to 1e-6 of the target's spread, over the training range."""
    rank: int | None = None
    """The centres that a ridge or logistic model keeps."""


@dataclass(frozen=True, kw_only=True)
class Errors:
    """The first four for a regression, the next three for a classification."""

    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    """Absent where the target is constant."""
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    """Absent where the rows hold one class, or the model has more than two."""


@dataclass(frozen=True, kw_only=True)
class Metrics(Errors):
    """Error on labelled rows."""

    rows: RowCounts
    unanswered: int
    """Used rows that the model could not answer, scored against the training mean."""
    targets: dict[str, "Metrics"] | None = None
    """For a list of targets, each one's. The other fields are the first's."""


@dataclass(frozen=True, kw_only=True)
class HeldOutErrors(Errors):
    """In the target's units, and raised for the settings that were chosen on the same rows."""

    baseline_log_loss: float | None = None
    """That of the classes' shares."""
    column: str | None = None
    """The group, or the time."""
    horizon: float | None = None
    """How far ahead the rows were, at most: in the column's units, and in days for a date."""


@dataclass(frozen=True)
class HeldOut:
    """How good the model is, for each way that it may be used."""

    rows: HeldOutErrors
    """On new rows like the training ones."""
    groups: HeldOutErrors | None = None
    """On rows of new groups."""
    future: HeldOutErrors | None = None
    """On rows after the end."""


@dataclass(frozen=True, kw_only=True)
class CvSummary:
    """The chosen candidate's held-out error. It was chosen by `deviance` or `log_loss` if given, or else by `mse`."""

    scheme: Scheme
    folds: int
    mse: float | None = None
    deviance: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    standard_error: float | None
    effective_df: float | None
    """The trace of the smoother matrix."""
    unanswered: int
    """Held-out rows with no prediction, scored against the training mean."""
    candidates: int
    estimate: str | None = None
    """How the error was estimated, where the whole scheme would have passed the time budget."""
    repeats: list[Settings] | None = None
    """What each repeat would have chosen by itself, among the candidates tried."""


@dataclass(frozen=True)
class Candidate:
    settings: Settings
    error: float | None
    """Pooled over the held-out rows; absent where it is not finite."""
    standard_error: float | None
    """Over folds; over rows for `loo` and `holdout`."""
    fold_errors: list[float | None] | None
    """Absent for `loo`, and past 1,000 folds."""
    unanswered: int


@dataclass(frozen=True, kw_only=True)
class CvReport:
    """Every candidate that was tried."""

    scheme: Scheme
    metric: Metric
    features: list[str]
    summary: CvSummary
    chosen: int
    """The position of the chosen one in `candidates`."""
    candidates: list[Candidate]
    comparison: list[Candidate] | None = None
    """Of an average: it and each of its candidate members, on the same rows, lowest error first."""


@dataclass(frozen=True)
class Loss:
    """The training objective after a step of gradient descent."""

    step: int
    loss: float


@dataclass(frozen=True, kw_only=True)
class FitReport:
    """What was fitted, how, and how well."""

    target: str
    features: list[str]
    exposure: str | None = None
    estimator: Settings
    bandwidths: dict[str, float] | None = None
    """By feature: those of `estimator`, or of the first term that has the feature."""
    family: str | None = None
    """As it was given or chosen. A classifier has none."""
    rows: RowCounts
    wild_rows: list[int] | None = None
    """Up to 1,000 of the rows that the robust family left out: as their file numbers them, or else counted from 0."""
    solver: Solver
    effective_df: float | None = None
    """The trace of the smoother matrix, where it was computed."""
    cv: CvSummary | None = None
    held_out: HeldOut | None = None
    test: Metrics | None = None
    loss_by_step: list[Loss] | None = None
    notices: list[Notice] = field(default_factory=list)
    targets: dict[str, "FitReport"] | None = None
    """For a list of targets, each one's. The other fields are the first's."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A number's average slope, for each unit or day; or a label's average contrast with the `reference` label."""

    feature: str
    level: str | None = None
    reference: str | None = None
    label: str | None = None
    """Of three or more classes, the one whose probability changes."""
    estimate: float | None
    standard_error: float | None
    """Null, with the bounds, where the rows cannot tell this feature's effect from others'."""
    lower: float | None
    upper: float | None
    importance: float | None
    """The feature's: how much the mean squared error on new rows would rise without it."""


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What a model learned."""

    items: list[Effect]
    rows: int
    """The training rows that were averaged over."""
    notices: list[Notice] | None = None
