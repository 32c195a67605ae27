import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import Descent
from tests.core.ridge import oracle
from tests.core.ridge.oracle import KERNELS, SHAPES, fitted, kernel_of, queries, table


def assert_exact(rows, kernel="gaussian", *, bandwidth, ridge, intercept=True, **others):
    outcome, x = (
        fitted(rows, kernel=kernel, bandwidth=bandwidth, ridge=ridge, intercept=intercept, **others),
        queries(rows),
    )
    expected = oracle.smoother(kernel_of(rows, kernel, bandwidth), rows, x, ridge, intercept)
    assert outcome.solver.exact
    assert_allclose(outcome.predictor.predict(x), expected, rtol=1e-9, atol=1e-6 * rows.y.std())
    return outcome.solver


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "method"), [(1, None), (2, None), (201, "cholesky"), (202, "pivoted_cholesky")])
def test_every_kernel_is_exact(kernel, shape, count, method):
    rows = table(count, 2, shape, weighted=count % 2)
    for bandwidth in (1e-4, 0.7, 1e4) if kernel in oracle.RADIAL else (0.7, 1e4):
        if count > 1:
            assert_exact(
                rows, kernel, bandwidth=bandwidth, ridge=0.05, intercept=bandwidth != 0.7 or count > 201, method=method
            )
        else:
            assert fitted(rows, kernel=kernel, bandwidth=bandwidth, ridge=1).predictor.predict(rows.x) == pytest.approx(
                rows.y
            )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("levels", [3, 40])
def test_categories_lie_one_over_the_bandwidth_apart(kernel, levels):
    rows, settings = table(120, 3, levels=levels, weighted=True), {"bandwidth": [0.8, 1.1, 0.9], "ridge": 0.1}
    x = np.vstack([queries(rows), [0.3, 0.2, -1]])
    expected = oracle.smoother(kernel_of(rows, kernel, settings["bandwidth"]), rows, x, 0.1)
    assert_allclose(fitted(rows, kernel=kernel, **settings).predictor.predict(x), expected, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ridge", [1e-4, 1.0])
def test_low_rank_is_exact_in_gaps_and_corners(shape, ridge):
    bandwidth = 6 if shape == "heavy-tailed" else 2
    solver = assert_exact(table(1_200, 2, shape, weighted=True), bandwidth=bandwidth, ridge=ridge)
    # With a faint ridge, a factor that leaves gaps among the rows only preconditions the solve at full rank.
    assert solver.method == ("pivoted_cholesky" if solver.rank < 1_200 or ridge == 1 else "conjugate_gradients")


def test_a_few_more_centres_cover_the_gaps_of_a_large_table():
    rows = table(1_500, 2, "clustered")
    outcome, x = fitted(rows.take(np.arange(21_000) % 1_500), bandwidth=0.7, ridge=0.14), queries(rows)
    expected = oracle.smoother(kernel_of(rows, "gaussian", 0.7), rows, x, 0.01)
    assert_allclose(outcome.predictor.predict(x), expected, atol=1e-6 * rows.y.std())
    assert outcome.solver.exact
    assert outcome.solver.rank < 500


def test_low_rank_keeps_few_centres():
    assert assert_exact(table(1_000, 1), bandwidth=0.5, ridge=0.01).rank < 50


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("kernel", "bandwidth"), [("gaussian", 1.5), ("matern32", 2), ("gaussian", 1e-3)])
@pytest.mark.parametrize("method", ["cholesky", "conjugate_gradients"])
def test_both_methods_at_full_rank_are_exact(shape, kernel, bandwidth, method):
    rows = table(700, 5, shape, weighted=True)
    assert assert_exact(rows, kernel, bandwidth=bandwidth, ridge=0.3, method=method).method == method


def test_slow_conjugate_gradients_give_way_to_cholesky():
    assert assert_exact(table(4_000, 3), "matern52", bandwidth=1, ridge=1e-5).method == "cholesky"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("count", "width"), [(60, 3), (400, 1)])
