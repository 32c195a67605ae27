"""Kernel ridge, over HTTP, against each peer in process."""

from functools import partial

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks import peers, shapes
from benchmarks.harness import Result, columns, gap, timed

EXACT = 1e-6


def ridge_grid_small(service):
    gammas, ridges = np.geomspace(1.077, 23.2, 81), np.geomspace(1e-8, 1, 33)
    yield _searched(service, "wave", *shapes.wave(100), gammas, ridges, 15)


def ridge_grid(service):
    ridges = np.geomspace(1e-6, 100, 17)
    yield _searched(service, "weather", *peers.table("weather", 2000, 1)[:2], np.array([0.1, 10]), ridges, 200)
    yield _searched(service, "normal", *peers.table("normal", 2000, 8)[:2], np.array([0.02, 0.5]), ridges, 10)


def _searched(service, name, x, y, gammas, ridges, target):
    estimator = {"kind": "kernel_ridge", "gamma": {"grid": gammas}, "ridge": {"grid": ridges}, "intercept": False}
    seconds, result = timed(service.fit(columns(x, y), estimator=estimator, cv={"scheme": "blocked", "folds": 10}))
    peer_seconds, error = timed(lambda: peers.himalaya_best_error(x, y, gammas, ridges))
    off = abs(result["cv"]["mse"] / error - 1)
    work = f"Kernel ridge, 10-fold, {len(gammas)} gammas x {len(ridges)} ridges, {len(x):,} x {x.shape[1]}, {name}"
    return Result(work, "himalaya", seconds, peer_seconds, target, f"best error within {off:.0e}", off < 1e-4)


def ridge_one_setting(service):
    for name, features, target in ("weather", 2, 40), ("normal", 8, 2):
        gamma = 1 / features
        x, y, queries, _ = peers.table(name, 10_000, features, held=1_000)
        peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma)
        yield fitted_ridge(service, f"Kernel ridge, {name}", x, y, queries, {"gamma": gamma}, peer, target)


def fitted_ridge(service, work, x, y, queries, settings, peer, target):
    estimator = {"kind": "kernel_ridge", "ridge": 0.1, "intercept": False} | settings
    fit, predict = service.fit(columns(x, y), estimator=estimator), service.predict(columns(queries))
    seconds, (result, reply) = timed(lambda: (fit(), predict()))
    peer_seconds, expected = timed(lambda: peer.fit(x, y).predict(queries))
    inside = ((queries >= x.min(axis=0)) & (queries <= x.max(axis=0))).all(axis=1)
    off = gap(np.array(reply["predictions"])[inside], expected[inside], y)
    work = f"{work}, fit {len(x):,} x {x.shape[1]} and predict {len(queries):,}"
    exact = off < EXACT and result["solver"]["exact"]
    return Result(work, "scikit-learn `KernelRidge`", seconds, peer_seconds, target, f"within {off:.0e}", exact)


def ridge_nystrom(service):
    yield _approximated(service, "normal", *shapes.sample("normal", 200_000, 8, held=20_000))


def _approximated(service, name, x, y, queries, truth):
    estimator = {"kind": "kernel_ridge", "gamma": 0.1, "ridge": 0.1, "max_rank": 1_500}
    seconds, _ = timed(service.fit(service.store(columns(x, y)), estimator=estimator), patience=4)
    peer = make_pipeline(Nystroem(gamma=0.1, n_components=1_500, random_state=0), Ridge(alpha=0.1))
    peer_seconds, _ = timed(lambda: peer.fit(x, y))
    ours = service.call("/v1/models/bench/score", data=columns(queries, truth))()["mse"]
    excess = ours / np.mean((peer.predict(queries) - truth) ** 2) - 1
    work = f"Kernel ridge, a stored 200,000 x 8, `max_rank` 1,500, {name}"
    return Result(work, "scikit-learn `Nystroem`", seconds, peer_seconds, 7, f"test error {excess:+.1%}", excess <= 0)


def ridge_auto(service):
    for name, features in ("heavy-tailed", 5), ("weather", 8), ("clustered", 50):
        yield tuned_alone(service, "Kernel ridge", "kernel_ridge", name, 2_000, features, 2)


def tuned_alone(service, title, kind, name, rows, features, limit):
    """For an aim in seconds. The answer must at least beat the target's mean."""
    x, y, queries, truth = peers.table(name, rows, features, held=500)
    seconds, _ = timed(service.fit(columns(x, y), estimator={"kind": kind}))
    r2 = service.call("/v1/models/bench/score", data=columns(queries, truth))()["r2"]
    work = f"{title}, `auto`, {rows:,} x {features}, {name}"
    return Result(work, "", seconds, answer=f"test R² {r2:.3f}", agrees=r2 > 0, limit=limit)


def ridge_intervals(service):
    """The first interval of a model also prepares its band, so that row has the fit on both sides."""
    estimator = {"kind": "kernel_ridge", "bandwidth": 0.3, "ridge": 0.3, "intercept": False}
    peer = GaussianProcessRegressor(RBF(0.3), alpha=0.3, optimizer=None)
    for rows, count, first in (2_000, 1_000, True), (3_000, 10_000, False):
        x, y, queries, _ = peers.table("normal", rows, 4, held=count)
        steps = service.fit(columns(x, y), estimator=estimator), service.predict(columns(queries), interval={})
        peer_steps = partial(peer.fit, x, y), partial(peer.predict, queries, return_std=True)
        (seconds, reply), (peer_seconds, (means, _)) = (_last_or_all(each, first) for each in (steps, peer_steps))
        off = gap(reply["predictions"], means, y)
        work = f"Kernel ridge, {'a fit and its first' if first else 'a further'} {count:,} intervals, {rows:,} x 4"
        yield Result(
            work, "scikit-learn's Gaussian process", seconds, peer_seconds, 2, f"within {off:.0e}", off < EXACT
        )


def _last_or_all(steps, every):
    def whole():
        return [step() for step in steps][-1]

    whole()
    return timed(whole if every else steps[-1])


CASES = [ridge_grid_small, ridge_grid, ridge_one_setting, ridge_auto, ridge_intervals, ridge_nystrom]
