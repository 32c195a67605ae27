from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import CrossValidation, Descent, Grid
from tests.core.ridge import oracle
from tests.core.ridge.oracle import KERNELS, SHAPES, fitted, folds_of, kernel_of, refitted_errors, table

SCHEMES = [
    CrossValidation(scheme="loo"),
    CrossValidation(scheme="kfold", folds=4, repeats=2),
    CrossValidation(scheme="blocked", folds=3),
    CrossValidation(scheme="group", column="g"),
    CrossValidation(scheme="forward", folds=3),
    CrossValidation(scheme="holdout"),
]
every_scheme = pytest.mark.parametrize("cv", SCHEMES, ids=lambda cv: cv.scheme)


@pytest.fixture(params=["kernel_shortcut", "kernel_refits", "feature_shortcut", "feature_refits"])
def _every_method(request):
    """Wherever the scheme and the ridge leave the choice."""
    with using(Runtime(method=request.param)):
        yield


def assert_equals_refits(rows, cv, predict, rtol=1e-6, **settings):
    """`predict(candidate's settings, training rows, x)`."""
    holdout = replace(rows, x=rows.x[:9] + 0.05, y=rows.y[:9], weights=None) if cv.scheme == "holdout" else None
    scored, folds = fitted(rows, cv, holdout=holdout, **settings).candidates, folds_of(rows, cv, holdout)
    for index, candidate in enumerate(scored.settings):
        error, by_fold = refitted_errors(folds, partial(predict, candidate))
        assert scored.errors[index] == pytest.approx(error, rel=rtol)
        if cv.scheme != "loo":
            assert_allclose(scored.fold_errors[index], by_fold, rtol=10 * rtol)


def refit(rows, candidate, training, x):
    ridge = candidate.ridge if candidate.ridge_per_row is None else candidate.ridge_per_row * len(training)
    kernel = kernel_of(rows, candidate.kernel, candidate.bandwidth, candidate.degree)
    return oracle.smoother(kernel, training, x, ridge, candidate.intercept)


@every_scheme
@pytest.mark.usefixtures("_every_method")
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_equals_refits(cv, shape):
    intercept = shape != "heavy-tailed"
    rows = table(26, 2, shape, weighted=shape in ("tied", "clustered"))
    penalty = {"ridge_per_row" if shape in ("tied", "uniform") else "ridge": Grid([1e-4, 0.5])}
    assert_equals_refits(
        rows, cv, partial(refit, rows), bandwidth=Grid([1e-3, 0.8, 300]), intercept=intercept, **penalty
    )


@every_scheme
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("penalty", [{"ridge": 0.02}, {"ridge_per_row": 1e-3, "intercept": False}])
def test_every_kernel_equals_refits(cv, kernel, penalty):
    rows = table(30, 2, "tied", weighted=True)
    degree = Grid([1, 3]) if kernel == "polynomial" else None
    assert_equals_refits(rows, cv, partial(refit, rows), kernel=kernel, degree=degree, bandwidth=0.9, **penalty)


@pytest.mark.parametrize("cv", SCHEMES[1:3] + SCHEMES[4:], ids=lambda cv: cv.scheme)
@pytest.mark.parametrize(("width", "bandwidth"), [(1, 0.5), (2, 1.3), (5, 1.5)])
@pytest.mark.parametrize("ridges", [[0.1], [1e-5, 1e-3, 0.1, 1, 10, 100]])
def test_larger_tables_equal_refits(cv, width, bandwidth, ridges):
    rows = table(320, width, weighted=True)
    assert_equals_refits(rows, cv, partial(refit, rows), bandwidth=bandwidth, ridge=Grid(ridges))


@every_scheme
@pytest.mark.usefixtures("_every_method")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("kernel", "copies"), [("matern12", 0), ("matern12", 4), ("linear", 0)])
def test_no_ridge_equals_refits(cv, intercept, kernel, copies):
    rows = table(20, 2)
    rows = replace(rows, x=rows.x[np.arange(20) % (20 - copies)])
    refitted = lambda candidate, training, x: refit(rows, replace(candidate, ridge=1e-8), training, x)  # noqa: E731
    assert_equals_refits(rows, cv, refitted, rtol=1e-5, kernel=kernel, bandwidth=1, ridge=0, intercept=intercept)


@every_scheme
@pytest.mark.parametrize("intercept", [True, False])
def test_descent_equals_refits(cv, intercept):
    rows = table(16, 1, weighted=True)

    def descended(candidate, training, x):
        kernel, run = kernel_of(rows, "gaussian", 0.6), candidate.descent
        return oracle.descended(kernel, training, x, candidate.ridge, run.steps, run.step_size, intercept)[0]

    descent = Descent(steps=Grid([3, 40]))
    assert_equals_refits(rows, cv, descended, bandwidth=0.6, ridge=Grid([0, 0.5]), intercept=intercept, descent=descent)


@pytest.mark.parametrize("cv", SCHEMES[:3], ids=lambda cv: cv.scheme)
def test_max_rank_equals_refits_on_the_same_centres(cv):
    rows, settings = table(40, 3), {"bandwidth": 1, "ridge": 0.1, "max_rank": 8}
    centres, kernel = fitted(rows, **settings).predictor.expansion.centres, kernel_of(rows, "gaussian", 1)
    assert_equals_refits(rows, cv, lambda _, some, x: oracle.on_centres(kernel, some, centres, x, 0.1)[0], **settings)


@pytest.mark.parametrize(("count", "folds"), [(300, 300), (9_000, 2)])
def test_many_folds_and_large_folds_equal_refits(count, folds):
    rows, settings = table(count, 3, weighted=True), {"kernel": "linear", "bandwidth": 1, "ridge": 0.1}

    def solved(_, training, x):
        return fitted(training, **settings).predictor.predict(x)

    assert_equals_refits(
        rows, CrossValidation(scheme="blocked", folds=folds), solved, method="feature_refits", **settings
    )
