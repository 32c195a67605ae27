"""Fits on a Dask cluster of one-thread workers on this machine: two against one, and against no cluster."""

import pickle
import tempfile
import time
from contextlib import closing
from functools import partial

from benchmarks import shapes
from benchmarks.harness import Result, Service, columns, gap, timed
from kernelwright.core.fitting import fit
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import FitSpec, KernelRidge
from kernelwright.service.jobs import cluster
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
    return Result(f"{work}, on two Dask workers", "One worker", two, one, 1.7, answer, difference < 1e-6)


def search(service):
    estimator = RIDGE | {"gamma": {"min": 0.02, "max": 1, "count": 8}, "ridge": {"min": 1e-4, "max": 10, "count": 17}}
    cv = {"scheme": "kfold", "folds": 10}
    yield _spread(service, "Kernel ridge, 8 gammas, 10-fold, 2,000 x 8", 2_000, estimator=estimator, cv=cv)


def nystrom(service):
    estimator = RIDGE | {"gamma": 0.1, "ridge": 0.1, "max_rank": 1_500}
    yield _spread(service, "Kernel ridge, `max_rank` 1,500, 200,000 x 8", 200_000, estimator=estimator)


def costs_of_a_pass(_):
    """On one worker, so that the time outside its tasks is the part that more workers would not shorten."""
    passes = []

    def clocked(function, shared, item):
        start = time.perf_counter()
        return function(shared, item), time.perf_counter() - start

    def measured(function, shared, items):
        start = time.perf_counter()
        results, seconds = zip(*on_dask(partial(clocked, function), shared, items), strict=True)
        passes.append((time.perf_counter() - start, sum(seconds), shared, items, results))
        return results

    table = columns(*shapes.sample("normal", 200_000, 8)[:2])
    spec = FitSpec(target="y", estimator=KernelRidge(gamma=0.1, ridge=0.1, max_rank=1_500))
    with (
        Dask(workers=1) as dask,
        closing(cluster.Dask(dask.address)) as on_dask,
        using(Runtime(threads=1, cluster=measured)),
    ):
        seconds = timed(lambda: fit(table, spec), most=1)[0]
    for name, (wall, busy, shared, items, results) in ("first", passes[0]), ("last", passes[-1]):
        once, out, back = (len(pickle.dumps(part)) / 1e3 for part in (shared, items, results))
        answer = (
            f"{len(items)} tasks; {once:,.0f} kB once, {out:,.0f} out, {back:,.0f} back; {1 - busy / wall:.1%} serial"
        )
        yield Result(f"The {name} pass of that fit, on one worker", "", wall, answer=answer)
    serial = 1 - sum(busy for _, busy, *_ in passes) / seconds
    yield Result("The whole fit, on one worker", "", seconds, answer=f"{len(passes)} passes; {serial:.1%} serial")


CASES = [search, nystrom, costs_of_a_pass]
