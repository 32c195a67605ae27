"""Takes fits from the catalogue's queue and sees each through, in one thread and one worker process a slot."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelwright.service import metrics
from kernelwright.service.errors import CannotStart, Failure, Unavailable
from kernelwright.service.jobs.orders import Outcome
from kernelwright.service.jobs.presence import Presence
from kernelwright.service.jobs.process import WorkerDied, WorkerProcess, start_workers
from kernelwright.service.jobs.supervision import Supervision
from kernelwright.service.settings import Settings
from kernelwright.service.store.queue import Claim
from kernelwright.service.store.store import Store

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.25
"""Seconds between looks for fits that another process has queued or left."""
_PAUSE = 1.0
"""Seconds to wait after a fault."""
_TIDY_EVERY = 60.0
_FAULTS_IN_A_ROW = 3
"""Fewer may be chance."""
_OWN_FAULTS = ("internal", "worker_died")


class Runner:
    def __init__(self, store: Store, settings: Settings, on_end: Callable[[str], None] = lambda _: None) -> None:
        """`on_end` hears a fit's id, from any thread, once its end is in the catalogue."""
        self._store, self._settings, self._on_end = store, settings, on_end
        self._presence = Presence(settings.data_dir)
        self._stopping = threading.Event()
        self._supervision = Supervision(store.queue, settings, self._presence, self._stopping)
        self._calls = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self._faults: Counter[object] = Counter()
        """Those in a row: of each thread's turns, and under "fits" of fits that the service itself let down."""

    @property
    def failing(self) -> bool:
        return max(self._faults.copy().values(), default=0) >= _FAULTS_IN_A_ROW

    def start(self, started: list[WorkerProcess] | None = None) -> None:
        """Returns when the workers are warm."""
        workers = started or start_workers(self._settings)
        try:
            for worker in workers:
                self._await_warm(worker)
        except WorkerDied as death:
            for worker in workers:
                worker.kill()
            raise CannotStart(f"A worker process could not start ({death}).") from None
        self._threads = [threading.Thread(target=self._slot, args=[worker], daemon=True) for worker in workers]
        for chore, every in (self._recover, _LOOK_EVERY), (self._tidy, min(_TIDY_EVERY, self._settings.fit_retention)):
            self._threads.append(threading.Thread(target=self._repeat, args=[chore, every], daemon=True))
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        """Say that a fit was queued."""
        self._calls.release()

    def stop(self) -> None:
        """Running fits go back to the queue."""
        self._stopping.set()
        for _ in self._threads:
            self.wake()
        for thread in self._threads:
            thread.join()
        self._presence.close()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """No fault ends a thread. A fit that one leaves running is taken up again when its lease runs out."""
        try:
            yield
            self._faults[threading.get_ident()] = 0
            return
        except Unavailable as error:
            log.warning("%s", error)
        except WorkerDied as death:
            log.warning("A worker process died as it started (%s).", death)
        except Exception:
            log.exception("The runner of fits met a fault")
        self._faults[threading.get_ident()] += 1
        self._stopping.wait(_PAUSE)

    def _repeat(self, chore: Callable[[], None], every: float) -> None:
        while not self._stopping.is_set():
            with self._surviving():
                chore()
            self._stopping.wait(max(every, _LOOK_EVERY))

    def _recover(self) -> None:
        with self._presence.departed() as owners:
            self._store.queue.recover(owners)

    def _tidy(self) -> None:
        for batch in self._store.datasets.delete_expired, self._store.orphans.sweep, self._store.fits.forget_old:
            while batch() and not self._stopping.is_set():
                pass

    def _await_warm(self, worker: WorkerProcess) -> None:
        while worker.receive(0.05) is None and not self._stopping.is_set():
            pass

    def _slot(self, worker: WorkerProcess) -> None:
        queue, called = self._store.queue, False
        while not self._stopping.is_set():
            with self._surviving():
                if not worker.alive:
                    worker.kill()
                    worker = WorkerProcess(self._settings)
                    self._await_warm(worker)
                elif (called or queue.any_waiting()) and (
                    claim := queue.claim(self._presence.owner, self._presence.neighbours)
                ):
                    called = False
                    self._run(claim, worker)
                else:
                    called = self._calls.acquire(timeout=_LOOK_EVERY)
        worker.kill()

    def _run(self, claim: Claim, worker: WorkerProcess) -> None:
        started = time.monotonic()
        try:
            outcome = self._supervision.run(claim, worker)
            self._record(claim, outcome)
        except Exception:
            self._faults["fits"] += 1
            raise
        if isinstance(outcome, Failure) and outcome.code in _OWN_FAULTS:
            self._faults["fits"] += 1
        elif outcome is not None:
            self._faults["fits"] = 0
        self._on_end(claim.id)
        state = "stopped" if outcome is None else "failed" if isinstance(outcome, Failure) else "succeeded"
        metrics.fit_ended(state, seconds := time.monotonic() - started)
        code = {"code": outcome.code} if isinstance(outcome, Failure) else {}
        log.info(
            "A %s %s",
            claim.job.kind,
            state,
            extra={claim.job.kind: claim.id, "model": claim.model, "seconds": round(seconds, 3), **code},
        )
        if worker.memory > self._settings.fit_memory // 2:
            worker.kill()  # What one fit has left behind must not count against the next.

    def _record(self, claim: Claim, outcome: Outcome | None) -> None:
        """Finished work outlasts an outage of the catalogue."""
        while True:
            try:
                return self._store.queue.finish(claim, outcome)
            except Unavailable:
                if self._stopping.wait(_PAUSE):
                    raise
