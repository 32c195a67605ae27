"""Skew, wild rows, codes for missing values, uneven noise and weights."""

import numpy as np
import pytest
from scipy import stats

from kernelwright.core.fitting import fit
from kernelwright.core.spec import FitSpec, Interval, KernelRidge, LocalPolynomial, NadarayaWatson

KINDS = [None, NadarayaWatson(), LocalPolynomial(), KernelRidge()]
each_kind = pytest.mark.parametrize("estimator", KINDS, ids=lambda kind: getattr(kind, "kind", None))
GRID = np.linspace(0.02, 0.98, 50)


def drawn(size, seed=0):
    generator = np.random.default_rng(seed)
    return generator, generator.random(size)


@each_kind
def test_quantiles_follow_a_skewed_target_and_never_cross(estimator):
    generator, x = drawn(1_500)
    table = {"x": x, "y": np.exp(3 * x) * generator.gamma(2, 0.5, 1_500)}
    model, probabilities = fit(table, FitSpec(target="y", estimator=estimator)).model, [0.001, 0.05, 0.5, 0.95, 0.999]
    found = np.array([*model.predict({"x": GRID}, quantiles=probabilities).quantiles.values()])
    assert found.min() >= 0
    assert (np.diff(found, axis=0) >= 0).all()
    shares = stats.gamma(2, scale=0.5).cdf(found / np.exp(3 * GRID)).mean(axis=1)
    assert (np.abs(shares - probabilities) < 3 * stats.bernoulli(probabilities).std() / 1_500**0.5).all()


def test_a_target_of_noughts_and_ones_stays_between_them():
    generator, x = drawn(200)
    model = fit({"x": x, "y": 1.0 * (generator.random(200) < x**3)}, FitSpec(target="y")).model
    for kind in "confidence", "prediction":
        answer = model.predict({"x": np.linspace(-1, 2, 50)}, Interval(kind=kind))
        assert 0 <= answer.lower.min() <= answer.upper.max() <= 1


@pytest.mark.parametrize("estimator", KINDS, ids=lambda kind: getattr(kind, "kind", None))
@pytest.mark.parametrize("seed", range(3))
def test_wild_rows_are_named_and_do_not_bend_the_curve(estimator, seed):
    generator, x = drawn(300, seed)
    y, wild = np.sin(12 * x) + 0.3 * generator.normal(size=300), np.arange(7, 300, 20)
    y[wild] += generator.choice([-1, 1], 15) * generator.uniform(5, 40, 15)
    fitted = fit({"x": x, "y": y}, FitSpec(target="y", estimator=estimator, family=estimator and "robust"))
    assert (fitted.report.family, fitted.report.wild_rows) == ("robust", wild.tolist())
    assert np.std(fitted.model.predict({"x": GRID}).predictions - np.sin(12 * GRID)) < 0.13


def test_one_slipped_decimal_point_is_found():
    generator, x = drawn(48)
    y = 10 + 3 * x + 0.3 * generator.normal(size=48)
    y[11] *= 10
    assert fit({"x": x, "y": y}, FitSpec(target="y")).report.wild_rows == [11]


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_a_true_heavy_tail_still_adds_up(zeros, seed):
    generator, x = drawn(1_000, seed)
    y = (generator.random(1_000) >= zeros) * generator.lognormal(x, 1.5)
    predicted = fit({"x": x, "y": y}, FitSpec(target="y")).model.predict({"x": x}).predictions
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.06)


@pytest.mark.parametrize("code", [-200, -99.99, 9999])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_code_for_no_reading_is_missing(code, column):
    generator, x = drawn(200)
    table = {"x": x, "y": 1 + 2 * x + 0.05 * generator.normal(size=200)}
    table[column] = np.where(np.arange(200) % 8, table[column], code)
    fitted = fit(table, FitSpec(target="y"))
    assert "missing_code" in [notice.code for notice in fitted.report.notices]
    assert fitted.model.predict({"x": GRID}).predictions == pytest.approx(1 + 2 * GRID, abs=0.06)
    assert fit(table, FitSpec(target="y", missing_codes=[], family="gaussian")).report.rows.used == 200


@pytest.mark.parametrize("spike", [lambda y: y * (y > 50.5), lambda y: np.minimum(y, 51)], ids=["zero", "cap"])
def test_a_spike_at_zero_or_at_a_cap_is_data(spike):
    generator, x = drawn(200)
    report = fit({"x": x, "y": spike(50 + 2 * x + 0.1 * generator.normal(size=200))}, FitSpec(target="y")).report
    assert (report.rows.used, report.wild_rows) == (200, None)


def test_uneven_noise_is_not_taken_for_a_curve():
    for seed in range(8):
        generator, x = drawn(300, seed)
        fitted = fit({"x": x, "y": (0.05 + 3 * x**2) * generator.normal(size=300)}, FitSpec(target="y"))
        assert fitted.report.effective_df < 20


@each_kind
def test_the_counts_behind_means_narrow_the_band(estimator):
    generator, x = drawn(200)
    counts = generator.choice([1, 100], 200)
    table = {"x": x, "w": counts, "y": np.sin(6 * x) + generator.normal(size=200) / np.sqrt(counts)}
    widths = []
    for weights in "w", None:
        model = fit(table, FitSpec(target="y", features=["x"], weights=weights, estimator=estimator)).model
        answer = model.predict({"x": GRID}, Interval())
        widths.append(np.mean(answer.upper - answer.lower))
    assert widths[0] < 0.5 * widths[1]
