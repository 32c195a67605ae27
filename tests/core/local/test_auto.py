"""The search for bandwidths, and how it keeps to the budget."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import BudgetError
from kernelwright.core.fitting import fit
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import CrossValidation, FitSpec, Grid, NadarayaWatson, Range, SmoothingKernelGrid
from tests.core.local import oracle
from tests.core.local.tables import SHAPES, fitted, table

LOO = CrossValidation(scheme="loo")


def codes(fit):
    return [notice.code for notice in fit.report.notices]


@pytest.mark.parametrize(("shape", "degree"), [*((shape, 0) for shape in SHAPES), ("even", 1), ("tied", 1)])
@pytest.mark.parametrize("count", [150, 2_000])
def test_auto_is_as_good_as_a_fine_grid(shape, count, degree):
    rows = table(shape, count, 1, weighted=degree)
    auto, grid = (fitted(rows, degree, LOO, bandwidth=h).report for h in ("auto", Range(0.02, 5, 60)))
    assert auto.cv.mse <= 1.001 * grid.cv.mse
    again = fitted(rows, degree, LOO, bandwidth=auto.estimator.bandwidth).report
    assert auto.cv.mse == pytest.approx(again.cv.mse, rel=1e-9)


@pytest.mark.parametrize("count", [400, 3_000])
def test_auto_takes_the_lower_of_two_distant_minima(count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (count, 1))
    y = np.sin(4 * x[:, 0]) + 0.3 * np.sin(count / 2 * x[:, 0]) + rng.normal(0, 0.1, count)
    assert fitted(Rows(x, y, None, (0,))).report.estimator.bandwidth[0] < 3 / count


@pytest.mark.parametrize("kernel", oracle.KERNELS)
@pytest.mark.parametrize("features", [1, 2])
def test_auto_under_each_kernel_is_about_as_good_as_a_grid(kernel, features):
    rows = table("even", 150, features)
    grid = {f"x{feature}": Range(0.08, 2, 30 // features**2) for feature in range(features)}
    auto, best = (fitted(rows, 0, LOO, kernel=kernel, bandwidth=h).report.cv.mse for h in ("auto", grid))
    assert auto <= 1.01 * best


@pytest.mark.parametrize(
    ("count", "features", "degree"), [(120, 1, 0), (1_500, 1, 1), (150, 3, 0), (330, 2, 1), (1_400, 2, 0)]
)
def test_auto_ignores_units_origin_and_row_order(count, features, degree):
    rows, units = table("even", count, features), np.array([1e-6, 3e4, 1])[:features]
    moved = replace(rows, x=(rows.x + 1e4) * units, y=rows.y * 1e5 - 1e8)
    plain = fitted(rows, degree).report
    other = fitted(moved.take(np.random.default_rng(0).permutation(count)), degree).report
    np.testing.assert_allclose(other.estimator.bandwidth / units, plain.estimator.bandwidth, rtol=1e-4)
    assert other.cv.mse == pytest.approx(plain.cv.mse * 1e10, rel=1e-6)


def test_auto_drops_what_is_irrelevant_and_tunes_a_category():
    rows = table("even", 300, 2, categories=2)
    y = np.sin(2 * rows.x[:, 0]) + rows.x[:, 2] + np.random.default_rng(1).normal(0, 0.2, 300)
    useful, idle, useful_category, idle_category = fitted(replace(rows, y=y)).report.estimator.bandwidth
    assert useful < 0.3 < 1.5 < idle
    assert useful_category < 0.4 < 1 < idle_category


def test_auto_searches_only_the_features_that_ask():
    bandwidth = fitted(table("even", 100, 2), bandwidth={"x0": 0.77, "x1": "auto"}).report.estimator.bandwidth
    assert bandwidth[0] == 0.77
    assert 0.05 < bandwidth[1] < 0.7


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "uniform"])
@pytest.mark.parametrize("degree", [0, 1, 3])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([[0], [1]], [1, 3]),
        ([[0, 5], [1, 2]], [1, 3]),
        ([[2], [2], [2]], [1, 2, 6]),
        ([[2, 0], [2, 1], [2, 3], [2, 4]], [1, 2, 6, 3]),
        ([[0], [1], [5], [9]], [0.1] * 4),
        ([[0, 1], [1, 7], [5, 2], [9, 9]], [0.1] * 4),
        ([[1e-90], [2e-90], [1e90]], [1e90, 0, -1e90]),
    ],
)
def test_auto_answers_on_degenerate_tables(kernel, degree, x, y):
    rows = Rows(np.array(x, dtype=float), np.array(y, dtype=float), None, (0,) * len(x[0]))
    fit = fitted(rows, degree, kernel=kernel)
    predicted, slack = fit.model.predict_matrix(rows.x).predictions, np.ptp(y) / 2 + 1e-15
    assert np.isfinite(fit.report.cv.mse)
    assert (np.abs(predicted - np.mean(y)) <= 2 * slack).all()


def test_an_optimum_at_the_edge_is_noticed():
    rows = table("even", 100, 1)
    zigzag = Rows(np.arange(100.0)[:, None], (-1.0) ** np.arange(100), None, (0,))
    assert "optimum_at_bound" not in codes(fitted(rows))
    assert "optimum_at_bound" in codes(fitted(zigzag, 1))


def test_kernels_and_degrees_are_chosen_by_their_own_errors():
    rows, kernels = table("even", 100, 1), ["uniform", "gaussian"]
    fit = fitted(rows, Grid([1, 3]), LOO, kernel=SmoothingKernelGrid(kernels))
    alone = {(k, d): fitted(rows, d, LOO, kernel=k).report.cv.mse for k in kernels for d in (1, 3)}
    assert (fit.report.estimator.kernel, fit.report.estimator.degree) == min(alone, key=alone.get)
    assert fit.report.cv.mse == min(alone.values())


def test_a_search_past_the_budget_is_estimated_and_says_so():
    rows, shares = table("even", 3_000, 2), []
    with using(Runtime(time_budget=0.3, progress=shares.append)):
        report = fitted(rows).report
    exact = fitted(rows, 0, LOO, bandwidth=report.estimator.bandwidth).report
    assert "of the 3,000 held-out rows" in report.cv.estimate
    assert exact.cv.estimate is None
    assert report.cv.mse == pytest.approx(exact.cv.mse, rel=0.1)
    assert exact.cv.mse < 0.11
    assert len(set(shares)) > 30
    assert (np.diff(shares) >= 0).all()


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_long_line_is_searched_in_bins_and_scored_exactly(kernel):
    rows = table("even", 25_000, 1)
    report = fitted(rows, 1, kernel=kernel).report
    nearby = Grid([report.estimator.bandwidth[0] * factor for factor in (0.7, 1, 1.4)])
    errors = [candidate.error for candidate in fitted(rows, 1, kernel=kernel, bandwidth=nearby).cv.candidates]
    assert "binned" in report.cv.estimate
    assert report.cv.mse == pytest.approx(errors[1], rel=1e-9)
    assert report.cv.mse <= min(errors) * 1.0001


def test_work_past_the_limits_is_refused_before_it_starts():
    with using(Runtime(time_budget=0.1, time_limit=0.1)), pytest.raises(BudgetError, match="needs limits of about"):
        fitted(table("even", 5_000, 3), bandwidth=Range(0.1, 1, 500))
    with pytest.raises(BudgetError, match="degree 3 in 20 numeric features"):
        fitted(table("even", 50, 20), 3)


@pytest.mark.parametrize("bandwidth", ["auto", Range(0.1, 1, 6)])
def test_a_cluster_gives_the_same_fit_and_is_sent_the_rows_once(bandwidth):
    rows, sent = table("even", 750, 2), []

    def cluster(function, shared, items):
        sent.append(shared)
        function, shared, items = pickle.loads(pickle.dumps((function, shared, items)))
        with using(Runtime(threads=1)):
            return [function(shared, item) for item in items]

    with using(Runtime(cluster=cluster, cluster_seconds=0.01)):
        spread = fitted(rows, bandwidth=bandwidth).report
    assert spread == fitted(rows, bandwidth=bandwidth).report
    assert 1 <= len(set(map(id, sent))) <= 2


def test_compact_windows_widen_to_reach_a_lonely_row():
    generator = np.random.default_rng(0)
    a, b = generator.uniform(0, 6, (2, 35))
    a[0] = 16
    columns = {"a": a, "b": b, "y": a + b + generator.normal(size=35)}
    auto, wide = (
        fit(
            columns,
            FitSpec(
                target="y", estimator=NadarayaWatson(kernel="epanechnikov", bandwidth=bandwidth), cv=CrossValidation()
            ),
        )
        for bandwidth in ("auto", [10.5, 3.0])
    )
    assert auto.report.cv.mse <= wide.report.cv.mse


@pytest.mark.parametrize(("degree", "count"), [(0, 200), (1, 400)])
def test_auto_finds_the_one_feature_of_many_that_wiggles(degree, count):
    generator = np.random.default_rng(0)
    x = generator.uniform(-2, 2, (count, 20))
    rows = Rows(x, np.sin(5 * x[:, 7]) + generator.normal(0, 0.2, count), None, (0,) * 20)
    report = fitted(rows, degree).report
    assert np.argmin(report.estimator.bandwidth) == 7
    assert np.median(report.estimator.bandwidth) > 10
    assert report.cv.mse < 0.1
