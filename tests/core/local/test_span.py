"""Windows that hold a share of the rows."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import check, fit
from kernelwright.core.local.design import Design
from kernelwright.core.local.methods import by_reference, evaluate
from kernelwright.core.local.smoother import EXTRA, VALUE, Queries, Smoother, Smoothing
from kernelwright.core.local.validation import Validator, arranged
from kernelwright.core.packing import pack, unpack
from kernelwright.core.spec import FitSpec, Grid, Interval, LocalPolynomial, Range
from tests.core.local import oracle
from tests.core.local.references import R, example
from tests.core.local.tables import SHAPES, fitted, sent_back, table
from tests.core.local.test_validation import SCHEMES, folds_of

TIMES = np.array([[0, 2.4, 14.6, 20.05, 33, 57.6, 62]]).T


def smoother_of(rows, kernel, degree, span):
    ordered = rows.take(np.argsort(rows.x[:, 0]))
    return Smoother(Design.of(ordered), Smoothing(kernel, degree, np.full(len(rows.levels), 0.7), span))


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("span", [0.15, 0.29, 0.75, 1, 2.5])
@pytest.mark.parametrize(("name", "x"), [("crash", TIMES), ("ozone", np.array([[0.1, 3], [0.5, 5.5], [0.83, 8]]))])
def test_it_equals_loess(name, x, degree, span):
    """Except in a singular window, where loess warns and takes a pseudoinverse."""
    model = fitted(rows := example(name), degree, kernel="tricube", span=span).model
    regular = oracle.span_predict(rows, x, "tricube", degree, span, model.predictor.bandwidth)[1]
    assert regular.all() or (name, degree, span) == ("ozone", 2, 0.15)
    expected = np.array(R[f"loess {name} {degree} {span}"])
    np.testing.assert_allclose(model.predict_matrix(x[regular]).predictions, expected[regular], rtol=1e-8)


def test_weights_count_as_in_loess_and_the_kernel_is_tricube_by_default():
    result = fitted(replace(example("crash"), weights=1.0 + np.arange(1, 134) % 3), 2, span=0.3)
    assert (result.report.estimator.kernel, result.report.estimator.bandwidth) == ("tricube", None)
    np.testing.assert_allclose(result.model.predict_matrix(TIMES).predictions, R["loess weighted"], rtol=1e-8)


@pytest.mark.parametrize(
    ("shape", "features", "categories"), [*((shape, 1, 0) for shape in SHAPES), ("even", 2, 1), ("tied", 2, 0)]
)
@pytest.mark.parametrize(
    ("kernel", "degree"), [("tricube", 2), ("epanechnikov", 1), ("biweight", 3), ("triangular", 0), ("uniform", 1)]
)
@pytest.mark.parametrize("span", [0.06, 0.5, 1.7])
def test_values_and_variances_equal_the_formula(shape, features, categories, kernel, degree, span):
    rows = table(shape, 1_500, features, weighted=True, categories=categories)
    x = table(shape, 400, features, seed=1, categories=categories).x
    if kernel == "uniform":  # Off the grid, where rounding would decide whether a row on the edge is inside.
        x[:, :features] += np.array([0.0123, 0.00456])[:features]
    smoother = smoother_of(rows, kernel, degree, span)
    design = smoother.design
    found = evaluate(smoother, Queries(x.T, extra="variance", noise=design.totals(design.rows.w**2) / design.w**2))
    parts, determined = map(
        np.array, zip(*(oracle.span_parts(rows, at, kernel, degree, span, 0.7) for at in x[:60]), strict=True)
    )
    assert np.isfinite(found).all()
    assert determined.any() or shape == "tied"
    values, variances = (found[at, :60][determined] for at in (VALUE, 2))
    np.testing.assert_allclose(values + design.offset, parts[determined] @ rows.y, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(variances, (parts[determined] ** 2).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("span", [0.005, 0.3, 0.5])
def test_running_sums_equal_each_window_on_a_long_line(shape, span):
    smoother = smoother_of(table(shape, 8_000, 1), "tricube", 2, span)
    queries = Queries(smoother.design.x, np.arange(len(smoother.design)))
    some = slice(None, None, len(queries) // 150 + 1)
    expected = by_reference(smoother, queries.take(some))[VALUE]
    np.testing.assert_allclose(evaluate(smoother, queries)[VALUE, some], expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(("count", "features", "categories"), [(40, 1, 0), (2_000, 1, 0), (200, 2, 1)])
@pytest.mark.parametrize(("kernel", "degree"), [("tricube", 0), ("tricube", 2), ("epanechnikov", 1)])
@pytest.mark.parametrize("span", [0.4, 2])
def test_slopes_equal_finite_differences(count, features, categories, kernel, degree, span):
    smoother = smoother_of(table("even", count, features, weighted=True, categories=categories), kernel, degree, span)
    x = table("even", 50, features, seed=1, categories=categories).x.T
    slopes = evaluate(smoother, Queries(x, extra="slopes"))[EXTRA]
    for feature in range(features):
        step = 1e-7 * np.eye(len(x))[:, [feature]]
        after, before = (by_reference(smoother, Queries(x + sign * step))[VALUE] for sign in (1, -1))
        np.testing.assert_allclose(slopes[feature], (after - before) / 2e-7, atol=1e-5)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("shape", "count", "features"), [("tied", 120, 1), ("even", 60, 1), ("even", 700, 1), ("even", 90, 2)]
)
@pytest.mark.parametrize(("degree", "span"), [(0, 0.01), (0, 0.2), (1, 0.7)])
def test_each_scheme_equals_refits(scheme, shape, count, features, degree, span):
    folds = folds_of(scheme, table(shape, count, features, weighted=True))
    error, _ = oracle.refitted_errors(folds, lambda rows, x: oracle.span_predict(rows, x, "tricube", degree, span)[0])
    smoothing = Smoothing("tricube", degree, np.ones(features), span)
    assert Validator(arranged(folds, smoothing.bandwidth)).score(smoothing).error == pytest.approx(error, rel=1e-7)


@pytest.mark.parametrize("features", [1, 2])
def test_merged_replicates_count_as_their_rows(features):
    rows = table("even", 400, features)
    rows = replace(rows, x=(rows.x * (8, 2)[features - 1]).round())
    tuned, x = fitted(rows, 1, span=Grid([0.35, 0.5])), table("even", 30, features).x * 3
    points = np.unique(rows.x, axis=0, return_inverse=True)[1]
    span, scales, errors = tuned.report.estimator.span, tuned.model.predictor.bandwidth, np.empty(len(rows))
    for point in range(points.max() + 1):
        held = points == point
        errors[held] = (
            rows.y[held] - oracle.span_predict(rows.take(~held), rows.x[held][:1], "tricube", 1, span, scales)[0]
        )
    assert tuned.report.cv.mse == pytest.approx(np.mean(errors**2), rel=1e-7)
    again = sent_back(rows, tuned.report).model
    np.testing.assert_allclose(again.predict_matrix(x).predictions, tuned.model.predict_matrix(x).predictions)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("features", [1, 2])
def test_ties_never_give_a_window_of_no_width(degree, features):
    x = np.repeat([0.1, 0.2, 0.3], 20)[:, None].repeat(features, axis=1)
    rows = Rows(x, np.arange(60.0), None, (0,) * features)
    answer = fitted(rows, degree, span=0.1).model.predict_matrix(x[::20], Interval(), slopes=True)
    np.testing.assert_allclose(answer.predictions, [9.5, 29.5, 49.5])
    assert not answer.flags
    alone = fitted(rows.take(slice(20)), degree, span="auto").model
    np.testing.assert_allclose(alone.predict_matrix(x[::20]).predictions, 9.5)


@pytest.mark.parametrize(("count", "features", "degree"), [(300, 1, 0), (300, 1, 2), (150, 2, 1)])
def test_auto_is_about_as_good_as_a_grid_and_comes_back_the_same(count, features, degree):
    rows = table("even", count, features)
    auto, grid = (fitted(rows, degree, span=span) for span in ("auto", Range(0.03, 1, 30)))
    assert auto.report.cv.mse <= 1.005 * grid.report.cv.mse
    x = 2 * rows.x[:40] - 2
    for model in sent_back(rows, auto.report).model, unpack(*pack(auto.model)):
        np.testing.assert_allclose(model.predict_matrix(x).predictions, auto.model.predict_matrix(x).predictions)


@pytest.mark.parametrize("ripple", [0, 0.5])
def test_a_long_line_is_searched_in_bins_unless_they_hide_detail(ripple):
    rows = table("even", 12_000, 1)
    rows = replace(rows, y=rows.y + ripple * np.sin(1_500 * rows.x[:, 0]))
    report = fitted(rows, 1, span="auto").report
    nearby = fitted(rows, 1, span=Grid([report.estimator.span * factor for factor in (0.7, 1, 1.4)])).cv.candidates
    assert ("binned" in (report.cv.estimate or "")) == (not ripple)
    assert report.cv.mse == pytest.approx(nearby[1].error, rel=1e-9)
    assert report.cv.mse <= 1.001 * min(each.error for each in nearby)


def test_intervals_cover_the_curve():
    x, covered = np.linspace(0.1, 3.9, 40)[:, None], []
    for seed in range(25):
        answer = fitted(table("even", 250, 1, seed=seed), 1, span="auto").model.predict_matrix(x, Interval())
        covered.append((answer.lower < np.sin(2 * x[:, 0])) & (np.sin(2 * x[:, 0]) < answer.upper))
    assert 0.92 < np.mean(covered) < 0.99


def test_a_tuned_span_keeps_rows_with_gaps_when_sent_back():
    rows = table("even", 120, 2)
    data = {"a": np.where(np.arange(120) % 9, rows.x[:, 0], np.nan), "b": rows.x[:, 1], "y": rows.y}
    tuned = fit(data, FitSpec(target="y", estimator=LocalPolynomial(span="auto")))
    again = fit(data, FitSpec(target="y", estimator=estimator_of(tuned.report.estimator)))
    assert again.report.rows.used == 120
    np.testing.assert_allclose(again.model.predict(data).predictions, tuned.model.predict(data).predictions)


def test_a_span_with_a_bandwidth_is_refused():
    spec = FitSpec(target="y", estimator=LocalPolynomial(span=0.5, bandwidth=1.0))
    with pytest.raises(InputError, match="span and bandwidth"):
        check({"x": [1, 2, 3], "y": [1, 2, 4]}, spec)
