"""What an estimator is given and what it gives back. Each is one function, `fit(task, spec) -> Outcome`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.report import Loss, Notice, Settings, Solver
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates

Variance = Callable[[Array], Array]
"""The noise's variance at each row of an encoded matrix."""
Band = Callable[[Array], tuple[Array, Array]]
"""At each row of an encoded matrix: a centre for the true curve, and its mean squared error. NaN where unknown."""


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


class Banded(Predictor):
    """A predictor with intervals. They are prepared at the first request for one, so a fit pays nothing."""

    @abstractmethod
    def residuals(self) -> Rows:
        """Training rows, or a sample of many, with y replaced by a residual whose variance is the noise's.

        A weight is the share of a degree of freedom that the fit has left to that residual.
        """

    @abstractmethod
    def band(self, noise: Variance) -> Band:
        """The error of the curve: the noise carried through the smoother, and its bias."""

    @abstractmethod
    def band_seconds(self) -> float:
        """Roughly how long `residuals` and `band` take together on one thread."""


@dataclass(frozen=True)
class Task:
    rows: Rows
    folds: Folds | None
    """None where every setting is fixed and no cross-validation was asked for."""
    bandwidths: list[Array]
    """The bandwidths to try, or what `gamma` comes to. NaN marks a feature whose bandwidth is `auto`."""
    features: list[str]
    family: Family = field(default_factory=Gaussian)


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
    loss_by_step: list[Loss] | None = None
    notices: list[Notice] = field(default_factory=list)
