"""Kernel ridge, over HTTP, against each peer in process."""

import numpy as np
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
    yield _searched(service, "clustered", *peers.table("clustered", 100, 1)[:2], gammas, ridges, 15)


def ridge_grid(service):
    ridges = np.geomspace(1e-6, 100, 17)
    for name in "uniform", "weather":
        yield _searched(service, name, *peers.table(name, 2000, 1)[:2], np.geomspace(0.1, 10, 4), ridges, 200)
    for name in "normal", "weather":
        yield _searched(service, name, *peers.table(name, 2000, 8)[:2], np.geomspace(0.02, 0.5, 4), ridges, 10)


def _searched(service, name, x, y, gammas, ridges, target):
    estimator = {"kind": "kernel_ridge", "gamma": {"grid": gammas}, "ridge": {"grid": ridges}, "intercept": False}
    seconds, result = timed(service.fit(columns(x, y), estimator=estimator, cv={"scheme": "blocked", "folds": 10}))
    peer_seconds, error = timed(lambda: peers.himalaya_best_error(x, y, gammas, ridges))
    off = abs(result["cv"]["mse"] / error - 1)
    work = f"Kernel ridge, 10-fold, {len(gammas)} gammas x {len(ridges)} ridges, {len(x):,} x {x.shape[1]}, {name}"
    return Result(work, "himalaya", seconds, peer_seconds, target, f"best error within {off:.0e}", off < 1e-4)


def ridge_one_setting(service):
    for name, features, target in ("uniform", 2, 40), ("weather", 2, 40), ("normal", 8, 2), ("weather", 8, 2):
        gamma = 1 / features
        x, y, queries, _ = peers.table(name, 10_000, features, held=1_000)
        peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma)
        yield fitted_ridge(service, f"Kernel ridge, {name}", x, y, queries, {"gamma": gamma}, peer, target)


def fitted_ridge(service, work, x, y, queries, settings, peer, target):
    estimator = {"kind": "kernel_ridge", "ridge": 0.1, "intercept": False} | settings
    fit, predict = service.fit(columns(x, y), estimator=estimator), service.predict(columns(queries))
    seconds, (result, reply) = timed(lambda: (fit(), predict()), patience=6)
    peer_seconds, expected = timed(lambda: peer.fit(x, y).predict(queries), patience=6)
    inside = ((queries >= x.min(axis=0)) & (queries <= x.max(axis=0))).all(axis=1)
    off = gap(np.array(reply["predictions"])[inside], expected[inside], y)
    work = f"{work}, fit {len(x):,} x {x.shape[1]} and predict {len(queries):,}"
    exact = off < EXACT and result["solver"]["exact"]
    return Result(work, "scikit-learn `KernelRidge`", seconds, peer_seconds, target, f"within {off:.0e}", exact)


def ridge_nystrom(service):
    for name in "normal", "clustered":
        yield _approximated(service, name, *shapes.sample(name, 200_000, 8, held=20_000))


def _approximated(service, name, x, y, queries, truth):
    estimator = {"kind": "kernel_ridge", "gamma": 0.1, "ridge": 0.1, "max_rank": 1_500}
    seconds, _ = timed(service.fit(service.store(columns(x, y)), estimator=estimator), patience=4)
    peer = make_pipeline(Nystroem(gamma=0.1, n_components=1_500, random_state=0), Ridge(alpha=0.1))
    peer_seconds, _ = timed(lambda: peer.fit(x, y))
    ours = service.call("/v1/models/bench/score", data=columns(queries, truth))()["mse"]
    excess = ours / np.mean((peer.predict(queries) - truth) ** 2) - 1
    work = f"Kernel ridge, a stored 200,000 x 8, `max_rank` 1,500, {name}"
    return Result(
        work, "scikit-learn `Nystroem`", seconds, peer_seconds, 5, f"test error {excess:+.1%}", excess <= 0.05
    )


CASES = [ridge_grid_small, ridge_grid, ridge_one_setting, ridge_nystrom]
