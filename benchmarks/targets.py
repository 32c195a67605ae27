"""A ridge search for 100 targets, through the core: beside one target's, and beside himalaya's."""

from dataclasses import replace

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.model_selection import KFold

from benchmarks.harness import Result, columns, gap, timed
from kernelwright.core import CrossValidation, FitSpec, Grid, KernelRidge, fit

ROWS, TARGETS = 2_000, 100
RIDGES = np.geomspace(1e-3, 100, 20)


def _problem(features, cv):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(ROWS, features))
    y = np.sin(x @ generator.normal(size=(features, TARGETS)) / features**0.5)
    y += np.geomspace(0.05, 2, TARGETS) * generator.normal(size=y.shape)
    table, names = columns(x), [f"y{at}" for at in range(TARGETS)]
    estimator = KernelRidge(gamma=1 / features, ridge=Grid(RIDGES.tolist()), intercept=False)
    spec = FitSpec(target=names, features=list(table), estimator=estimator, cv=cv)
    return x, y, table | dict(zip(names, y.T.copy(), strict=True)), spec


def _work(features, scheme):
    return f"Kernel ridge, {scheme}, {len(RIDGES)} ridges, {TARGETS} targets, {ROWS:,} x {features}"


def beside_one_target(_service):
    for features, scheme in (8, "loo"), (8, "blocked"), (1, "loo"):
        yield _beside_one_target(features, scheme)


def _beside_one_target(features, scheme):
    _, y, table, spec = _problem(features, CrossValidation(scheme=scheme))
    seconds, together = timed(lambda: fit(table, spec))
    one_seconds, alone = timed(lambda: fit(table, replace(spec, target="y50")))
    off = gap(
        together.model.targets["y50"].predict(table).predictions, alone.model.predict(table).predictions, y[:, 50]
    )
    return Result(_work(features, scheme), "One target", seconds, one_seconds, 0.5, f"within {off:.0e}", off < 1e-6)


def beside_himalaya(_service):
    for features in 8, 1:
        yield _beside_himalaya(features)


def _beside_himalaya(features):
    x, y, table, spec = _problem(features, CrossValidation(scheme="blocked", folds=10))
    seconds, fitted = timed(lambda: fit(table, spec))
    peer = KernelRidgeCV(alphas=RIDGES, kernel="rbf", kernel_params={"gamma": 1 / features}, cv=KFold(10), warn=False)
    peer_seconds, _ = timed(lambda: peer.fit(x, y))
    off = np.abs(np.array([each.cv.mse for each in fitted.report.targets.values()]) / -peer.cv_scores_ - 1).max()
    answer = f"best errors within {off:.0e}"
    return Result(_work(features, "blocked"), "himalaya", seconds, peer_seconds, 10, answer, off < 1e-4)


CASES = [beside_one_target, beside_himalaya]
