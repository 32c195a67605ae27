"""What the penalised fit asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kernelwright.core import report
from kernelwright.core.arrays import Array
from kernelwright.core.cost import Cost
from kernelwright.core.data.rows import Rows
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.kernels import Kernel
from kernelwright.core.report import Loss, Settings, Steps
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import values
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.spec import KernelLogistic, KernelRidge

Point = tuple[float, Steps | None]
"""On a path: a penalty, and the descent that is run with it."""


@dataclass(frozen=True)
class Solution:
    expansion: Expansion
    solver: report.Solver
    effective_df: float | None
    df_estimated: bool = False
    descent: Steps | None = None
    losses: list[Loss] | None = None


@dataclass(frozen=True)
class Solver(ABC):
    """A cluster may be sent it, so it holds no rows. A penalty is a `ridge`, or a `ridge_per_row` if given."""

    spec: KernelRidge | KernelLogistic
    family: Family
    table_rows: float
    """What `ridge_per_row` is multiplied by in the final fit."""
    fold_rows: int
    """The rows of the task's own folds. On a sample of them, penalties keep their strength on the whole."""
    most: int
    """The highest rank of a candidate."""
    named: dict[str, Any]

    def __post_init__(self) -> None:  # noqa: B027
        """Refuses settings that the solver cannot take."""

    @abstractmethod
    def cost(self, folds: Folds, kernel: Kernel, size: int, rank: int) -> Cost:
        """Of `score`, on the folds thinned to this size, where K has this numerical rank."""

    @abstractmethod
    def score(self, folds: Folds, kernel: Kernel) -> Candidates:
        """Held-out errors along the path of penalties."""

    @abstractmethod
    def fit(self, rows: Rows, kernel: Kernel, settings: Settings, with_df: bool) -> Solution: ...

    @cached_property
    def penalties(self) -> list[float] | None:
        """None for `auto`."""
        setting = self.spec.ridge if self.spec.ridge_per_row is None else self.spec.ridge_per_row
        return None if setting is None or setting == "auto" else values(setting).tolist()

    def at(self, penalty: float) -> Self:
        """With this penalty alone."""
        name = "ridge" if self.spec.ridge_per_row is None else "ridge_per_row"
        changed: dict[str, Any] = {name: penalty}
        return replace(self, spec=replace(self.spec, **changed))

    @property
    def separable(self) -> bool:
        """Whether an `auto` penalty may be searched one value at a time, instead of along its whole path."""
        return False

    @property
    def scale(self) -> float:
        """What turns a penalty into the final fit's ridge."""
        return 1.0 if self.spec.ridge_per_row is None else self.table_rows

    def scales(self, folds: Folds, trained: Array) -> Array:
        """The same for folds that train on so many rows."""
        if self.spec.ridge_per_row is None:
            return np.ones(len(trained))
        return trained * (folds.rows.copies * self.fold_rows / len(folds.rows))

    def failed(self, folds: Folds, kernel: Kernel) -> Candidates:
        """For a kernel that overflows."""
        tally = Tally(folds, 1).add(folds.held, np.full((len(folds.held), 1), np.inf))
        return tally.candidates(self.settings(kernel, [((self.penalties or [1.0])[0], None)]))

    def settings(self, kernel: Kernel, path: Iterable[Point]) -> list[Settings]:
        spec, shared = self.spec, kernel.settings() | self.named
        if "gamma" in shared and spec.gamma not in (None, "auto"):  # As it was written, with no rounding on the way.
            shared["gamma"] = min(values(spec.gamma or 0).tolist(), key=lambda given: abs(given - shared["gamma"]))
        if isinstance(spec, KernelRidge) and self.family != Gaussian():
            shared["family"] = self.family.name
        return [
            Settings(
                kind=spec.kind,
                ridge=penalty * self.scale,
                ridge_per_row=None if spec.ridge_per_row is None else penalty,
                intercept=spec.intercept,
                max_rank=spec.max_rank,
                descent=steps,
                **shared,
            )
            for penalty, steps in path
        ]
