"""What a model keeps of its training rows, so that it can be asked what it learned and where it missed."""

from dataclasses import dataclass

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.stored import stored


@stored("held_out_rows")
@dataclass(frozen=True)
class HeldOutRows:
    """The training rows, or a sample of very many."""

    numbers: Index
    """In their file, or else their positions in the table."""
    y: Array
    predicted: Array
    """By a fit that did not see the row, or NaN. Of three or more classes, the probability of the row's own."""
    total: int
    """The training rows, kept here or not."""


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """The rows that counted in the fit, or a sample of many."""

    rows: Rows
    held_out: Array | None
    """Their held-out predictions, where every one of them has a single number."""
    total: int
