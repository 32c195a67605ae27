"""A table that stays where it is stored, and sums over its chunks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import iadd
from typing import Any, Protocol, Self, TypeVar

from kernelwright.core.data.table import Table
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import checkpoint, current, threaded

CHUNK_ROWS, _CHUNK_CELLS = 2**16, 2**20
"""Enough to repay a chunk's fixed costs, in a few tens of megabytes."""
_TASKS_A_THREAD = 4
"""On a cluster. More would even out its workers and lose less with one, but each sends back a whole sum."""


class Source(Protocol):
    """It is small when pickled, and whoever holds it can read the rows."""

    @property
    def rows(self) -> int: ...

    @property
    def names(self) -> Sequence[str]: ...

    def read(self, rows: slice) -> Table: ...


class Addable(Protocol):
    def __add__(self, other: Any, /) -> Self: ...


Sums = TypeVar("Sums", bound=Addable)


def chunks(source: Source) -> list[slice]:
    """Of even size, and the same however the table is stored and whoever reads it."""
    count = -(-source.rows // min(CHUNK_ROWS, _CHUNK_CELLS // len(source.names)))
    return runs(source.rows, -(-source.rows // count))


def cores() -> int:
    """Those that a pass runs on."""
    runtime = current()
    return (runtime.cluster and runtime.cluster.threads()) or runtime.threads


def _sum(parts: Iterable[Sums]) -> Sums:
    return reduce(iadd, parts)


def _sum_of_chunks(function: Callable[[slice], Sums], own: list[slice]) -> Sums:
    return _sum(map(function, own))


def total(function: Callable[[slice], Sums], source: Source, size: float = 0) -> Sums:
    """Σ function(chunk), added in order. Each term takes about `size` bytes."""
    runtime, every = current(), chunks(source)
    if runtime.cluster and (threads := runtime.cluster.threads()):
        count = min(_TASKS_A_THREAD * threads, len(every))
        tasks = [every[len(every) * at // count : len(every) * (at + 1) // count] for at in range(count)]
        return _sum(map(_heard, runtime.cluster(_sum_of_chunks, function, tasks)))
    together = max(min(runtime.threads, int((runtime.memory - size) / (size + 32 * _CHUNK_CELLS))), 1)
    waves = map(partial(threaded, function), (every[run] for run in runs(len(every), together)))
    return _sum(map(_sum, waves))


def _heard(sums: Sums) -> Sums:
    checkpoint()
    return sums
