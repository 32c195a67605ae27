"""What ails a server that still answers."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Literal, NoReturn

from kernelwright.service.errors import Unavailable
from kernelwright.service.jobs.runner import Runner
from kernelwright.service.serving import Serving
from kernelwright.service.store.store import Store

log = logging.getLogger(__name__)

Cause = Literal["catalogue_away", "catalogue_damaged", "storage_unavailable", "runner_failing"]

_CHECK_EVERY = 5.0
_REST = 100
"""Reading a large catalogue is followed by a rest this many times as long."""


def _passes(check: Callable[[], None]) -> bool:
    try:
        check()
    except Unavailable:
        return False
    except Exception:  # Whatever the cause, the checks must go on.
        log.exception("A health check met a fault")
        return False
    return True


class Health:
    """The checks run in the background, so that a probe never waits for what is ill."""

    def __init__(self, store: Store, serving: Serving, runner: Runner) -> None:
        self._store, self._serving, self._runner = store, serving, runner
        self._storage_up = True

    @property
    def causes(self) -> dict[Cause, bool]:
        damaged = self._store.database.damage is not None
        return {
            "catalogue_away": not self._serving.catalogue_up and not damaged,
            "catalogue_damaged": damaged,
            "storage_unavailable": not self._storage_up,
            "runner_failing": self._runner.failing,
        }

    async def watch_storage(self) -> NoReturn:
        while True:
            self._storage_up = await asyncio.to_thread(_passes, self._store.blobs.storage.check)
            await asyncio.sleep(_CHECK_EVERY)

    async def watch_catalogue(self) -> NoReturn:
        """Finds damage on pages that no request has met yet."""
        seconds = 0.0
        while True:
            await asyncio.sleep(max(_CHECK_EVERY, _REST * seconds))
            started = time.monotonic()
            await asyncio.to_thread(_passes, self._store.database.verify)
            seconds = time.monotonic() - started
