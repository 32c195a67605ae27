"""Lets a request wait for its fit, or its prediction."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from kernelwright.service.errors import Unavailable
from kernelwright.service.store.fits import FitRecord, Jobs

_LOOK_EVERY = 0.25
"""Seconds between looks at the catalogue, for a fit that ends in another process. They start closer together."""
_FIRST_LOOK = 0.02


class Waiting:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._closed = False

    def close(self) -> None:
        """End every wait, so that a server that is stopping can tell its clients where to follow their fits."""
        self._closed = True

    def notify(self, fit_id: str) -> None:
        """Say, from any thread, that a fit may have ended."""
        self._loop.call_soon_threadsafe(self._wake, fit_id)

    def _wake(self, fit_id: str) -> None:
        for waiter in self._waiters.get(fit_id, ()):
            waiter.set()

    async def record(self, jobs: Jobs, fit_id: str, seconds: float) -> FitRecord:
        """The fit's record, as soon as it has ended or the seconds have passed."""
        deadline, pause, changed = self._loop.time() + seconds, _FIRST_LOOK, asyncio.Event()
        self._waiters[fit_id].add(changed)
        try:
            record = await asyncio.to_thread(jobs.get, fit_id)
            while record.finished_at is None and not self._closed and (left := deadline - self._loop.time()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, pause)):
                        await changed.wait()
                changed.clear()
                pause = min(1.5 * pause, _LOOK_EVERY)
                with suppress(Unavailable):  # The fit outlasts an outage, and so does the wait.
                    record = await asyncio.to_thread(jobs.get, fit_id)
            return record
        finally:
            self._waiters[fit_id].discard(changed)
            if not self._waiters[fit_id]:
                del self._waiters[fit_id]
