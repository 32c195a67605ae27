"""Takes fits from the catalogue's queue and sees each through, in one thread and one worker process a slot."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic import ByteSize

from kernelwright.service.errors import CannotStart, Failure, Unavailable
from kernelwright.service.jobs.orders import Order, Outcome
from kernelwright.service.jobs.presence import Presence
from kernelwright.service.jobs.process import WorkerDied, WorkerProcess
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.blobs import new_key
from kernelwright.service.store.fits import Claim, Fits
from kernelwright.service.store.job import Product

log = logging.getLogger(__name__)

_WATCH_EVERY = 0.05
"""Seconds between looks at a running fit's memory and time."""
_RENEW_EVERY = 0.25
"""Seconds between writes of its progress, which also find out about a cancel."""
_LOOK_EVERY = 0.5
"""Seconds between looks for fits that another process has queued or left."""
_LESS_WORK = "Use fewer rows, features or candidates, or set `max_rank`."


class Runner:
    def __init__(self, fits: Fits, settings: Settings, on_end: Callable[[str], None]) -> None:
        """`on_end` hears a fit's id, from any thread, once its end is in the catalogue."""
        self._fits, self._settings, self._on_end = fits, settings, on_end
        self._presence = Presence(settings.data_dir / "owners")
        self._work = threading.Semaphore(0)
        self._stopping = threading.Event()
        self._running: set[str] = set()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Returns when the workers are warm."""
        workers = [WorkerProcess(self._settings) for _ in range(self._settings.fit_workers)]
        try:
            for worker in workers:
                self._await_warm(worker)
        except WorkerDied as death:
            for worker in workers:
                worker.kill()
            raise CannotStart(f"A worker process could not start ({death}).") from None
        self._threads = [threading.Thread(target=self._slot, args=[worker], daemon=True) for worker in workers]
        self._threads.append(threading.Thread(target=self._watch_queue, daemon=True))
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        """Say that a fit was queued."""
        self._work.release()

    def stop(self) -> None:
        """Running fits go back to the queue."""
        self._stopping.set()
        self._work.release(self._settings.fit_workers)
        for thread in self._threads:
            thread.join()
        self._presence.close()

    def _await_warm(self, worker: WorkerProcess) -> None:
        while worker.receive(_WATCH_EVERY) is None and not self._stopping.is_set():
            pass

    def _watch_queue(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._presence.departed() as owners:
                    self._fits.recover(owners)
            except Unavailable as error:
                log.warning("%s", error)
            except Exception:
                log.exception("Could not take up abandoned fits")
            self._stopping.wait(_LOOK_EVERY)

    def _slot(self, worker: WorkerProcess) -> None:
        while not self._stopping.is_set():
            try:
                if not worker.alive:
                    worker.kill()
                    worker = WorkerProcess(self._settings)
                    self._await_warm(worker)
                elif self._has_work() and worker.alive and (claim := self._fits.claim(self._presence.owner)):
                    self._run(claim, worker)
            except Exception:
                # A fit left running is taken up again when its lease runs out.
                log.exception("A fit slot met a fault")
                self._stopping.wait(_LOOK_EVERY)
        worker.kill()

    def _has_work(self) -> bool:
        called = (
            self._work.acquire(blocking=False) or self._fits.any_queued() or self._work.acquire(timeout=_LOOK_EVERY)
        )
        return called and not self._stopping.is_set()

    def _run(self, claim: Claim, worker: WorkerProcess) -> None:
        key = new_key("models") if claim.model else None
        outcome = None
        self._running.add(claim.id)
        try:
            worker.send(Order(claim.job, key, threads=max(1, self._settings.cores // len(self._running))))
            outcome = self._follow(claim, worker)
        finally:
            self._running.discard(claim.id)
            if outcome is None:
                worker.kill()
        published = isinstance(outcome, Product) and self._fits.succeed(claim, outcome)
        if isinstance(outcome, Failure):
            self._fits.fail(claim, outcome)
        elif outcome is None:
            self._fits.release(claim)
        if key and not published:
            self._fits.blobs.discard(key)
        self._on_end(claim.id)

    def _follow(self, claim: Claim, worker: WorkerProcess) -> Outcome | None:
        """None if the fit is no longer this slot's to finish."""
        started = renewed = time.monotonic()
        share = 0.0
        while not self._stopping.is_set():
            try:
                message = worker.receive(_WATCH_EVERY)
            except WorkerDied as death:
                detail = f"The fit's process died ({death}). The system may have run out of memory."
                return Failure("worker_died", detail)
            if isinstance(message, Product | Failure):
                return message
            share, now = message or share, time.monotonic()
            if failure := self._past_limits(now - started, worker.memory):
                worker.kill()
                return failure
            if now - renewed >= _RENEW_EVERY:
                renewed = now
                with suppress(Unavailable):  # The fit goes on: the catalogue may be back before it ends.
                    if not self._fits.renew(claim, share):
                        break
        return None

    def _past_limits(self, seconds: float, memory: int) -> Failure | None:
        if seconds > self._settings.fit_time_limit:
            limit = f"{self._settings.fit_time_limit:g} s ({variable('fit_time_limit')})"
            return Failure("time_limit", f"The fit was stopped at the time limit of {limit}. {_LESS_WORK}")
        if memory > self._settings.fit_memory:
            limit = f"{ByteSize(self._settings.fit_memory).human_readable()} ({variable('fit_memory')})"
            return Failure("memory_limit", f"The fit was stopped at the memory limit of {limit}. {_LESS_WORK}")
        return None
