"""Fits on a Dask cluster of one-thread workers on this machine: two against one, and against no cluster."""

import tempfile
import threading

import numpy as np
import psutil

from benchmarks import shapes, streaming
from benchmarks.harness import Result, Service, columns, gap, peak_megabytes, timed
from tests.service.cluster.programs import Dask
from tests.service.running import Server

RIDGE = {"kind": "kernel_ridge"}


def _spread(service, work, rows, **fields):
    x, y, *_ = shapes.sample("normal", rows, 8)
    table, queries = columns(x, y), columns(x[:1_000] + 0.1)
    service.fit(service.store(table), **fields)()
    local = service.predict(queries)()["predictions"]
    with (
        Dask(workers=1) as dask,
        tempfile.TemporaryDirectory() as folder,
        Server(folder, dask_scheduler=dask.address) as server,
    ):
        spread = Service(server)
        post = spread.fit(spread.store(table), **fields)
        one = timed(post, most=3, patience=5)[0]
        dask.fill(2)
        two = timed(post, most=3, patience=5)[0]
        difference = gap(spread.predict(queries)()["predictions"], local, y)
    answer = f"predictions within {difference:.0e} sd of those without Dask"
    return Result(f"{work}, on two Dask workers", "One worker", two, one, 1.8, answer, difference < 1e-6)


def search(service):
    estimator = RIDGE | {"gamma": {"min": 0.02, "max": 1, "count": 8}, "ridge": {"min": 1e-4, "max": 10, "count": 17}}
    cv = {"scheme": "kfold", "folds": 10}
    yield _spread(service, "Kernel ridge, 8 gammas, 10-fold, 2,000 x 8", 2_000, estimator=estimator, cv=cv)


def default(_):
    """The time of the fit's own process is the part that more workers would not shorten."""
    with (
        Dask(workers=1) as dask,
        tempfile.TemporaryDirectory() as folder,
        Server(folder, dask_scheduler=dask.address, cores=1, fit_workers=1) as server,
    ):
        service, queries = Service(server), columns(np.random.default_rng(0).random((1_000, 8)))
        post = service.fit(streaming.stored_parts(service, 100_000))

        def fitted():
            return timed(post, most=1)[0], np.array(service.predict(queries)()["predictions"])

        def seconds():
            [own] = (each for each in service.processes() if "kernelwright.service.jobs.worker" in each.cmdline())
            return np.array([sum(each.cpu_times()[:2]) for each in (own, psutil.Process(dask.workers[0].pid))])

        before, (one, expected) = seconds(), fitted()
        serial, busy = seconds() - before
        dask.fill(2)
        with peak_megabytes([psutil.Process(worker.pid) for worker in dask.workers]) as peak:
            two, found = fitted()
        (killer := threading.Timer(two / 2, dask.workers[0].kill)).start()
        lost, survived = fitted()
        killer.join()
    work, gaps = "The default, 1,000,000 x 8", [gap(each, expected, expected) for each in (found, survived)]
    answer = f"within {gaps[0]:.0e} sd; {serial:.1f} s of CPU in the fit's process and {busy:.1f} s in the worker"
    answer += f"; a worker's peak is {peak():,.0f} MB"
    yield Result(f"{work}, on two Dask workers", "One worker", two, one, 1.8, answer, gaps[0] < 1e-6)
    yield Result(f"{work}, with one killed halfway", "", lost, answer=f"within {gaps[1]:.0e} sd", agrees=gaps[1] < 1e-6)


CASES = [search, default]
