"""How the peers do a job of the sweep."""

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel, linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit
from sklearn.neighbors import RadiusNeighborsRegressor
from statsmodels.nonparametric.kernel_regression import KernelReg

from benchmarks.peers import blocked_nadaraya_watson

GAMMAS, RIDGES = np.array([0.05, 0.5]), np.geomspace(1e-3, 10, 9)
WINDOWS = {
    "epanechnikov": lambda u: 1 - u**2,
    "tricube": lambda u: (1 - u**3) ** 3,
    "biweight": lambda u: (1 - u**2) ** 2,
    "triangular": lambda u: 1 - u,
    "uniform": np.ones_like,
}
RIDGE_KERNELS = {
    "gaussian": lambda a, b: rbf_kernel(a, b, gamma=0.5),
    "matern12": Matern(nu=0.5),
    "matern32": Matern(nu=1.5),
    "matern52": Matern(nu=2.5),
    "laplacian": lambda a, b: laplacian_kernel(a, b, gamma=1),
    "linear": linear_kernel,
    "polynomial": lambda a, b: polynomial_kernel(a, b, degree=2, gamma=1),
}


def nadaraya_watson(job):
    (x, y, queries, _), bandwidth = job.arrays, job.estimator["bandwidth"]
    if (window := WINDOWS.get(job.estimator.get("kernel"))) is None:
        return blocked_nadaraya_watson(x, y, queries, bandwidth)
    weigh = np.vectorize(lambda distances: window(distances / bandwidth), otypes=[object])
    return RadiusNeighborsRegressor(radius=bandwidth, weights=weigh).fit(x, y).predict(queries)


def local_linear(job):
    (x, y, queries, _), types = job.arrays, "c" * (job.width - 1) + ("u" if job.last == "category" else "c")
    widths = np.full(job.width, job.estimator["bandwidth"])
    if job.last == "category":  # Aitchison-Aitken's λ at which a different one of three levels weighs the same.
        widths[-1] = 1 / (1 + np.exp(0.5 / widths[-1] ** 2) / 2)
    return KernelReg(y, x, types, reg_type="ll", bw=widths).fit(queries)[0]


def _scaled(job):
    x, y, queries, _ = job.arrays
    centre, bandwidth = x.mean(axis=0), job.estimator["bandwidth"]
    return (x - centre) / bandwidth, y, (queries - centre) / bandwidth


def kernel_ridge(job):
    (x, y, queries), kernel = _scaled(job), RIDGE_KERNELS[job.estimator.get("kernel", "gaussian")]
    model = KernelRidge(alpha=job.estimator["ridge"], kernel="precomputed")
    return model.fit(kernel(x, None), y, sample_weight=job.weights).predict(kernel(queries, x))


def process(job):
    x, y, queries = _scaled(job)
    model = GaussianProcessRegressor(RBF(), alpha=job.estimator["ridge"], optimizer=None)
    return model.fit(x, y).predict(queries, return_std=True)[0]


def logistic(job):
    (x, y, queries), kernel = _scaled(job), RIDGE_KERNELS[job.estimator["kernel"]]
    if job.estimator["kernel"] != "linear":
        features = Nystroem("precomputed", n_components=len(x), random_state=0)
        x, queries = features.fit_transform(kernel(x, None)), kernel(queries, x)
        queries = features.transform(queries)
    return LogisticRegression(C=1 / job.estimator["ridge"], max_iter=1_000).fit(x, y).predict_proba(queries)[:, 1]


def _best_ridge(x, y, gammas, splits):
    models = (
        KernelRidgeCV(alphas=RIDGES, kernel="rbf", kernel_params={"gamma": gamma}, cv=splits, warn=False).fit(x, y)
        for gamma in gammas
    )
    return max(models, key=lambda model: model.cv_scores_.max())


def ridge_search(wants_error, job):
    x, y, queries, truth = job.arrays
    match job.cv["scheme"]:
        case "holdout":
            splits = PredefinedSplit(np.repeat([-1, 0], [len(x), len(queries)]))
            x, y = np.concatenate([x, queries]), np.concatenate([y, truth])
        case "group":
            splits = list(GroupKFold(5).split(x, groups=job.groups))
        case "forward":
            splits = TimeSeriesSplit(4)
        case scheme:
            splits = KFold(5, shuffle=True, random_state=0) if scheme == "kfold" else KFold(5)
    model = _best_ridge(x, y, GAMMAS, splits)
    predicted = model.predict(queries)
    return -float(model.cv_scores_.max()) if wants_error else predicted


def ridge_tuned(job):
    x, y, queries, _ = job.arrays
    gammas = np.geomspace(0.03, 10, 6) / x.var(axis=0).sum()
    return _best_ridge(x, y - y.mean(), gammas, KFold(5)).predict(queries) + y.mean()
