"""Threads and memory for large requests, so that the event loop stays free for small ones."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar, TypeVarTuple

from pydantic import ByteSize

from kernelwright.core.errors import BudgetError
from kernelwright.core.runtime import Runtime, using
from kernelwright.service.errors import Busy, Unavailable
from kernelwright.service.settings import Settings, variable

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Pool:
    """Each of a server's processes has one, and an equal share of the cores and the memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.cores = max(1, settings.cores // settings.workers)
        self._memory = settings.memory // settings.workers
        self._threads = ThreadPoolExecutor(max(2, self.cores), thread_name_prefix="request")
        self._pending, self._closed = 0, False
        self._bodies: dict[asyncio.Task[Any], int] = {}

    def hold(self, size: int) -> None:
        """Count the current request's body, which has reached this size, until `release` or the request's end."""
        request = asyncio.current_task()
        assert request is not None
        if request not in self._bodies:
            request.add_done_callback(self.release)
        self._bodies[request] = size
        # Decoding takes a few times a body's size. One body alone always has room.
        if len(self._bodies) > 1 and sum(self._bodies.values()) > (room := self._memory // 16):
            self.release()
            share = f"{ByteSize(room).human_readable()} of large bodies in hand (a share of {variable('memory')})"
            raise Busy(f"The server has its limit of {share}. Try again shortly.")

    def release(self, request: asyncio.Task[Any] | None = None) -> None:
        if request := request or asyncio.current_task():
            self._bodies.pop(request, None)

    async def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        settings = self._settings
        if self._pending >= settings.max_pending:
            limit = f"{settings.max_pending} large requests in hand ({variable('max_pending')})"
            raise Busy(f"The server has its limit of {limit}. Try again shortly.")
        deadline = time.monotonic() + settings.predict_time_limit

        def watch(_: float) -> None:
            if self._closed:
                raise Unavailable("The server is stopping.")
            if time.monotonic() > deadline:
                limit = f"{settings.predict_time_limit:g} s ({variable('predict_time_limit')})"
                raise BudgetError(f"The request was stopped at the time limit of {limit}. Send fewer rows at a time.")

        runtime = Runtime(
            progress=watch,
            threads=self.cores,
            share=lambda: max(1, self.cores // max(1, self._pending)),
            memory=self._memory // 5,
            time_limit=settings.predict_time_limit,
        )

        def work() -> Result:
            with using(runtime):
                return function(*arguments)

        self._pending += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(copy_context().run, work))
        finally:
            self._pending -= 1

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
