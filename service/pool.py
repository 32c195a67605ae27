"""Threads for the work that would hold up the event loop, in lanes, so that none waits behind far larger work."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from enum import IntEnum
from typing import TypeVar, TypeVarTuple

from kernelwright.core.errors import BudgetError
from kernelwright.core.runtime import Runtime, checkpoint, using
from kernelwright.service.allowance import Allowance, owner
from kernelwright.service.errors import Abandoned, Busy, Unavailable
from kernelwright.service.metrics import POOL_REQUESTS
from kernelwright.service.settings import Settings, variable

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_SMALL_BODY = 2**17
_SMALL_SECONDS, _MEDIUM_SECONDS = 0.05, 2.0
_SMALL_FOR_A_LARGE = 16
"""How many more small requests than large ones may be in hand."""


class Lane(IntEnum):
    SMALL_WRITE = 0
    """Apart from other small work, since it waits for the store, which may be slow or away."""
    SMALL = 1
    MEDIUM = 2
    LARGE = 3
    PLOT = 4
    """Apart, since plots are drawn one at a time."""

    @classmethod
    def for_seconds(cls, seconds: float) -> "Lane":
        return cls.SMALL if seconds <= _SMALL_SECONDS else cls.MEDIUM if seconds <= _MEDIUM_SECONDS else cls.LARGE

    @classmethod
    def for_body(cls, body: bytes, *, writes: bool = False) -> "Lane":
        return cls.MEDIUM if len(body) > _SMALL_BODY else cls.SMALL_WRITE if writes else cls.SMALL

    @property
    def small(self) -> bool:
        return self <= Lane.SMALL


class Pool:
    """Each of a server's processes has one, and an equal share of the cores and the memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.cores = max(1, settings.cores // settings.workers)
        self.memory = settings.memory // settings.workers
        self.bodies = Allowance(self.memory // 16, "large bodies")  # Decoding takes a few times a body's size.
        self.rows = Allowance(self.memory // 4, "rows and answers", most=settings.memory // 4)
        self._lanes = {
            lane: ThreadPoolExecutor(max(2 if lane >= Lane.LARGE else 4, self.cores), thread_name_prefix=lane.name)
            for lane in Lane
        }
        self._pending: Counter[bool] = Counter()
        """By whether they are small."""
        self._closed = False

    def _admit(self, lane: Lane) -> None:
        most = self._settings.max_pending * (_SMALL_FOR_A_LARGE if lane.small else 1)
        if self._pending[lane.small] >= most:
            limit = f"{most:,} {'small' if lane.small else 'large'} requests in hand ({variable('max_pending')})"
            raise Busy(f"The server has its limit of {limit}. Try again shortly.")

    def _runtime(self, started: float, abandoned: threading.Event) -> Runtime:
        seconds = self._settings.predict_time_limit

        def watch(_: float) -> None:
            if self._closed:
                raise Unavailable("The server is stopping.")
            if abandoned.is_set():
                raise Abandoned
            if time.monotonic() > started + seconds:
                limit = f"{seconds:g} s ({variable('predict_time_limit')})"
                raise BudgetError(f"The request was stopped at the time limit of {limit}. Send fewer rows at a time.")

        return Runtime(
            progress=watch,
            threads=self.cores,
            share=lambda: max(1, self.cores // max(1, self._pending[False])),
            memory=self.memory // 5,
            time_limit=seconds,
        )

    async def run(
        self,
        function: Callable[[*Arguments], Result],
        *arguments: *Arguments,
        lane: Lane = Lane.MEDIUM,
        until: asyncio.Future[None] | None = None,
        since: float | None = None,
    ) -> Result:
        """Once `until` is done, the work leaves its queue, or is stopped when it next reports its progress.

        The time limit runs from `since`, on the monotonic clock, or from now.
        """
        self._admit(lane)
        abandoned, context = threading.Event(), copy_context()
        runtime = self._runtime(since or time.monotonic(), abandoned)
        context.run(owner.set, self.rows.enrol())
        waiting, running = (POOL_REQUESTS.labels(lane.name.lower(), state) for state in ("waiting", "running"))

        def work() -> Result:
            waiting.dec()
            with running.track_inprogress(), using(runtime):
                checkpoint()  # Its time may have run out in the queue.
                return function(*arguments)

        waiting.inc()
        self._pending[lane.small] += 1
        future: Future[Result] = self._lanes[lane].submit(context.run, work)
        ended = asyncio.wrap_future(future)
        try:
            await asyncio.wait([ended, until or ended], return_when=asyncio.FIRST_COMPLETED)
            if not ended.done():
                abandoned.set()
                if future.cancel():
                    raise Abandoned
            return await ended  # Its memory stays counted until its thread has let go.
        finally:
            abandoned.set()
            ended.cancel()
            if future.cancel():
                waiting.dec()
            self._pending[lane.small] -= 1

    def close(self) -> None:
        self._closed = True
        for threads in self._lanes.values():
            threads.shutdown(wait=False, cancel_futures=True)
