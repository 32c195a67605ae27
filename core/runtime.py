"""The machine as a computation sees it: its budget, its threads, perhaps a cluster, and someone to tell of progress."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  Loads scipy's own BLAS, so that the controller finds it.
from threadpoolctl import ThreadpoolController

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORTH_A_CLUSTER = 1.0
"""Seconds of work below which sending the data costs more than it saves."""


class Cluster(Protocol):
    def __call__(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], /
    ) -> Iterable[Result]:
        """`function(shared, item)` for each item, in order. The same `shared` object need only be sent once."""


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
    """Hears the share done, which may step back. It stops the fit by raising."""
    cluster: Cluster | None = None

    @property
    def free_threads(self) -> int:
        return max(1, min(self.threads, self.share())) if self.share else self.threads


_runtime = ContextVar("runtime", default=Runtime())  # noqa: B039  Frozen.
_span = ContextVar("span", default=(0.0, 1.0))
current = _runtime.get


@contextmanager
def using(runtime: Runtime) -> Iterator[None]:
    token = _runtime.set(runtime)
    try:
        yield
    finally:
        _runtime.reset(token)


def progress(share: float) -> None:
    """Say how much of the current stage is done."""
    if listener := current().progress:
        start, width = _span.get()
        listener(start + width * share)


@contextmanager
def stage(start: float, end: float) -> Iterator[None]:
    """Count the work inside as this part of the current stage."""
    outer_start, outer_width = _span.get()
    token = _span.set((outer_start + outer_width * start, outer_width * (end - start)))
    try:
        yield
        progress(1.0)
    finally:
        _span.reset(token)


def step(index: int, expected: int) -> AbstractContextManager[None]:
    """The stage of a loop's pass, where the loop may run for longer than expected."""
    return stage(index / (index + expected / 3), (index + 1) / (index + 1 + expected / 3))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while anyone is inside: its limit is process-wide, so holders are counted."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_blas().limit(limits=1))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


serial_blas = _SerialBlas()
"""A whole fit runs inside this, since waking BLAS threads costs more than small matrices do."""


def parallel_blas() -> AbstractContextManager[object]:
    """Lend BLAS the runtime's threads, for one large dense operation. Do not call `threaded` inside."""
    threads = current().free_threads
    return _blas().limit(limits=threads) if threads > 1 else nullcontext()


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
                with using(alone):
                    results[position] = function(items[position])
                if reports:
                    progress(len(results) / len(items))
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
    if runtime.cluster is None or seconds < WORTH_A_CLUSTER or len(items) == 1:
        return threaded(lambda item: function(shared, item), items)
    results = []
    for result in runtime.cluster(function, shared, items):
        results.append(result)
        progress(len(results) / len(items))
    return results
