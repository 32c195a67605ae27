"""Fitted curves: their properties, and the methods that only large questions reach."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.local import methods
from kernelwright.core.local.means import single_means
from kernelwright.core.local.smoother import VALUE, Queries
from kernelwright.core.local.windows import reference
from kernelwright.core.spec import Interval
from tests.core.local import oracle
from tests.core.local.tables import SHAPES, curve_of, fitted, smoother_of, table

TARGETS = {
    "plain": lambda y, rng: y,
    "far from zero": lambda y, rng: 1e60 * (y + 1e6),
    "outlying": lambda y, rng: y + rng.standard_cauchy(len(y)),
    "cancelling": lambda y, rng: y + 1e4 * (np.arange(len(y)) < 6) * (-1.0) ** np.arange(len(y)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("target", TARGETS)
def test_single_precision_means_are_well_within_exact(shape, target):
    rows, trusted = table(shape, 2_200, 3, weighted=shape == "even", categories=int(shape == "tied")), 0
    rows.x[:6] = rows.x[0] + 1e-3 * np.eye(6, rows.x.shape[1]) * (np.array(rows.levels) == 0)
    rows = replace(rows, y=TARGETS[target](rows.y, np.random.default_rng(1)))
    x = rows.x[:40] + np.random.default_rng(2).normal(0, 0.03, (40, 1)) * (np.array(rows.levels) == 0)
    for bandwidth in 0.02, 0.4, 1e3:
        smoother = smoother_of(rows, "gaussian", 0, bandwidth)
        found, ill_conditioned = single_means(smoother, Queries(x.T))
        errors = found[VALUE] + smoother.design.offset - oracle.predict(rows, x, "gaussian", 0, bandwidth)[0]
        assert np.abs(errors[~ill_conditioned]).max(initial=0) < 4e-7 * rows.y.std()
        trusted += (~ill_conditioned).sum()
    assert trusted > 50


@pytest.mark.parametrize("shape", ["even", "heavy"])
def test_means_agree_on_both_sides_of_the_switch_to_single_precision(shape):
    rows = table(shape, 8_000, 2)
    curve, x = curve_of(rows, "gaussian", 0, 0.2), np.vstack([rows.x[:2_600] + 0.1, [[1e9, 0], [-7, -7]]])
    double = np.concatenate([curve.predict(half) for half in np.split(x, 2)])
    assert 0 < np.abs(curve.predict(x) - double).max() < 4e-7 * rows.y.std()


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("bandwidth", [0.02, 0.06])
def test_a_crowd_of_queries_in_a_gap_equals_the_by_reference(degree, bandwidth):
    rows = table("even", 6_000, 1)
    rows, x = rows.take(np.abs(rows.x[:, 0] - 2) > 0.5), np.linspace(-1, 3, 5_000)[None]
    smoother = smoother_of(rows, "gaussian", degree, bandwidth)
    expected = reference(smoother, Queries(x[:, ::41]), slice(None))[VALUE]
    np.testing.assert_allclose(methods.evaluate(smoother, Queries(x))[VALUE, ::41], expected, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("kernel", oracle.KERNELS)
@pytest.mark.parametrize(("features", "degree"), [(1, 0), (1, 2), (2, 0), (2, 1)])
def test_weights_units_origin_and_order_change_nothing(kernel, features, degree):
    rows, rng = table("even", 200, features), np.random.default_rng(1)
    counts, x = rng.integers(1, 4, 200), rng.uniform(0, 4, (30, features))
    weighted = curve_of(replace(rows, weights=counts * 1e-30), kernel, degree, 0.9)
    repeated = rows.take(rng.permutation(np.repeat(np.arange(200), counts)))
    moved = curve_of(replace(repeated, x=repeated.x * 1e7 + 1e12), kernel, degree, 0.9e7)
    np.testing.assert_allclose(moved.predict(x * 1e7 + 1e12), weighted.predict(x), atol=1e-8)


@pytest.mark.parametrize("kernel", oracle.KERNELS[:-1])
@pytest.mark.parametrize(("count", "features", "degree"), [(60, 1, 0), (3_000, 1, 1), (400, 2, 0), (400, 2, 2)])
def test_slopes_equal_finite_differences(kernel, count, features, degree):
    curve = curve_of(table("even", count, features), kernel, degree, 0.9)
    x = np.random.default_rng(1).uniform(0.2, 3.8, (60, features))
    expected = [(curve.predict(x + move) - curve.predict(x - move)) / 2e-7 for move in 1e-7 * np.eye(features)]
    np.testing.assert_allclose(curve.slopes(x).T, expected, atol=1e-4)


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("degree", range(4))
def test_a_gaussian_always_answers_and_an_empty_window_does_not(features, degree):
    rows = table("heavy", 300, features)
    x = np.repeat([[1e100], [-1e100], [1e7], [rows.x.max() + 3]], 30, axis=0) * np.ones(features)
    for bandwidth in 1e-100, 1e-3, 1, 1e100:
        assert np.isfinite(curve_of(rows, "gaussian", degree, bandwidth).predict(x)).all()
    assert np.isnan(curve_of(rows, "tricube", degree, 1).predict(x)).all()


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_line_is_kept_at_the_edges_and_in_collinear_windows(kernel, degree):
    t = np.linspace(0, 1, 150)
    x = np.column_stack([t, 5 - 2 * t, np.full(150, 7.0)])
    curve = curve_of(Rows(x, 3 * t + 1, None, (0, 0, 0)), kernel, degree, 0.1)
    np.testing.assert_allclose(curve.predict(x), 3 * t + 1, atol=1e-8)


def test_a_sparse_window_falls_back_to_the_degree_that_it_can_hold():
    rows = Rows(np.array([[0.0], [0.2], [5.0]]), np.array([1.0, 2.0, 9.0]), None, (0,))
    np.testing.assert_allclose(curve_of(rows, "biweight", 3, 1).predict(np.array([[0.1], [5.4]])), [1.5, 9])


@pytest.mark.parametrize(("count", "features", "degree"), [(30_000, 1, 0), (30_000, 1, 1), (1_500, 2, 1)])
def test_intervals_on_large_fits_follow_the_noise(count, features, degree):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, (count + 1_500, features))
    y = np.sin(2 * x).sum(axis=1) + rng.normal(size=len(x)) * (0.1 + 0.15 * x[:, 0])
    model = fitted(Rows(x[:count], y[:count], None, (0,) * features), degree).model
    found = model.predict_matrix(x[count:], Interval(kind="prediction"))
    covered, quiet = (found.lower <= y[count:]) & (y[count:] <= found.upper), x[count:, 0] < 2
    assert 0.92 < covered[quiet].mean() < 0.985
    assert 0.92 < covered[~quiet].mean() < 0.985


def test_a_compact_window_with_an_answer_has_an_interval():
    model = fitted(table("even", 200, 1), kernel="epanechnikov", bandwidth=0.5).model
    found = model.predict_matrix(np.array([[4.4], [9.0]]), Interval())
    assert found.lower[0] < found.predictions[0] < found.upper[0]
    assert np.isnan(found.lower[1])


@pytest.mark.parametrize("gap", np.geomspace(1e-4, 1e-3, 12))
def test_two_rows_that_leave_a_plane_open_give_their_mean_and_no_wild_line(gap):
    rows = Rows(np.array([[0.6, -0.3], [0.6 + gap, 0.3]]), np.array([1.0, 3.0]), None, (0, 0))
    curve, query = curve_of(rows, "uniform", 1, 1.0), np.zeros((1, 2))
    assert curve.predict(query) == pytest.approx(2)
    assert curve.predict(rows.x) == pytest.approx(rows.y)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_sparse_windows_depend_on_neither_the_batch_nor_the_side(kernel):
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(2_100, 2)), 1.5 * rng.normal(size=(300, 2))
    rows = Rows(x, np.sin(x).sum(axis=1) + rng.normal(0, 0.5, len(x)), None, (0, 0))
    bandwidth = 0.03 if kernel == "gaussian" else 0.15
    curve, mirrored = (curve_of(replace(rows, x=x * side), kernel, 2, bandwidth) for side in (1, -1))
    together = curve.predict(queries)
    for other in mirrored.predict(-queries), np.concatenate([curve.predict(query[None]) for query in queries]):
        np.testing.assert_allclose(other, together, rtol=1e-3, atol=1e-3)
