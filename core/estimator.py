"""What an estimator is given and what it gives back. Each is one function, `fit(task, spec) -> Outcome`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import inf
from typing import ClassVar, NamedTuple, Protocol

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.report import Loss, Notice, Settings, Solver
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates


class Spread(NamedTuple):
    """What is known of the true curve at some rows, on the scale of the family's link. NaN where nothing is."""

    centre: Array
    error: Array
    """The centre's mean squared error."""
    df: Array
    """The degrees of freedom of that estimate."""
    family: Family = Gaussian()


class Spreader(Protocol):
    def __call__(self, x: Array, paired: bool = False) -> Spread:
        """`inference/pairs.py` says what `paired` adds to the error."""


class Predictor(ABC):
    """A fitted function of encoded rows: a frozen, `stored` dataclass. Any thread may call it.

    Queries are finite, and may be far outside the training range. An unseen category has the code −1.
    """

    no_answer: ClassVar[str] = "overflow"
    """The flag of a row for which `predict` is not finite."""

    @abstractmethod
    def predict(self, x: Array) -> Array: ...

    @abstractmethod
    def slopes(self, x: Array) -> Array:
        """∂predict/∂x, shape (rows, features). NaN where there is none; a category's column is not read."""

    @abstractmethod
    def seconds(self, rows: int) -> float:
        """Roughly how long `predict` takes on one thread."""

    @abstractmethod
    def spreader(self, weighs_precision: bool) -> Spreader:
        """For intervals. It is prepared at the first request for one, so a fit pays nothing."""

    @abstractmethod
    def spread_seconds(self) -> float:
        """Roughly how long that takes on one thread."""


@dataclass(frozen=True)
class Task:
    rows: Rows
    folds: Folds | None
    """None where every setting is fixed and no cross-validation was asked for."""
    bandwidths: list[Array]
    """The bandwidths to try, or what `gamma` comes to. NaN marks a feature whose bandwidth is `auto`."""
    features: list[str]
    """The names of the columns: the features, and then the indicators of their gaps."""
    family: Family = field(default_factory=Gaussian)
    group: int | None = None
    time: int | None = None
    dated: bool = False
    support: tuple[float, float] = (-inf, inf)
    """The range that the target can take."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    predictor: Predictor
    settings: Settings
    solver: Solver
    candidates: Candidates | None = None
    """Given exactly when the task has folds. `settings` is the best of them."""
    folds: Folds | None = None
    """Those on which the candidates were scored, in the order of their held-out predictions."""
    searched: Array | None = None
    """The lowest and the highest bandwidths that an `auto` search could have reached."""
    effective_df: float | None = None
    """Given at least when the task has folds."""
    estimate: str | None = None
    """A sentence on how the errors were estimated, if not by the whole scheme on exact fits."""
    tuned_df: float = 0.0
    """How many settings the data chose, in effect."""
    rivals: list[Candidates] = field(default_factory=list)
    """What the candidates were compared with, on the same rows."""
    loss_by_step: list[Loss] | None = None
    notices: list[Notice] = field(default_factory=list)
