"""Every scheme against real refits of the textbook formula."""

import numpy as np
import pytest

from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Validator, arranged
from kernelwright.core.selection.schemes import make_folds
from kernelwright.core.spec import CrossValidation
from tests.core.local import oracle
from tests.core.local.tables import curve_of, fitted, table

SCHEMES = ["loo", "kfold", "blocked", "group", "forward", "holdout"]


def folds_of(scheme, rows):
    cv = CrossValidation(folds=None if scheme == "group" else 4, repeats=2 if scheme == "kfold" else 1)
    keys = np.random.default_rng(1).integers(0, 9, len(rows)).astype(float)
    rows, held = (rows.take(slice(20, None)), rows.take(slice(20))) if scheme == "holdout" else (rows, None)
    return make_folds(scheme, cv, rows, keys=keys, holdout=held, stratify=False)


def scored(folds, kernel, degree, bandwidth, gradient=False):
    smoothing = Smoothing(kernel, degree, np.broadcast_to(bandwidth, folds.rows.x.shape[1]).astype(float))
    return Validator(arranged(folds, smoothing.bandwidth)).score(smoothing, gradient)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("shape", "features", "categories"), [("tied", 1, 0), ("heavy", 1, 0), ("even", 2, 1)])
@pytest.mark.parametrize(
    ("kernel", "degree", "bandwidth"), [("gaussian", 0, 0.05), ("epanechnikov", 0, 0.35), ("gaussian", 1, 9)]
)
def test_each_scheme_equals_textbook_refits(scheme, shape, features, categories, kernel, degree, bandwidth):
    folds = folds_of(scheme, table(shape, 60, features, weighted=True, categories=categories))
    error, by_fold = oracle.refitted_errors(
        folds, lambda train, x: oracle.predict(train, x, kernel, degree, bandwidth)[0]
    )
    found = scored(folds, kernel, degree, bandwidth)
    assert found.error == pytest.approx(error, rel=1e-7)
    if scheme != "loo":
        np.testing.assert_allclose(found.fold_errors[0], by_fold, rtol=1e-7)


@pytest.mark.parametrize("scheme", SCHEMES[1:])
@pytest.mark.parametrize(("shape", "count", "features"), [("tied", 4_000, 1), ("heavy", 4_000, 1), ("even", 600, 2)])
@pytest.mark.parametrize(("kernel", "degree"), [("gaussian", 0), ("gaussian", 2), ("biweight", 1)])
def test_each_scheme_equals_refits_on_the_fast_methods(scheme, shape, count, features, kernel, degree):
    folds = folds_of(scheme, table(shape, count, features))
    error, _ = oracle.refitted_errors(folds, lambda train, x: curve_of(train, kernel, degree, 0.55).predict(x))
    assert scored(folds, kernel, degree, 0.55).error == pytest.approx(error, rel=1e-6)


@pytest.mark.parametrize(("shape", "features"), [("tied", 1), ("clustered", 1), ("even", 1), ("even", 3)])
@pytest.mark.parametrize(("kernel", "degree"), [("gaussian", 0), ("gaussian", 1), ("tricube", 2)])
def test_leave_one_out_and_the_trace_on_the_fast_methods(shape, features, kernel, degree):
    rows, bandwidth = table(shape, 320, features, weighted=True), 0.45 if kernel == "gaussian" else 0.9 * features
    folds = folds_of("loo", rows)
    error, _ = oracle.refitted_errors(folds, lambda train, x: oracle.predict(train, x, kernel, degree, bandwidth)[0])
    trace = sum(oracle.parts(rows, query, kernel, degree, bandwidth)[0][row] for row, query in enumerate(rows.x))
    score = scored(folds, kernel, degree, bandwidth)
    assert (score.error, score.effective_df) == pytest.approx((error, trace), rel=1e-6)
    blocked = fitted(rows, degree, cv=CrossValidation(scheme="blocked"), kernel=kernel, bandwidth=bandwidth)
    assert blocked.report.effective_df == pytest.approx(trace, rel=1e-6)


@pytest.mark.parametrize("scheme", ["loo", "kfold", "forward"])
@pytest.mark.parametrize(("kernel", "degree"), [("gaussian", 0), ("gaussian", 1), ("biweight", 1)])
@pytest.mark.parametrize("categories", [0, 1])
def test_the_gradient_of_the_error_equals_finite_differences(scheme, kernel, degree, categories):
    folds, bandwidth = folds_of(scheme, table("even", 200, 2, weighted=True, categories=categories)), 2.0
    moves = 1e-5 * np.eye(2 + categories)
    errors = [[scored(folds, kernel, degree, bandwidth * np.exp(s * move)).error for move in moves] for s in (1, -1)]
    gradient = scored(folds, kernel, degree, bandwidth, gradient=True).gradient
    np.testing.assert_allclose(gradient, np.subtract(*errors) / 2e-5, rtol=1e-4, atol=1e-8)
