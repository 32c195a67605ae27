"""Every estimator, kernel, scheme and option, on awkward data, at a usual size and at ten times it."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, product

from benchmarks import sweep_peers as peers
from benchmarks.harness import Result, timed
from benchmarks.jobs import Job, no_worse, same_cv_error
from tests.service.running import Server

FIXED_SIZES, TUNED_SIZES = (500, 5_000), (200, 2_000)
AWKWARD = ["clustered", "tied", "heavy-tailed", "weather"]
SMOOTHER = {"kind": "nadaraya_watson", "bandwidth": 0.6}
LINEAR = SMOOTHER | {"kind": "local_polynomial"}
RIDGE = {"kind": "kernel_ridge", "bandwidth": 1.5, "ridge": 0.3, "intercept": False}
LOGISTIC = RIDGE | {"kind": "kernel_logistic", "intercept": True}
RIDGE_GRID = {"kind": "kernel_ridge", "gamma": {"grid": peers.GAMMAS}, "ridge": {"grid": peers.RIDGES}}
SCHEMES = [
    {"scheme": "kfold", "folds": 5},
    {"scheme": "blocked", "folds": 5},
    {"scheme": "group", "column": "group", "folds": 5},
    {"scheme": "forward", "folds": 4},
    {"scheme": "holdout"},
]


def _each(options, sizes=FIXED_SIZES):
    """Each option on its own shape of data, at both sizes."""
    return ((option, shape, rows) for (option, shape), rows in product(zip(options, cycle(AWKWARD)), sizes))


def smoothing_kernels(service):
    for kernel, shape, rows in _each(["gaussian", *peers.WINDOWS]):
        job, work = Job(shape, rows, 1, SMOOTHER | {"kernel": kernel}), f"Nadaraya-Watson, `{kernel}`"
        yield job.beside(service, work, "scikit-learn", peers.nadaraya_watson)
    for kernel, shape, rows in _each(["epanechnikov", "tricube"]):
        job, nearest = Job(shape, rows, 3, SMOOTHER | {"kernel": kernel}), Job(shape, rows, 3, SMOOTHER)
        yield job.beside_ours(service, f"Nadaraya-Watson, `{kernel}`", "Gaussian", nearest)
    for rows in FIXED_SIZES:
        job = Job("clustered", rows, 50, SMOOTHER | {"bandwidth": 2})
        yield job.beside(service, "Nadaraya-Watson", "scikit-learn", peers.nadaraya_watson)


def smoother_options(service):
    for rows in FIXED_SIZES:
        plain = Job("tied", rows, 2, LINEAR)
        for work, job, judge in [
            ("Local linear", plain, None),
            ("Local linear, slopes", replace(plain, asks={"slopes": True}), None),
            ("Local linear, a category", replace(plain, last="category"), no_worse),  # The peer regresses on its code.
        ]:
            yield job.beside(service, work, "statsmodels", peers.local_linear, judge)
        for work, job in [
            ("Local quadratic", replace(plain, estimator=LINEAR | {"degree": 2})),
            ("Local cubic", replace(plain, estimator=LINEAR | {"degree": 3})),
            ("Local linear, weights", replace(plain, weighted=True)),
            ("Local linear, a date", replace(plain, last="date")),
            ("Local linear, intervals", replace(plain, asks={"interval": {}})),
        ]:
            yield job.beside_ours(service, work, "plain", plain)


def ridge_kernels(service):
    for kernel, shape, rows in _each(peers.RIDGE_KERNELS):
        job = Job(shape, rows, 4, RIDGE | {"kernel": kernel})
        yield job.beside(service, f"Kernel ridge, `{kernel}`", "scikit-learn", peers.kernel_ridge)
    for rows in FIXED_SIZES:
        job = Job("heavy-tailed", rows, 50, RIDGE | {"bandwidth": 8})
        yield job.beside(service, "Kernel ridge", "scikit-learn", peers.kernel_ridge)


def ridge_options(service):
    for rows in FIXED_SIZES:
        plain = Job("clustered", rows, 4, RIDGE)
        yield replace(plain, weighted=True).beside(service, "Kernel ridge, weights", "scikit-learn", peers.kernel_ridge)
        job = replace(plain, asks={"interval": {}})
        yield job.beside(service, "Kernel ridge, intervals", "scikit-learn's Gaussian process", peers.process)
        for work, job in [
            ("slopes", replace(plain, asks={"slopes": True})),
            ("a category", replace(plain, last="category")),
            ("no ridge", replace(plain, estimator=RIDGE | {"ridge": 0})),
            ("1,000 steps of descent", replace(plain, estimator=RIDGE | {"descent": {"steps": 1_000}})),
        ]:
            yield job.beside_ours(service, f"Kernel ridge, {work}", "plain", plain)


def narrow_bandwidths(service):
    """Few rows share a window, and the kernel matrix is far from any of low rank."""
    for rows in FIXED_SIZES:
        job = Job("normal", rows, 4, SMOOTHER | {"bandwidth": 0.1})
        yield job.beside(service, "Nadaraya-Watson, narrow", "scikit-learn", peers.nadaraya_watson)
        job = Job("normal", rows, 4, RIDGE | {"bandwidth": 0.3})
        yield job.beside(service, "Kernel ridge, narrow", "scikit-learn", peers.kernel_ridge)
    for rows in TUNED_SIZES:
        job = Job("normal", rows, 4, RIDGE | {"bandwidth": 0.3}, asks={"interval": {}})
        yield job.beside(service, "Kernel ridge, narrow, intervals", "scikit-learn's Gaussian process", peers.process)


def logistic_options(service):
    for kernel, shape, rows in _each(["gaussian", "matern32", "laplacian", "linear"], TUNED_SIZES):
        job = Job(shape, rows, 4, LOGISTIC | {"kernel": kernel}, classes=True)
        yield job.beside(service, f"Kernel logistic, `{kernel}`", "scikit-learn", peers.logistic, no_worse)
    for rows in TUNED_SIZES:
        plain = Job("tied", rows, 4, LOGISTIC, classes=True)
        job = replace(plain, estimator=LOGISTIC | {"descent": {"steps": 200}})
        yield job.beside_ours(service, "Kernel logistic, 200 steps of descent", "plain", plain)


def schemes(service):
    ridge, smoother = RIDGE_GRID | {"intercept": False}, LINEAR | {"bandwidth": {"min": 0.1, "max": 2, "count": 8}}
    for cv, shape, rows in _each(SCHEMES, TUNED_SIZES):
        job, work = Job(shape, rows, 4, ridge, cv), f"Kernel ridge grid, `{cv['scheme']}`"
        judge = same_cv_error if cv["scheme"] in ("blocked", "forward", "holdout") else no_worse  # Our own shuffle.
        if rows == TUNED_SIZES[0] or cv["scheme"] == "forward":  # On many rows, the group `ridge` has the others' way.
            yield job.beside(service, work, "himalaya", partial(peers.ridge_search, judge is same_cv_error), judge)
        job, nearest = (Job(shape, rows, 2, smoother, each) for each in (cv, {"scheme": "loo"}))
        yield job.beside_ours(service, f"Local linear grid, `{cv['scheme']}`", "`loo`", nearest)
    for rows in TUNED_SIZES:
        job, nearest = (Job("clustered", rows, 4, ridge, cv) for cv in ({"scheme": "loo"}, SCHEMES[0]))
        yield job.beside_ours(service, "Kernel ridge grid, `loo`", "`kfold`", nearest)


def automatic(service):
    for shape, rows, width in ("tied", 200, 2), ("heavy-tailed", 200, 5), ("clustered", 200, 50), ("weather", 2_000, 5):
        ridge = Job(shape, rows, width, {"kind": "kernel_ridge"})
        if rows == TUNED_SIZES[0]:
            yield ridge.beside(service, "Kernel ridge, `auto`", "himalaya", peers.ridge_tuned, no_worse)
        for kind in "nadaraya_watson", "local_polynomial", "kernel_logistic", None:
            job = Job(shape, rows, width, kind and {"kind": kind}, classes=kind == "kernel_logistic")
            yield job.beside_ours(service, f"`{kind}`, `auto`" if kind else "No estimator", "kernel ridge", ridge)


def listing(service):
    stored = 0
    for count in 300, 3_000:
        table, names = {"x": [0, 1, 2], "y": [1, 3, 2]}, ["bench", "bench", *(f"m{n}" for n in range(count // 20))]
        fits = [service.fit(table, estimator=SMOOTHER, model=name) for name in names]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda fit: fit(), (fits[n % 2 * n % len(fits)] for n in range(stored, count))))
        stored = count
        for path in "/v1/models", "/v1/models/bench/versions", "/v1/fits":
            seconds, reply = timed(partial(service.http.get, path))
            answer = f"{len(reply.json()['items'])} items"
            yield Result(f"`GET {path}`, {count:,} stored versions", "", seconds, answer=answer)


def start_up(_):
    with tempfile.TemporaryDirectory() as folder:
        for work in "Start until ready, with a new data folder", "Start again":
            start = time.perf_counter()
            with Server(folder):
                seconds = time.perf_counter() - start
            yield Result(work, "", seconds, limit=2)


CASES = [
    smoothing_kernels,
    smoother_options,
    ridge_kernels,
    ridge_options,
    narrow_bandwidths,
    logistic_options,
    schemes,
    automatic,
    listing,
    start_up,
]
