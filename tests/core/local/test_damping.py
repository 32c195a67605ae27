"""A tuned polynomial away from its rows."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.data.rows import Rows
from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import fit
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Validator, arranged
from kernelwright.core.packing import pack, unpack
from kernelwright.core.spec import FitSpec, Grid, Interval, LocalPolynomial
from tests.core.local import oracle
from tests.core.local.tables import curve_of, fitted, sent_back, table
from tests.core.local.test_validation import SCHEMES, folds_of


def with_gaps(seed):
    """A random walk, of which three stretches were seen."""
    rng = np.random.default_rng(seed)
    x = np.r_[0:200, 320:500, 620:720]
    return Rows(x[:, None] * 1.0, rng.normal(0, 0.006, 720).cumsum()[x] + rng.normal(0, 0.01, len(x)), None, (0,))


def formula(rows, queries, degree, bandwidth):
    """With each query's share of the polynomial's correction."""
    predicted, shares = [], []
    for query in queries:
        (plain, _), (mean, _) = (oracle.parts(rows, query, "gaussian", each, bandwidth) for each in (degree, 0))
        excess = max(np.log(plain @ plain / 2), 0)
        shares.append(np.exp(-(1 + mean @ mean) / 2 * excess**2 / (excess + 0.25)))
        predicted.append((mean + shares[-1] * (plain - mean)) @ rows.y)
    return np.array(predicted), np.array(shares)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("settings", [{}, {"span": "auto"}, {"criterion": "aicc"}])
def test_a_tuned_fit_stays_near_the_rows_beside_a_gap(seed, degree, settings):
    rows = with_gaps(seed)
    model = fitted(rows, degree, **settings).model
    for low, high in (199, 320), (499, 620):
        beside = rows.y[(low - 20 < rows.x[:, 0]) & (rows.x[:, 0] < high + 20)]
        predicted = model.predict_matrix(np.linspace(low, high, 300)[:, None]).predictions
        assert beside.min() - 0.05 < predicted.min() <= predicted.max() < beside.max() + 0.05


def test_a_fixed_bandwidth_is_the_formula_and_a_tuned_fit_comes_back_the_same():
    rows, x = with_gaps(0), np.arange(720.0)[:, None]
    tuned = fitted(rows, 1)
    predicted, bandwidth = tuned.model.predict_matrix(x).predictions, tuned.report.estimator.bandwidth
    for model in sent_back(rows, tuned.report).model, unpack(*pack(tuned.model)):
        np.testing.assert_array_equal(model.predict_matrix(x).predictions, predicted)
    fixed = fitted(rows, 1, bandwidth=bandwidth).model.predict_matrix(x).predictions
    textbook, determined = oracle.predict(rows, x, "gaussian", 1, np.array(bandwidth))
    np.testing.assert_allclose(fixed[determined], textbook[determined], atol=1e-7)
    assert np.ptp(fixed) > 2 * np.ptp(predicted)
    among = rows.x[:, 0].astype(int)
    np.testing.assert_array_equal(predicted[among], fixed[among])


@pytest.mark.parametrize("features", [1, 2])
def test_merging_replicates_leaves_the_damping_as_it_was(features):
    rows = table("even", 500, features)
    rows = replace(rows, x=(rows.x * 3).round() / 3)
    tuned, x = fitted(rows, 1), 3 * table("even", 50, features).x - 4
    again = sent_back(rows, tuned.report).model.predict_matrix(x).predictions
    np.testing.assert_allclose(again, tuned.model.predict_matrix(x).predictions, atol=1e-5)


def test_a_fixed_fit_that_keeps_gaps_comes_back_undamped():
    rows = with_gaps(0)
    data = {"x": np.where(np.arange(len(rows)) % 50, rows.x[:, 0], np.nan), "y": rows.y}
    spec, x = FitSpec(target="y", missing="keep", estimator=LocalPolynomial(bandwidth=3.0)), {"x": [215.0, np.nan]}
    first = fit(data, spec)
    again = fit(data, replace(spec, estimator=estimator_of(first.report.estimator)))
    np.testing.assert_array_equal(again.model.predict(x).predictions, first.model.predict(x).predictions)


@pytest.mark.parametrize(("features", "degree"), [(1, 1), (1, 2), (2, 1)])
def test_values_and_slopes_follow_the_formula(features, degree):
    rows, x = table("even", 80 * features, features, weighted=True), 1.6 * table("even", 200, features).x - 1.2
    curve = replace(curve_of(rows, "gaussian", degree, 0.4), damped=True)
    expected, shares = formula(rows, x, degree, 0.4)
    assert shares.min() < 0.5 < np.mean(shares == 1) + 0.2
    np.testing.assert_allclose(curve.predict(x), expected, atol=1e-7)
    step = 1e-5 * np.eye(features)[0]
    differences = (curve.predict(x + step) - curve.predict(x - step)) / 2e-5
    np.testing.assert_allclose(curve.slopes(x)[:, 0], differences, atol=1e-4)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("features", "span"), [(1, None), (2, None), (1, 0.1)])
def test_held_out_predictions_equal_damped_refits(scheme, features, span):
    rows = table("even", 150, features, weighted=True)
    keys = np.random.default_rng(1).integers(0, 9, 150)  # Those of `folds_of`.
    rows.x[[5, np.flatnonzero(keys == 8)[-1]]] = [[-5], [9]]
    smoothing = Smoothing("tricube" if span else "gaussian", 1, np.full(features, 1.5), span, damped=True)
    validator = Validator(folds := arranged(folds_of(scheme, rows), smoothing.bandwidth))
    scored = validator.score(smoothing)
    textbook, found = scored.held_out, validator.damped(smoothing, scored).held_out
    assert np.nanmax(np.abs(found - textbook)) > 0.01
    for split in folds.splits():
        curve = replace(curve_of(folds.rows.take(folds.train(split)), smoothing.kernel, 1, 1.5), span=span, damped=True)
        np.testing.assert_allclose(found[split.repeat, split.held], curve.predict(folds.rows.x[split.held]), atol=1e-5)


def test_isolated_outliers_get_sober_answers_with_bounds():
    rows = table("even", 300, 1)
    rows.x[:3, 0] = -9, 12, 40
    answer = fitted(rows, 2).model.predict_matrix(np.linspace(-9, 40, 500)[:, None], Interval())
    assert np.abs(answer.predictions).max() < 2 * np.abs(rows.y).max()
    assert np.isfinite([answer.lower, answer.upper]).all()


def test_a_line_that_all_rows_share_carries_on_and_never_turns_back():
    rows = table("even", 200, 1)
    rows = replace(rows, y=rows.y - np.sin(2 * rows.x[:, 0]) + rows.x[:, 0])
    curve = replace(curve_of(rows, "gaussian", 1, 40.0), damped=True)
    assert curve.predict(np.array([[12.0]]))[0] == pytest.approx(12, abs=0.5)
    assert curve.predict(np.linspace(30, 100, 20)[:, None]).min() > 20


def test_the_held_out_errors_are_those_of_the_damped_fit():
    rows = table("even", 100, 1)
    rows.x[0] = 7
    result = fitted(rows, 2, bandwidth=Grid([0.6, 0.61]))
    bandwidth = result.report.estimator.bandwidth[0]
    refits = [formula(rows.take(np.arange(100) != row), rows.x[[row]], 2, bandwidth)[0][0] for row in range(100)]
    np.testing.assert_allclose(np.sort(result.model.residuals.predicted), np.sort(refits), atol=1e-6)
    assert result.report.held_out.rows.mse < result.report.cv.mse
