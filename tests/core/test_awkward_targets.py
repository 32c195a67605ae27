"""Skew, wild rows, codes for missing values, uneven noise and weights."""

import numpy as np
import pytest
from scipy import stats

from kernelwright.core.errors import InputError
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


@pytest.mark.parametrize("code", [-200, -99.99, 9999, 65535, np.array([998, 998, 999] * 66 + [998, 999])])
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


@each_kind
@pytest.mark.parametrize("levels", [[1.0, 2.0, 4.0, 8.0], [*"abcdef"]], ids=["doses", "labels"])
def test_intervals_cover_where_the_features_take_few_values(estimator, levels):
    generator = np.random.default_rng(0)
    cells = generator.integers(0, len(levels), 1_400)
    x, y = np.array(levels)[cells], cells + generator.normal(size=1_400)
    model = fit({"x": x[:400], "y": y[:400]}, FitSpec(target="y", estimator=estimator)).model
    answer = model.predict({"x": x[400:]}, Interval(kind="prediction"))
    assert np.mean((answer.lower < y[400:]) & (y[400:] < answer.upper)) == pytest.approx(0.95, abs=0.03)


def test_a_rare_label_or_a_corner_is_not_wild():
    generator, x = drawn(300)
    z, promotion, noise = generator.random(300), np.arange(300) < 3, generator.normal(size=300)
    corner = {"x": x, "z": z, "y": 10 + 100 * ((x > 0.85) & (z > 0.85)) + noise}
    labelled = {"x": x, "offer": np.where(promotion, "yes", "no"), "y": 10 * x + 200 * promotion + noise}
    assert [fit(table, FitSpec(target="y")).report.wild_rows for table in (corner, labelled)] == [None, None]


def test_the_largest_values_of_a_few_skewed_rows_are_not_wild():
    for seed in range(20):
        generator, x = drawn(60, seed)
        assert fit({"x": x, "y": generator.lognormal(x, 1.5)}, FitSpec(target="y")).report.wild_rows is None


def test_a_far_value_in_much_of_the_target_is_asked_about():
    generator, x = drawn(200)
    table = {"x": x, "y": np.where(generator.random(200) < 0.45, -100, 150 * x)}
    with pytest.raises(InputError, match=r"'y' holds -100 in 4\d% of the rows"):
        fit(table, FitSpec(target="y"))
    assert fit(table, FitSpec(target="y", missing_codes=[-100])).report.held_out.rows.r2 > 0.99


def test_bounds_follow_a_named_model_out_of_the_range_that_was_seen():
    generator, x = drawn(100)
    table = {"x": x, "y": 0.1 + 0.8 * x + 0.01 * generator.normal(size=100)}
    model = fit(table, FitSpec(target="y", estimator=KernelRidge(kernel="linear"))).model
    assert model.predict({"x": [2]}, quantiles=[0.5]).quantiles["0.5"] == pytest.approx(1.7, abs=0.03)
