"""Threads for large requests, so that the event loop stays free for small ones."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from kernelwright.core.runtime import Runtime, using
from kernelwright.service.errors import Busy
from kernelwright.service.settings import Settings, variable

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(max(2, settings.cores), thread_name_prefix="request")
        self._pending = 0

    async def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """The cores are shared among the requests in hand when this one starts."""
        settings = self._settings
        if self._pending >= settings.max_pending:
            limit = f"{settings.max_pending} large requests in hand ({variable('max_pending')})"
            raise Busy(f"The server has its limit of {limit}. Try again shortly.")

        def work() -> Result:
            threads = max(1, settings.cores // max(1, self._pending))
            with using(Runtime(threads=threads, memory=settings.memory // 5, time_limit=settings.predict_time_limit)):
                return function(*arguments)

        self._pending += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._pending -= 1

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