def test_effective_df_is_the_trace_of_the_smoother(count, width, intercept):
    rows = table(count, width, weighted=True)
    hat = oracle.smoother(kernel_of(rows, "gaussian", 1), rows, rows.x, 0.1, intercept, y=np.eye(count))
    assert fitted(rows, "loo", bandwidth=1, ridge=0.1, intercept=intercept).effective_df == pytest.approx(hat.trace())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("count", "rank", "method"),
    [(900, 40, "nystrom"), (5_500, 40, "nystrom"), (5_500, 260, "nystrom_conjugate_gradients")],
)
def test_nystrom_is_the_best_fit_on_its_centres(shape, count, rank, method):
    rows, intercept = (
        table(count, 4, shape, weighted=shape == "tied"),
        shape != "uniform",
    )
    bandwidth = 0.2 if shape == "clustered" else 1.2
    outcome = fitted(rows, bandwidth=bandwidth, ridge=0.1, max_rank=rank, intercept=intercept)
    assert (outcome.solver.method, outcome.solver.exact) == (method, False)
    assert outcome.solver.rank <= rank
    kernel, expansion = kernel_of(rows, "gaussian", bandwidth), outcome.predictor.expansion
    expected, lowest = oracle.on_centres(kernel, rows, expansion.centres, rows.x, 0.1, intercept)
    predicted, beta = expansion.predict(rows.x), expansion.coefficients
    if method == "nystrom":
        assert_allclose(predicted, expected, atol=1e-6)
    penalty = 0.1 * beta @ kernel(expansion.centres, expansion.centres) @ beta
    assert rows.w @ (predicted - rows.y) ** 2 + penalty == pytest.approx(lowest, rel=2e-3)


def test_rows_unlike_the_sample_cost_few_more_passes():
    rows, passes = table(30_000, 4, "heavy-tailed"), []

    def cluster(function, shared, items):
        passes.append(len(shared.rows))
        return [function(shared, item) for item in items]

    with using(Runtime(cluster=cluster, cluster_seconds=0)):
        outcome = fitted(rows, bandwidth=4, ridge=1e-4, max_rank=400)
    kernel, expansion = kernel_of(rows, "gaussian", 4), outcome.predictor.expansion
    expected = oracle.on_centres(kernel, rows, expansion.centres, rows.x, 1e-4, True)[0]
    assert outcome.solver.method == "nystrom_conjugate_gradients"
    assert np.mean((expansion.predict(rows.x) - expected) ** 2) < 3e-3 * np.mean((rows.y - expected) ** 2)
    assert 2 <= passes.count(30_000) <= 6


@pytest.mark.parametrize("settings", [{"max_rank": 260, "ridge": 0.1}, {"max_rank": 60, "ridge": 0}])
def test_a_cluster_and_threads_change_nothing(settings):
    rows, sent = table(80_000, 4), []

    def cluster(function, shared, items):
        sent.append(shared)
        function, shared, items = pickle.loads(pickle.dumps((function, shared, items)))
        return [function(shared, item) for item in items]

    expected = fitted(rows, bandwidth=1.2, **settings).predictor.predict(rows.x[:50])
    with using(Runtime(threads=1, cluster=cluster, cluster_seconds=0)):
        assert_allclose(fitted(rows, bandwidth=1.2, **settings).predictor.predict(rows.x[:50]), expected, rtol=1e-9)
    assert len({id(shared) for shared in sent}) == 1


@pytest.mark.parametrize("runtime", [Runtime(memory=2**23), Runtime(time_budget=0.02)])
def test_a_fit_past_the_budget_says_that_it_is_not_exact(runtime):
    rows = table(1_500, 3)
    with using(runtime):
        outcome = fitted(rows, kernel="matern52", bandwidth=2, ridge=0.1)
    assert not outcome.solver.exact
    assert np.mean((outcome.predictor.predict(rows.x) - oracle.curve(rows.x)) ** 2) < 0.02


def test_low_rank_is_exact_where_the_kernel_matrix_does_not_fit():
    rows = table(5_200, 1, "tied")
    with using(Runtime(memory=2**25)):
        outcome = fitted(rows, bandwidth=0.5, ridge=0.1)
    places, groups, counts = np.unique(rows.x, return_inverse=True, return_counts=True)
    merged = replace(rows, x=places[:, None], y=np.bincount(groups.ravel(), rows.y) / counts, weights=1.0 * counts)
    expected = oracle.smoother(kernel_of(rows, "gaussian", 0.5), merged, queries(rows), 0.1)
    assert outcome.solver.exact
    assert_allclose(outcome.predictor.predict(queries(rows)), expected, atol=1e-6)


