"""`kernelwright worker`: runs the store's fits, and serves nothing."""

import logging
import signal
import time
from contextlib import suppress

from kernelwright.service.errors import CannotStart
from kernelwright.service.jobs.runner import Runner
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.store import open_store

log = logging.getLogger(__name__)


def work(settings: Settings) -> None:
    """Returns on SIGTERM or Ctrl-C, having put its running fits back in the queue."""
    if not settings.fit_workers:
        raise CannotStart(f"A worker needs {variable('fit_workers')} to be at least 1.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_store(settings) as store:
        runner = Runner(store, settings.model_copy(update={"workers": 1}))
        try:
            runner.start()
            log.info("Ready to run fits")
            while True:
                time.sleep(3600)
        finally:
            runner.stop()
