"""A million stored rows: time, memory, growth, progress and cancelling; and the inner loops against the machine."""

import time
from itertools import pairwise

import numpy as np

from benchmarks import peers, shapes
from benchmarks.harness import Result, columns, peak_megabytes, timed
from kernelwright.core import fitting
from kernelwright.core.kernels.stationary import Gaussian
from kernelwright.core.linalg.tiles import TILE_PAIRS, kernel_sums
from kernelwright.core.runtime import CORES, threaded
from kernelwright.core.spec import FitSpec, KernelRidge

SMOOTHER, RIDGE = {"kind": "nadaraya_watson"}, {"kind": "kernel_ridge"}


def _start(service, dataset, estimator):
    return service.call("/v1/fits?wait=0", model="bench", data=dataset, target="y", estimator=estimator)()["id"]


def _followed(service, dataset, estimator):
    """The seconds, the megabytes that the busiest worker reached, the longest pause in progress, and the result."""
    with peak_megabytes(service.processes()[1:]) as peak:
        start, fit_id, changes = time.perf_counter(), _start(service, dataset, estimator), {}
        while (fit := service.http.get(f"/v1/fits/{fit_id}?wait=0.1").json())["state"] in ("queued", "running"):
            changes.setdefault(fit["progress"], time.perf_counter())
        end = time.perf_counter()
    pause = max(later - earlier for earlier, later in pairwise([start, *changes.values(), end]))
    return end - start, peak(), pause, fit["result"]


def million_rows(service):
    for title, features, estimator in ("Nadaraya-Watson", 1, SMOOTHER), ("Kernel ridge", 8, RIDGE):
        dataset = service.store(columns(*shapes.sample("heavy-tailed", 1_000_000, features)[:2]))
        seconds, megabytes, pause, result = _followed(service, dataset, estimator)
        answer = (
            f"{megabytes:,.0f} MB; progress paused {pause:.1f} s at most; `{result['solver']['method']}`, "
            f"CV error {result['cv']['mse']:.4f} over noise of 0.09"
        )
        work = f"{title}, `auto`, 1,000,000 x {features}, heavy-tailed"
        yield Result(work, "", seconds, answer=answer, agrees=megabytes < 2_000, limit=60)


def cancel(service):
    fit_id = _start(service, service.store(columns(*shapes.sample("normal", 1_000_000, 8)[:2])), RIDGE)
    time.sleep(3)
    workers = service.processes()[1:]
    busiest = max(workers, key=lambda process: process.cpu_percent(0.1))
    start = time.perf_counter()
    service.call(f"/v1/fits/{fit_id}/cancel")()
    while busiest.is_running() and busiest.status() != "zombie" and time.perf_counter() < start + 5:
        time.sleep(0.005)
    seconds = time.perf_counter() - start
    yield Result("Cancel a million-row fit, until its process has gone", "", seconds, agrees=seconds < 1)


def growth(service):
    fixed = {"bandwidth": 0.05}
    for title, features, estimator in [
        ("Nadaraya-Watson, Gaussian, leave-one-out", 1, SMOOTHER | fixed),
        (
            "Local linear, Epanechnikov, leave-one-out",
            1,
            {"kind": "local_polynomial", "kernel": "epanechnikov"} | fixed,
        ),
        ("Kernel ridge at low rank, leave-one-out", 1, RIDGE | {"gamma": 1, "ridge": 1}),
        ("Kernel ridge, `max_rank` 500", 8, RIDGE | {"gamma": 0.1, "ridge": 1, "max_rank": 500}),
    ]:
        runs = []
        for rows in 100_000, 1_000_000:
            dataset = service.store(columns(*shapes.sample("uniform", rows, features)[:2]))
            fit = service.fit(dataset, estimator=estimator, cv={"scheme": "loo"} if features == 1 else None)
            with peak_megabytes(service.processes()[1:]) as peak:
                seconds = timed(fit, most=3)[0]
            runs.append((seconds, peak()))
        times, memory = np.divide(runs[1], runs[0])
        answer = f"{times:.1f}x the time and {memory:.1f}x the memory of 100,000"
        yield Result(f"{title}, 1,000,000 x {features}", "", runs[1][0], answer=answer, agrees=max(times, memory) <= 12)


def real_tables(service):
    for name, rows, width in ("diamonds", 48_000, 6), ("weather", 20_000, 8):
        for title, features, estimator in ("Nadaraya-Watson", 1, SMOOTHER), ("Kernel ridge", width, RIDGE):
            x, y, queries, truth = peers.table(name, rows, features, held=2_000)
            fit = service.fit(service.store(columns(x, y)), estimator=estimator, test=columns(queries, truth))
            seconds, result = timed(fit)
            answer = f"test R² {result['test']['r2']:.3f}"
            yield Result(f"{title}, `auto`, {name}, {rows:,} x {features}", "", seconds, answer=answer)


def fixed_cost(service):
    fit = service.fit({"x": [0, 1, 2], "y": [1, 3, 2]}, estimator=SMOOTHER | {"bandwidth": 1})
    yield Result("A three-row fit, stored durably", "", timed(fit, most=200)[0])


def inner_loops(_):
    x, y, *_ = shapes.sample("normal", 20_000, 4)
    pairs, exponents, matrix = len(x) ** 2, -np.linspace(0, 20, TILE_PAIRS), np.ones((3_000, 3_000))

    kernel = Gaussian(bandwidth=np.ones(4), levels=(0,) * 4, origin=np.zeros(4))

    def exponentiate(_):
        out = np.empty(TILE_PAIRS)
        for _ in range(pairs // TILE_PAIRS // CORES):
            np.exp(exponents, out=out)

    seconds = timed(lambda: kernel_sums(kernel, x, x, y))[0]
    limit = timed(lambda: threaded(exponentiate, range(CORES)))[0]
    answer = f"{pairs / seconds:.2g} pairs/s against {pairs / limit:.2g}"
    yield Result("Gaussian kernel sums, 20,000² x 4", "`np.exp` alone, on every core", seconds, limit, answer=answer)

    rate = 2 * len(matrix) ** 3 / timed(lambda: matrix @ matrix.T.copy())[0]
    x, y, *_ = shapes.sample("normal", 10_000, 8)
    spec = FitSpec(target="y", estimator=KernelRidge(gamma=0.125, ridge=0.1))
    seconds, flops = timed(lambda: fitting.fit(columns(x, y), spec))[0], len(x) ** 3 / 3
    answer = f"{flops / seconds / 1e9:.0f} GFLOP/s against {rate / 1e9:.0f}"
    yield Result("Exact kernel ridge, 10,000 x 8", "n³/3 at the rate of `@`", seconds, flops / rate, answer=answer)


CASES = [fixed_cost, million_rows, cancel, growth, real_tables, inner_loops]
