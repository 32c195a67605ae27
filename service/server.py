"""Runs the app under uvicorn, in one process or several."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from ctypes import c_int64
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from kernelwright.service.errors import CannotStart
from kernelwright.service.footprint import uncollected, use_one_arena
from kernelwright.service.jobs.process import start_workers
from kernelwright.service.logs import start_logging
from kernelwright.service.settings import Settings
from kernelwright.service.store.store import open_store


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _app(settings: Settings, epoch: c_int64) -> ASGIApp:
    """Called in each process that serves."""
    workers = start_workers(settings)  # They warm up while this process loads the app.
    use_one_arena()
    start_logging(settings)
    # After each system call, the event loop waits this long for a thread that is decoding a large request.
    sys.setswitchinterval(0.0005)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=[parent], daemon=True).start()
    with uncollected():
        from kernelwright.service.app import create_app

        return create_app(settings, epoch, workers)


def _config(settings: Settings, epoch: c_int64) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_app, settings, epoch),
        factory=True,
        host=settings.host,
        port=settings.port,
        root_path=settings.root_path or "",
        workers=settings.workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.drain_time,
        timeout_worker_healthcheck=60,
    )


def _run_one(settings: Settings) -> bool:
    # Once it has drained, uvicorn raises the signal again. A stop that was asked for is no failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    server = uvicorn.Server(_config(settings, c_int64()))
    server.run()
    return server.started


def _run_several(settings: Settings) -> bool:
    config = _config(settings, multiprocessing.RawValue(c_int64))
    with tempfile.TemporaryDirectory(prefix="kernelwright-metrics-") as folder, config.bind_socket() as socket:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervisor = Multiprocess(config, [socket])
        supervisor.run()
    return all(process.exitcode != STARTUP_FAILURE for process in supervisor.processes)


def serve(settings: Settings) -> None:
    with open_store(settings):  # Here a refusal is one line. Once uvicorn has the app, it would be a traceback.
        pass
    if not (_run_one if settings.workers == 1 else _run_several)(settings):
        raise CannotStart("The server did not start. The lines above say why.")
