"""Each family against its own formula, which is all that a new one needs here."""

import numpy as np
import pytest
from scipy.optimize import minimize

from kernelwright.core import CrossValidation, FitSpec, Grid, InputError, KernelRidge, NadarayaWatson, fit, pack, unpack
from tests.core.ridge.oracle import KERNELS, PERIOD, kernel_of, queries, table

# name: (half the deviance, a sampler given the mean)
FAMILIES = {
    "poisson": (
        lambda y, f: np.exp(f) - y * f + y * np.log(np.maximum(y, 1e-300)) - y,
        lambda g, mean: g.poisson(mean),
    ),
    "gamma": (lambda y, f: y * np.exp(-f) + f - np.log(y) - 1, lambda g, mean: g.gamma(4, mean / 4)),
}


def textbook(family, kernel, rows, y, ridge, x):
    """The linear predictor at x, by a general optimiser over K's eigenvectors."""
    values, vectors = np.linalg.eigh(kernel(rows.x, rows.x))
    basis = vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11])
    features = kernel(rows.x, rows.x) @ basis

    def objective(theta):
        return rows.w @ FAMILIES[family][0](y, features @ theta[1:] + theta[0]) + ridge / 2 * theta[1:] @ theta[1:]

    theta = minimize(objective, np.zeros(1 + basis.shape[1]), jac="cs", tol=1e-10).x
    return kernel(x, rows.x) @ basis @ theta[1:] + theta[0]


def sample(family, count):
    rows = table(count, 2, weighted=True)
    y = FAMILIES[family][1](np.random.default_rng(0), np.exp(1 + np.sin(rows.x[:, 0]))).astype(float)
    return rows, y, {"a": rows.x[:, 0], "b": rows.x[:, 1], "w": rows.w, "y": y}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_equals_the_textbook_and_its_slopes_are_differences(family, kernel):
    (rows, y, columns), period = sample(family, 30), PERIOD if kernel == "periodic" else None
    estimator, x = KernelRidge(kernel=kernel, period=period, bandwidth=1.5, ridge=0.7), queries(rows)[-20:]
    model = unpack(*pack(fit(columns, FitSpec(target="y", weights="w", family=family, estimator=estimator)).model))
    answer = model.predict_matrix(x, slopes=True)
    expected = textbook(family, kernel_of(rows, kernel, 1.5), rows, y, 0.7, x)
    assert np.log(answer.predictions) == pytest.approx(expected, abs=1e-6)
    up, down = (model.predict_matrix(x + np.array([shift, 0])).predictions for shift in (1e-6, -1e-6))
    assert answer.slopes["a"] == pytest.approx((up - down) / 2e-6, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_equals_refits(family):
    (rows, y, columns), estimator = sample(family, 30), KernelRidge(bandwidth=1, ridge=Grid([0.3, 3]))
    cv = CrossValidation(scheme="blocked", folds=3)
    report = fit(columns, FitSpec(target="y", weights="w", family=family, estimator=estimator, cv=cv)).cv
    for candidate in report.candidates:
        predicted = np.empty(30)
        for held in np.arange(30) // 10 == np.arange(3)[:, None]:
            kernel = kernel_of(rows, "gaussian", 1)
            predicted[held] = textbook(
                family, kernel, rows.take(~held), y[~held], candidate.settings.ridge, rows.x[held]
            )
        assert candidate.error == pytest.approx(2 * np.average(FAMILIES[family][0](y, predicted), weights=rows.w), 1e-5)
    assert (report.metric, report.summary.deviance) == ("deviance", min(each.error for each in report.candidates))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_counts_are_tuned_at_any_scale(scale):
    rows, y, columns = sample("poisson", 300)
    model = fit(
        columns | {"y": scale * y}, FitSpec(target="y", features=["a"], family="poisson", estimator=KernelRidge())
    ).model
    assert np.abs(np.log(model.predict(columns).predictions / scale) - 1 - np.sin(rows.x[:, 0])).mean() < 0.1


def test_counts_that_are_all_zero_are_predicted_so():
    columns = {"x": np.arange(20), "y": np.zeros(20)}
    model = fit(columns, FitSpec(target="y", family="poisson", estimator=KernelRidge())).model
    assert model.predict(columns).predictions == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("y", "fields", "message"),
    [
        ([1, -1, 2], {"estimator": KernelRidge()}, "holds -1, and poisson needs 0 or more"),
        ([1, 0, 2], {"estimator": NadarayaWatson()}, "kernel_ridge"),
        (["a", "b", "a"], {}, "holds labels"),
    ],
)
def test_what_a_family_cannot_fit_is_refused(y, fields, message):
    with pytest.raises(InputError, match=message):
        fit({"x": [0, 1, 2], "y": y}, FitSpec(target="y", family="poisson", **fields))
