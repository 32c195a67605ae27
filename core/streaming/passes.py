"""A table that stays where it is stored, and sums over its chunks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call
from typing import Any, Protocol, Self, TypeVar

from kernelwright.core.data.table import Table
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import Item, checkpoint, current, threaded

CHUNK_ROWS, _CHUNK_CELLS = 2**16, 2**20
"""Enough to repay a chunk's fixed costs, in a few tens of megabytes."""
_TASKS_A_THREAD = 4
"""On a cluster. More would even out its workers and lose less with one, but each sends back a whole sum."""
_CHUNKS_A_TASK = 4
"""On threads. Progress is told, and the threads wait for each other, after so many."""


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
    """Each term is let go before the next is made, which `functools.reduce` does not do."""
    terms = iter(parts)
    sums = next(terms)
    for term in terms:
        sums += term
        del term
    return sums


def by_chunk(function: Callable[[Item], Sums], own: Iterable[Item]) -> Sums:
    return _sum(map(function, own))


def total(function: Callable[[slice], Sums], source: Source) -> Sums:
    """Σ function(chunk), added in order."""
    return total_of_tasks(partial(by_chunk, function), source)


def total_of_tasks(function: Callable[[list[slice]], Sums], source: Source, size: float = 0) -> Sums:
    """The same, where the function adds up a few chunks itself. Its sum takes about `size` bytes."""
    runtime, every = current(), chunks(source)

    def tasks(count: int) -> list[list[slice]]:
        count = min(count, len(every))
        return [every[len(every) * at // count : len(every) * (at + 1) // count] for at in range(count)]

    if runtime.cluster and (threads := runtime.cluster.threads()):
        return _sum(map(_heard, runtime.cluster(call, function, tasks(_TASKS_A_THREAD * threads))))
    together = max(min(runtime.threads, int((runtime.memory - size) / (size + 32 * _CHUNK_CELLS))), 1)
    own = tasks(together * -(-len(every) // (together * _CHUNKS_A_TASK)))
    return _sum(_sum(threaded(function, own[wave])) for wave in runs(len(own), together))


def _heard(sums: Sums) -> Sums:
    checkpoint()
    return sums
