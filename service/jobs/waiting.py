"""Lets a request wait for its fit."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from kernelwright.service.store.fits import FitRecord, Fits

_LOOK_EVERY = 0.25
"""Seconds between looks at the catalogue, for a fit that ends in another process."""


class Waiting:
    def __init__(self, fits: Fits) -> None:
        self._fits = fits
        self._loop = asyncio.get_running_loop()
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    def notify(self, fit_id: str) -> None:
        """Say, from any thread, that a fit may have ended."""
        self._loop.call_soon_threadsafe(self._wake, fit_id)

    def _wake(self, fit_id: str) -> None:
        for waiter in self._waiters.get(fit_id, ()):
            waiter.set()

    async def record(self, fit_id: str, seconds: float) -> FitRecord:
        """The fit's record, as soon as it has ended or the seconds have passed."""
        deadline, changed = self._loop.time() + seconds, asyncio.Event()
        self._waiters[fit_id].add(changed)
        try:
            while True:
                changed.clear()
                record = await asyncio.to_thread(self._fits.get, fit_id)
                if record.finished_at is not None or (left := deadline - self._loop.time()) <= 0:
                    return record
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_EVERY)):
                        await changed.wait()
        finally:
            self._waiters[fit_id].discard(changed)
            if not self._waiters[fit_id]:
                del self._waiters[fit_id]
