"""Nadaraya-Watson and local linear, over HTTP, against each peer in process."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg

from benchmarks import peers, shapes
from benchmarks.harness import Result, columns, gap, peak_megabytes, timed
from benchmarks.ridge import tuned_alone

EXACT = 1e-6
KERNSMOOTH = """
library(KernSmooth)
folder <- commandArgs(TRUE)[1]
x <- readBin(file.path(folder, "x"), "double", 1e7); y <- readBin(file.path(folder, "y"), "double", 1e7)
seconds <- numeric(3)
for (run in 1:3) seconds[run] <- system.time(fit <- locpoly(x, y, degree = 1, bandwidth = dpill(x, y)))[["elapsed"]]
writeBin(c(median(seconds), fit$y), file.path(folder, "answer"))
"""


def nadaraya_watson_predict(service):
    for name in "normal", "diamonds":
        yield _predicted(service, name, *peers.table(name, 20_000, 4, held=10_000)[:3])


def _predicted(service, name, x, y, queries):
    service.fit(columns(x, y), estimator={"kind": "nadaraya_watson", "bandwidth": 0.5})()
    with peak_megabytes(service.processes()[:1]) as peak:
        seconds, reply = timed(service.predict(columns(queries)))
    peer_seconds, expected = timed(lambda: peers.blocked_nadaraya_watson(x, y, queries, 0.5))
    known = np.isfinite(expected)  # The peer's weights underflow at outliers.
    off = gap(np.array(reply["predictions"])[known], expected[known], y)
    work, answer = f"Nadaraya-Watson, predict 10,000 from 20,000 x 4, {name}", f"within {off:.0e}; {peak():.0f} MB"
    return Result(work, "scikit-learn `rbf_kernel`", seconds, peer_seconds, 6, answer, off < EXACT and peak() < 300)


def nadaraya_watson_auto(service):
    for name, rows, features, target in (
        ("weather", 2000, 1, 250),
        ("uniform", 1000, 3, 500),
        ("diamonds", 1000, 3, 500),
    ):
        yield _tuned(service, name, *peers.table(name, rows, features)[:2], degree=0, target=target)


def _tuned(service, name, x, y, degree, target):
    kind = "local_polynomial" if degree else "nadaraya_watson"
    seconds, result = timed(service.fit(columns(x, y), estimator={"kind": kind}, cv={"scheme": "loo"}))
    peer_seconds, peer = timed(lambda: KernelReg(y, x, "c" * x.shape[1], reg_type="ll" if degree else "lc"))
    ours, theirs = (peers.leave_one_out_error(x, y, h, degree) for h in (result["estimator"]["bandwidth"], peer.bw))
    work = f"{'Local linear' if degree else 'Nadaraya-Watson'}, `auto`, {len(x):,} x {x.shape[1]}, {name}"
    answer = f"LOO error {ours / theirs - 1:+.3%}"
    return Result(work, "statsmodels `KernelReg`", seconds, peer_seconds, target, answer, ours <= 1.001 * theirs)


def local_linear_million(service):
    if not shutil.which("Rscript"):
        raise RuntimeError("This benchmark needs R with KernSmooth: on Debian, install r-cran-kernsmooth.")
    x, y = shapes.wave(1_000_000)
    yield _against_r(service, "wave", x, y, shapes.wave_curve)
    x, y, *_ = shapes.sample("uniform", 1_000_000, 1)
    yield _against_r(service, "uniform", x, y, lambda grid: shapes.curve(grid[:, None]))


def _against_r(service, name, x, y, curve):
    grid = np.linspace(x.min(), x.max(), 401)
    fit = service.fit(service.store(columns(x, y)), estimator={"kind": "local_polynomial"})
    predict = service.predict({"x0": grid})
    seconds, (_, reply) = timed(lambda: (fit(), predict()), most=3, patience=5)
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(Path(folder, "x"))
        y.tofile(Path(folder, "y"))
        subprocess.run(["Rscript", "-e", KERNSMOOTH, folder], check=True, capture_output=True)
        peer_seconds, *expected = np.fromfile(Path(folder, "answer"))
    ours, theirs = (np.sqrt(np.mean((fitted - curve(grid)) ** 2)) for fitted in (reply["predictions"], expected))
    work = f"Local linear, `auto`, a stored 1,000,000 x 1 and 401 predictions, {name}"
    answer = f"error from the true curve {ours / theirs - 1:+.1%}"
    return Result(work, "R `dpill` and `locpoly`", seconds, peer_seconds, 2, answer, ours <= 1.1 * theirs)


def local_linear_auto(service):
    for name, rows, features in ("uniform", 100, 1), ("clustered", 1_000, 1), ("normal", 200, 3):
        yield _tuned(service, name, *peers.table(name, rows, features)[:2], degree=1, target=2)


def local_linear_wide(service):
    for name in "clustered", "cells":
        for rows, limit in (200, 1), (2_000 if name == "clustered" else 1_500, 5):
            yield tuned_alone(service, "Local linear", "local_polynomial", name, rows, 50, limit)


CASES = [nadaraya_watson_predict, nadaraya_watson_auto, local_linear_million, local_linear_auto, local_linear_wide]
