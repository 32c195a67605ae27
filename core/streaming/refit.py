"""What a refit on every row is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Predictor
from kernelwright.core.report import Notice, Settings, Solver
from kernelwright.core.streaming.stream import Census, Stream


@dataclass(frozen=True)
class Sampled:
    """A stream, with those of its rows that are at hand."""

    stream: Stream
    census: Census
    random: Rows
    checked: Index
    """Those of the random rows on which errors are measured."""
    rare: Rows
    """With each label and each extreme."""

    @property
    def total(self) -> int:
        return self.census.counted

    @cached_property
    def some(self) -> Rows:
        return self.random.take(self.checked)

    def mapped(self, function: Callable[[Rows], Rows]) -> "Sampled":
        return replace(
            self, stream=self.stream.mapped(function), random=function(self.random), rare=function(self.rare)
        )


@dataclass(frozen=True)
class Refit:
    predictor: Predictor
    settings: Settings
    solver: Solver
    df: float
    leverages: Array
    """Of the checked rows: an estimate, from the mean of those near each."""
    notices: list[Notice]
