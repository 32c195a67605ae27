"""The machine as a computation sees it: its budget, its threads, perhaps a cluster, and someone to tell of progress."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol, TypeVar

import numpy as np

from kernelwright.core.blas import BlasLimit
from kernelwright.core.report import Notice

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADED_ORDER = 1_000
"""A smaller matrix does not repay waking BLAS's threads."""


class Cluster(Protocol):
    def __call__(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], /
    ) -> Iterable[Result]:
        """`function(shared, item)` for each item, in order. The same `shared` object need only be sent once."""

    def threads(self) -> int:
        """Of its workers together: 0 if none is in reach."""

    def notices(self) -> list[Notice]:
        """What it has done for this fit."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """Planners compare the budgets with fixed rates, never with a clock, so a fit is the same under any load."""

    threads: int = CORES
    share: Callable[[], int] | None = None
    """Tells how many threads may be used just now, where other work comes and goes on the same cores."""
    memory: int = 2 * 2**30
    """Bytes that a fit may allocate."""
    time_budget: float = 30.0
    """Seconds that a fit aims to stay within: past them it estimates, and says so."""
    time_limit: float = 600.0
    """Seconds past which a fit is refused."""
    max_candidates: int = 100_000
    progress: Callable[[float], None] | None = None
    """Hears the share done between pieces of work. It stops the work by raising."""
    cluster: Cluster | None = None
    cluster_seconds: float = 1.0
    """Below this much work, sending the data to the cluster costs more than it saves."""
    method: str | None = None
    """A method for planners to take wherever it applies, even if another is cheaper: for comparing methods."""

    @property
    def free_threads(self) -> int:
        return max(1, min(self.threads, self.share())) if self.share else self.threads


@dataclass(frozen=True)
class _Step:
    start: float = 0.0
    end: float = 1.0
    began: float = 0.0
    seconds: float = np.inf


_runtime = ContextVar("runtime", default=Runtime())  # noqa: B039  Frozen.
_step = ContextVar("step", default=_Step())  # noqa: B039
current = _runtime.get


@contextmanager
def using(runtime: Runtime) -> Iterator[None]:
    token = _runtime.set(runtime)
    try:
        yield
    finally:
        _runtime.reset(token)


def checkpoint() -> None:
    """Report progress. A step of unknown length is half done after its planned seconds, and never quite ends."""
    if listener := current().progress:
        step = _step.get()
        elapsed = time.monotonic() - step.began
        listener(step.start + (step.end - step.start) * elapsed / (elapsed + step.seconds))


@contextmanager
def step(start: float, end: float, seconds: float = np.inf) -> Iterator[None]:
    """A step of a plan: this part of the enclosing step, planned to take one thread these seconds."""
    outer = _step.get()
    start, end = (outer.start + (outer.end - outer.start) * share for share in (start, end))
    token = _step.set(_Step(start, end, time.monotonic(), max(seconds, 1e-3) / 2 / current().threads))
    try:
        yield
    finally:
        _step.reset(token)
    if listener := current().progress:
        listener(end)


serial_blas = BlasLimit(1)
"""A whole fit runs inside this, since waking BLAS threads costs more than small matrices do."""


def blas_for(order: int) -> AbstractContextManager[object]:
    """Lend BLAS the runtime's threads, for one dense operation that is large enough. Do not call `threaded` inside."""
    return BlasLimit(current().free_threads) if order >= _THREADED_ORDER else nullcontext()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, thread_name_prefix="kernelwright")


@cache
def _touch_blas_buffers(threads: int) -> None:
    """OpenBLAS prefetches past the end of a thin product's panels. If those pages of its buffer were never touched,
    each prefetch walks the page tables, and in a virtual machine a tile takes four times as long. It keeps a buffer for
    each call that runs at once."""
    left, right = np.ones((64, 256)), np.ones((256, 64))

    def multiply() -> None:
        for _ in range(20):
            left @ right

    for _ in range(threads - 1):
        _pool().submit(multiply)
    multiply()


def threaded(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function(item)` for each item, on the runtime's threads. The caller works too: a busy pool is no stall."""
    runtime = current()
    checkpoint()
    if len(items) == 1:
        return [function(items[0])]
    alone = replace(runtime, threads=1, share=None, progress=None, cluster=None)
    waiting = list(range(len(items)))[::-1]
    results: dict[int, Result] = {}

    def work(reports: bool) -> None:
        try:
            while waiting:
                try:
                    position = waiting.pop()
                except IndexError:  # Another thread took the last one.
                    return
                with using(alone), serial_blas:
                    results[position] = function(items[position])
                if reports:
                    checkpoint()
        finally:
            waiting.clear()

    with serial_blas:
        _touch_blas_buffers(runtime.free_threads)
        helpers = [_pool().submit(work, False) for _ in range(min(runtime.free_threads, len(items)) - 1)]
        try:
            work(True)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return [results[position] for position in range(len(items))]


def spread(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], seconds: float
) -> list[Result]:
    """Like `threaded`, but on the cluster when there is one and the job that uses `shared` takes enough `seconds`."""
    runtime = current()
    if runtime.cluster is None or seconds < runtime.cluster_seconds or len(items) == 1:
        return threaded(lambda item: function(shared, item), items)
    results = []
    for result in runtime.cluster(function, shared, items):
        results.append(result)
        checkpoint()
    return results
