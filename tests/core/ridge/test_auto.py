import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelwright.core.fitting import fit
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import (
    BandwidthGrid,
    CrossValidation,
    Descent,
    FitSpec,
    Grid,
    KernelRidge,
    Range,
    RidgeKernelGrid,
)
from tests.core.ridge import oracle
from tests.core.ridge.oracle import KERNELS, SHAPES, fitted, queries, table


def true_error(outcome, rows):
    return np.mean((outcome.predictor.predict(rows.x) - oracle.curve(rows.x)) ** 2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["gaussian", "matern32"])
def test_auto_is_as_good_as_a_fine_grid(shape, kernel):
    rows = table(120, 1, shape)
    grid = fitted(rows, "loo", kernel=kernel, bandwidth=Range(0.01, 20, 40), ridge=Range(1e-7, 100, 60))
    assert fitted(rows, "loo", kernel=kernel).candidates.error <= 1.002 * grid.candidates.error


@pytest.mark.parametrize("kernel", [name for name in KERNELS if name != "periodic"])  # A period has units.
@pytest.mark.parametrize(("count", "width"), [(230, 1), (90, 3)])
def test_auto_is_the_same_in_any_units_origin_and_order(kernel, count, width):
    rows, units = table(count, width, "tied", weighted=True), np.array([1e-6, 1e5, 3])[:width]
    moved = replace(rows, x=(rows.x + 1e4) * units, y=1e9 + 1e3 * rows.y, weights=7 * rows.w)
    plain, other = (fitted(each, "loo", kernel=kernel) for each in (rows, moved.take(np.arange(count)[::-1])))
    assert other.candidates.error == pytest.approx(1e6 * plain.candidates.error, rel=1e-4)
    assert_allclose((other.predictor.predict(moved.x) - 1e9) / 1e3, plain.predictor.predict(rows.x), atol=2e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cv", ["loo", "kfold", "forward"])
@pytest.mark.parametrize("descent", [None, Descent()])
def test_auto_copes_with_degenerate_tables(kernel, cv, descent):
    rows, tuned = table(12, 2), lambda rows: fitted(rows, cv, kernel=kernel, descent=descent)
    flat = tuned(replace(rows, y=np.full(12, 0.1)))
    assert_allclose(flat.predictor.predict(queries(rows)), 0.1)
    assert_allclose(tuned(replace(rows, x=np.full((12, 2), 0.3))).predictor.predict(rows.x), rows.mean)
    assert np.isfinite(tuned(rows.take(slice(2))).predictor.predict(rows.x)).all()


def test_a_constant_feature_changes_little():
    rows = table(100, 1)
    wider = replace(rows, x=np.column_stack([rows.x, np.full(100, 5.0)]), levels=(0, 0))
    assert fitted(wider, "loo").candidates.error == pytest.approx(fitted(rows, "loo").candidates.error, rel=1e-3)


def test_irrelevant_features_drop_out():
    rows = table(200, 5)
    rows = replace(rows, y=np.sin(3 * rows.x[:, 0]) + rows.y - oracle.curve(rows.x))
    each, shared = fitted(rows, "loo"), fitted(rows, "loo", gamma="auto")
    assert min(each.settings.bandwidth[1:]) > 10 * each.settings.bandwidth[0]
    assert len(set(shared.settings.bandwidth)) == 1
    assert each.candidates.error < 0.5 * shared.candidates.error


def test_a_given_bandwidth_stays_beside_an_automatic_one():
    assert fitted(table(60, 2), "loo", bandwidth={"x0": "auto", "x1": 0.7}).settings.bandwidth[1] == 0.7


def test_the_edge_of_a_search_is_noticed():
    def noticed(rows, **settings):
        notices = fit(
            {"x": rows.x[:, 0], "y": rows.y}, FitSpec(target="y", estimator=KernelRidge(**settings))
        ).report.notices
        return " ".join(notice.detail for notice in notices)

    rows = table(60, 1, noise=0)
    assert "best ridge" in noticed(rows, bandwidth=0.7)
    assert "best bandwidth" in noticed(replace(rows, y=rows.x[:, 0]), kernel="matern12", ridge=1e-12)
    assert not noticed(table(200, 1, seed=2))
    assert not noticed(replace(rows, y=np.full(60, 0.1)))


def test_a_grid_of_kernels_and_degrees_finds_a_cubic():
    rows, kernels = table(60, 1, noise=0.01), RidgeKernelGrid(["linear", "matern12", "polynomial"])
    rows = replace(rows, y=rows.x[:, 0] ** 3 + rows.y - oracle.curve(rows.x))
    chosen = fitted(rows, "loo", kernel=kernels, degree=Grid([2, 3])).settings
    assert (chosen.kernel, chosen.degree) == ("polynomial", 3)


def test_early_stopping_is_tuned():
    rows = table(80, 1)
    outcome = fitted(rows, "kfold", bandwidth=0.15, ridge=0, descent=Descent())
    assert 1 < outcome.settings.descent.steps < 100_000
    assert true_error(outcome, rows) < 0.02


@pytest.mark.parametrize("cv", ["loo", "kfold", "forward"])
def test_a_search_past_the_budget_estimates_and_says_so(cv):
    rows, shares = table(4_000, 3), []
    with using(Runtime(time_budget=0.2, progress=shares.append)):
        outcome = fitted(rows, cv, kernel="matern52")
    assert not outcome.solver.exact
    assert "of the 4,000 rows" in outcome.estimate
    assert true_error(outcome, rows) < 0.01
    assert len(set(shares)) > 30


def test_a_cluster_scores_the_same_candidates():
    rows, cv, sizes = table(100, 3), CrossValidation(scheme="kfold"), []

    def cluster(function, shared, items):
        sizes.append(len(items))
        function, shared, items = pickle.loads(pickle.dumps((function, shared, items)))
        return [function(shared, item) for item in items]

    expected = fitted(rows, cv, gamma=Range(0.01, 1, 8)).candidates.errors
    with using(Runtime(cluster=cluster, cluster_seconds=0)):
        assert_allclose(fitted(rows, cv, gamma=Range(0.01, 1, 8)).candidates.errors, expected)
    assert sizes == [8]


@pytest.mark.parametrize(
    ("cv", "shape", "settings"),
    [("kfold", "heavy-tailed", {}), ("loo", "uniform", {"ridge_per_row": "auto"})],
)
def test_auto_at_full_rank_settles_the_ridge_without_its_path(cv, shape, settings):
    rows = table(600, 4, shape, weighted=True)
    outcome, scale = fitted(rows, cv, kernel="matern32", **settings), len(rows) if settings else 1
    found, name = outcome.settings, next(iter(settings), "ridge")
    around = BandwidthGrid([[factor * each for each in found.bandwidth] for factor in (0.7, 1, 1.4)])
    ridges = Grid([factor * found.ridge / scale for factor in (0.1, 0.3, 0.6, 1, 1.7, 3, 10)])
    errors = fitted(rows, cv, kernel="matern32", bandwidth=around, **{name: ridges}).candidates.errors
    assert len(outcome.candidates.errors) < 30
    assert outcome.candidates.error == pytest.approx(errors[10], rel=1e-9)
    assert outcome.candidates.error <= 1.001 * errors.min()
    assert outcome.searched[0, -1] < found.ridge / scale < outcome.searched[1, -1]


def test_a_few_noisy_rows_choose_the_bandwidth_only_under_a_named_scheme():
    named, left_open = [], []
    for seed in range(8):
        generator = np.random.default_rng(seed)
        x = generator.uniform(0, 10, 200)
        data = {"x": x, "y": generator.normal(size=200) * (0.3 + 4 * np.exp(-x))}
        for dfs, cv in (named, CrossValidation(scheme="loo")), (left_open, None):
            dfs.append(
                fit(data, FitSpec(target="y", estimator=KernelRidge(), family="gaussian", cv=cv)).report.effective_df
            )
    assert max(left_open) < 15 < 50 < max(named)


def test_a_real_ripple_is_kept_beside_a_trend():
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 1, 300)
    data = {"x": x, "y": np.sin(4 * x) + 0.25 * np.sin(150 * x) + generator.normal(0, 0.2, 300)}
    assert fit(data, FitSpec(target="y", estimator=KernelRidge())).report.cv.mse < 0.2**2 + 0.25**2 / 4