@pytest.mark.parametrize("runtime", [Runtime(memory=2**16), Runtime(time_budget=1e-4, time_limit=1e-4)])
def test_an_impossible_fit_is_refused(runtime):
    with using(runtime), pytest.raises(BudgetError, match="needs limits of about"):
        fitted(table(3_000, 3), bandwidth=1, ridge=1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_integer_weights_are_repeated_rows(kernel):
    rows, settings = table(50, 2, weighted=True), {"kernel": kernel, "bandwidth": 0.8, "ridge": 0.2}
    repeated = replace(rows.take(np.repeat(np.arange(50), rows.w.astype(int))), weights=None)
    assert_allclose(
        *(fitted(each, **settings).predictor.predict(queries(rows)) for each in (rows, repeated)), atol=1e-9
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("levels", [0, 3, 40])
def test_slopes_are_finite_differences(kernel, levels):
    rows = table(150, 3, levels=levels)
    rows = replace(rows, x=rows.x * [1, 50, 1] + [0, 1e4, 0])
    curve, x = fitted(rows, kernel=kernel, bandwidth=[0.8, 60, 1], ridge=0.1).predictor, queries(rows)[60:]
    for column in range(3 - bool(levels)):
        nudge = 1e-6 * rows.scales[column] * np.eye(3)[column]
        expected = (curve.predict(x + nudge) - curve.predict(x - nudge)) / (2 * nudge[column])
        assert_allclose(curve.slopes(x)[:, column], expected, atol=1e-6 / rows.scales[column])


@pytest.mark.parametrize("intercept", [True, False])
def test_no_ridge_interpolates(intercept):
    rows = table(80, 2)
    assert_exact(rows, "matern32", bandwidth=1, ridge=0, intercept=intercept)
    twice = fitted(rows.take(np.arange(160) % 80), kernel="matern32", bandwidth=1, ridge=0, intercept=intercept)
    assert twice.solver.exact
    assert_allclose(twice.predictor.predict(rows.x), rows.y, atol=1e-7)


def test_no_ridge_is_least_squares_where_it_cannot_interpolate():
    rows = table(80, 2)
    outcome, design = fitted(rows, kernel="linear", bandwidth=1, ridge=0), np.column_stack([rows.x, np.ones(80)])
    assert_allclose(outcome.predictor.predict(rows.x), design @ np.linalg.lstsq(design, rows.y)[0])
    assert not outcome.solver.exact
    assert [notice.code for notice in outcome.notices] == ["not_interpolating"]


@pytest.mark.parametrize("kernel", ["gaussian", "matern12", "polynomial"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.3])
def test_descent_equals_its_steps(kernel, intercept, ridge):
    rows, x = table(40, 2, weighted=True), queries(table(40, 2))
    outcome = fitted(rows, kernel=kernel, bandwidth=1, ridge=ridge, intercept=intercept, descent=Descent(steps=150))
    size = outcome.settings.descent.step_size
    expected, losses = oracle.descended(kernel_of(rows, kernel, 1), rows, x, ridge, 150, size, intercept)
    assert_allclose(outcome.predictor.predict(x), expected, atol=1e-7)
    assert [loss.step for loss in outcome.loss_by_step] == list(range(1, 151))
    assert_allclose([loss.loss for loss in outcome.loss_by_step], losses, rtol=1e-8)


@pytest.mark.parametrize("cv", [None, "kfold"])
def test_an_unstable_step_is_refused_with_the_largest_stable_one(cv):
    rows, settings = table(40, 1), {"bandwidth": 1, "ridge": 0.1}
    with pytest.raises(InputError, match="unstable") as refusal:
        fitted(rows, cv, descent=Descent(steps=300, step_size=1.0), **settings)
    largest = float(str(refusal.value).split("one is ")[1].split(";")[0])
    fitted(rows, cv, descent=Descent(steps=300, step_size=largest), **settings)
    below, above = (
        oracle.descended(kernel_of(rows, "gaussian", 1), rows, rows.x, 0.1, 300, share * largest)[1]
        for share in (0.99, 1.01)
    )
    assert below[-1] < below[0]
    assert above[-1] > above[0]


@pytest.mark.parametrize("cv", [None, "loo"])
def test_an_overflowing_kernel_is_refused(cv):
    with pytest.raises(InputError, match="overflows"):
        fitted(table(20, 2), cv, kernel="polynomial", degree=10, bandwidth=1e-30, ridge=1)


@pytest.mark.parametrize(("ridge", "unit"), [(0.01, 1.0), (1e-3, 1e-80), (1e-5, 1.0)])
def test_a_factor_in_single_precision_is_refined_or_given_up(ridge, unit):
    rows = table(1_500, 3, weighted=True)
    solver = assert_exact(replace(rows, y=unit * rows.y), "matern32", bandwidth=1.0, ridge=ridge)
    assert solver.method == "cholesky"
