"""A worker process: it reads a job's tables, fits, and writes the model; or it predicts, and writes the answers.

It never touches the catalogue.
"""

import fcntl
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import psutil
from pydantic import TypeAdapter

from kernelwright.core.data.table import row_count
from kernelwright.core.errors import InputError
from kernelwright.core.fitting import Fit, fit
from kernelwright.core.report import CvReport, FitReport
from kernelwright.core.runtime import Cluster, Result, current, serial_blas, using
from kernelwright.core.spec import FitSpec, KernelRidge, NadarayaWatson
from kernelwright.core.streaming.fit import fit_source
from kernelwright.service.errors import ServiceError, failure_of
from kernelwright.service.jobs.orders import Order, Outcome, fit_runtime, out_of_memory
from kernelwright.service.jobs.predicting import answer_parts
from kernelwright.service.logs import start_logging
from kernelwright.service.row_numbers import naming_rows, numbering
from kernelwright.service.settings import MIB, Settings, variable
from kernelwright.service.store.backends import open_storage
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.job import Answered, Job, PredictionJob, Product, Role
from kernelwright.service.store.model_files import SIGNATURE, get_model, put_model, signature_of
from kernelwright.service.store.table_files import Inline, files_of, get_table, put_table
from kernelwright.service.store.table_source import TableSource
from kernelwright.service.summary import SUMMARY, summarise

log = logging.getLogger("kernelwright.worker")

_REPORT, _CV = TypeAdapter(FitReport), TypeAdapter(CvReport)
_PROGRESS_EVERY = 0.1
_UNTOUCHED_BY_A_THREAD = 80 * MIB
"""Its stacks and a buffer in each of numpy's and scipy's BLAS, which the cap counts though they are hardly used."""


def _throttled(send: Callable[[float], None]) -> Callable[[float], None]:
    """Passes on the highest share so far, now and then. Only a published fit is at 1."""
    highest, due = 0.0, time.monotonic() + _PROGRESS_EVERY

    def hear(share: float) -> None:
        nonlocal highest, due
        highest = max(highest, float(share))
        if (now := time.monotonic()) >= due:
            due = now + _PROGRESS_EVERY
            send(min(highest, 0.99))

    return hear


def latest_share(parent: Connection, threads: int) -> Callable[[], int]:
    """The share of the cores that the server last named."""

    def share() -> int:
        nonlocal threads
        while parent.poll():
            threads = parent.recv()
        return threads

    return share


def _patiently(use: Callable[..., Result], blobs: Blobs, *arguments: object) -> Result:
    return blobs.storage.patiently(use, blobs, *arguments)


def _fitted(job: Job, blobs: Blobs) -> Fit:
    spec, data = job.spec, job.tables["data"]
    test, holdout = (
        _patiently(get_table, blobs, job.tables[role], f"the {role} table") if role in job.tables else None
        for role in list[Role](["test", "holdout"])
    )
    if isinstance(data, Inline):
        table = get_table(blobs, data, "the data table")
        with naming_rows(table, test, holdout):
            return fit(table, spec, test=test, holdout=holdout, row_number=numbering(table))
    source = TableSource.open(blobs, files_of(data), "the data table")
    if spec.features is not None:
        source = source.only([*spec.features, *spec.targets, *spec.roles.values(), *(spec.categories or [])])
    with naming_rows(source.numbers, test, holdout):
        number = None if source.numbers is None else numbering(source.numbers)
        return fit_source(source, spec, test=test, holdout=holdout, row_number=number)


def _produce(job: Job, key: str | None, blobs: Blobs) -> Product:
    fitted, cluster = _fitted(job, blobs), current().cluster
    notices = fitted.report.notices + (cluster.notices() if cluster else [])
    return Product(
        report=_REPORT.dump_json(replace(fitted.report, notices=notices), exclude_defaults=True).decode(),
        cv=_CV.dump_json(fitted.cv, exclude_defaults=True) if fitted.cv else None,
        signature=SIGNATURE.dump_json(signature_of(fitted.model), exclude_defaults=True).decode(),
        blob=_patiently(put_model, blobs, key, fitted.model) if key else None,
    )


def _answer(job: PredictionJob, key: str | None, blobs: Blobs, settings: Settings) -> Answered:
    model = _patiently(get_model, blobs, job.model, "the model")
    table, flags = answer_parts(job, model, blobs, settings)
    summary = SUMMARY.dump_json(summarise(table, [])).decode()
    return Answered(_patiently(put_table, blobs, key, table), summary, row_count(table), flags)


def _attempt(order: Order, blobs: Blobs, settings: Settings) -> Outcome:
    try:
        if isinstance(order.job, PredictionJob):
            return _answer(order.job, order.file_key, blobs, settings)
        return _produce(order.job, order.file_key, blobs)
    except (InputError, ServiceError) as error:
        return failure_of(error)
    except MemoryError:
        return out_of_memory(settings, order.job.kind)
    except Exception as error:
        log.exception("A %s met a fault", order.job.kind)
        return failure_of(error)


def _warm_up() -> None:
    """The first use of numpy's and scipy's routines costs more than a small fit does."""
    x = np.linspace(0, 1, 16)
    for estimator in (NadarayaWatson(bandwidth=0.1), KernelRidge(bandwidth=0.1)):
        fit({"x": x, "y": x**2}, FitSpec(target="y", estimator=estimator))


def _die_with_parent() -> None:
    """Only the parent holds the other end of stdin. On its closing, Linux sends SIGIO, which ends even a busy process.

    Where SIGIO is ignored (macOS), the next report of progress fails, to the same effect.
    """
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def _cluster(settings: Settings) -> AbstractContextManager[Cluster | None]:
    if settings.dask_scheduler is None:
        return nullcontext()
    try:
        from kernelwright.service.jobs.cluster import Dask
    except ImportError as error:
        sys.exit(f"{variable('dask_scheduler')} needs the extra kernelwright[cluster]: {error}.")
    return closing(Dask(settings.dask_scheduler))


def _give_way() -> None:
    """Predictions come first: for the cores, and when the system must end a process for lack of memory."""
    niceness = os.getpriority(os.PRIO_PROCESS, 0) + 10
    for thread in psutil.Process().threads():  # On Linux each has its own, which the threads that it starts inherit.
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, thread.id, niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _cap_memory(settings: Settings) -> None:
    """The server looks at a fit's memory only now and then. Past this cap an allocation fails, in time to keep the
    out-of-memory killer away: under Kubernetes on cgroup v2 that ends the whole container, whatever its scores."""
    cap = psutil.Process().memory_info().data + settings.fit_memory + settings.cores * _UNTOUCHED_BY_A_THREAD
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (cap if hard == resource.RLIM_INFINITY else min(cap, hard), hard))


def _serve(parent: Connection) -> None:
    settings: Settings = parent.recv()
    start_logging(settings)
    blobs = Blobs(open_storage(settings))
    with _cluster(settings):
        _warm_up()
    _give_way()
    _cap_memory(settings)
    parent.send(0.0)
    while True:
        if isinstance(order := parent.recv(), Order):  # Else it is a share for a fit that has ended.
            share, progress = latest_share(parent, order.threads), _throttled(parent.send)
            with (
                _cluster(settings) as cluster,
                using(replace(fit_runtime(settings), share=share, progress=progress, cluster=cluster)),
            ):
                parent.send(_attempt(order, blobs, settings))


def main() -> None:
    # These reach the whole process group. The parent decides what becomes of a running fit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _die_with_parent()
    with serial_blas, suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))


if __name__ == "__main__":
    main()
