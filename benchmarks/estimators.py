"""The default on complete tables, Matérn and logistic, each beside its peer."""

import numpy as np
from scipy.special import expit
from scipy.stats import gmean
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from benchmarks import peers, real_tables, shapes
from benchmarks.harness import Result, columns, timed
from benchmarks.ridge import fitted_ridge


def no_estimator(service):
    runs = [_compared(service, name, 0) for name in real_tables.REGRESSION]
    seconds, peer_seconds, errors = gmean(runs)
    work = f"No estimator, {len(real_tables.REGRESSION)} real tables, geometric mean"
    answer = f"test RMSE {errors - 1:+.1%} from each table's best of three peers"
    yield Result(work, "scikit-learn's two Gaussian processes", seconds, peer_seconds, 5, answer, errors <= 1)


def _compared(service, name, seed):
    frame, target, features = real_tables.load(name)
    train, test = real_tables.split(frame, seed)
    seconds, result = timed(service.fit(train.to_dict("list"), target=target, test=test.to_dict("list")), 3, 0.5)
    (x, queries), mean = real_tables.standardised(train, test, features), train[target].mean()
    y, truth, width = train[target].to_numpy() - mean, test[target].to_numpy() - mean, x.shape[1]

    def processes():
        kernels = (ConstantKernel() * shape(np.ones(width)) + WhiteKernel() for shape in (RBF, Matern))
        return [GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y) for kernel in kernels]

    peer_seconds, models = timed(processes, most=3, patience=0.5)
    grid = {"alpha": np.logspace(-4, 1, 6), "gamma": np.logspace(-3, 1, 7) * 3 / width}
    models.append(GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error").fit(x, y))
    best = min(np.mean((model.predict(queries) - truth) ** 2) for model in models)
    return seconds, peer_seconds, result["test"]["rmse"] / best**0.5


class _MaternRidge:
    def __init__(self, order):
        self._kernel, self._ridge = Matern(1.5, nu=order), KernelRidge(alpha=0.1, kernel="precomputed")

    def fit(self, x, y):
        self._x = x
        self._ridge.fit(self._kernel(x), y)
        return self

    def predict(self, queries):
        return self._ridge.predict(self._kernel(queries, self._x))


def matern(service):
    for kernel, order, rows in ("matern12", 0.5, 2_000), ("matern52", 2.5, 2_000), ("matern32", 1.5, 8_000):
        x, y, queries, _ = peers.table("normal", rows, 4, held=1_000)
        settings = {"kernel": kernel, "bandwidth": 1.5}
        yield fitted_ridge(service, f"Kernel ridge, `{kernel}`", x, y, queries, settings, _MaternRidge(order), 2)


def _classes(rows, features):
    x, _, queries, _ = shapes.sample("normal", rows, features, held=2_000)
    generator = np.random.default_rng(0)
    y, truth = (1 * (generator.random(len(part)) < expit(2 * shapes.curve(part))) for part in (x, queries))
    return x, y, queries, truth


def logistic(service):
    for rows, features, centres, tuned in (500, 2, 500, True), (2_000, 6, 2_000, True), (50_000, 4, 500, False):
        yield _classified(service, *_classes(rows, features), centres, tuned)


def _classified(service, x, y, queries, truth, centres, tuned):
    ridges = np.geomspace(0.01, 10, 7) if tuned else [0.1]
    estimator = {"kind": "kernel_logistic", "gamma": 0.3, "ridge": {"grid": ridges}, "max_rank": centres}
    cv = {"scheme": "blocked", "folds": 5} if tuned else None
    seconds, result = timed(service.fit(columns(x, y), estimator=estimator, cv=cv, test=columns(queries, truth)))
    classifier = LogisticRegression(C=10, max_iter=1_000)
    if tuned:
        classifier = LogisticRegressionCV(Cs=1 / ridges[::-1], cv=KFold(5), scoring="neg_log_loss", max_iter=1_000)
    peer = make_pipeline(Nystroem(gamma=0.3, n_components=centres, random_state=0), classifier)
    peer_seconds, chances = timed(lambda: peer.fit(x, y).predict_proba(queries)[:, 1])
    excess = result["test"]["log_loss"] / log_loss(truth, chances) - 1
    work = f"Kernel logistic, {'5-fold, 7 ridges' if tuned else f'`max_rank` {centres}'}, {len(x):,} x {x.shape[1]}"
    answer = f"test log-loss {excess:+.2%}"
    return Result(work, "scikit-learn on the kernel's features", seconds, peer_seconds, 2, answer, excess < 0.01)


CASES = [no_estimator, matern, logistic]
