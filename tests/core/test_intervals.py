"""Intervals hold what they claim to, and follow the noise."""

import numpy as np
import pytest

from kernelwright.core.fitting import fit
from kernelwright.core.inference.noise import estimate_noise
from kernelwright.core.spec import FitSpec, Interval, KernelLogistic, KernelRidge, NadarayaWatson
from tests.core.simulations import ESTIMATORS, SIMULATIONS, coverage

each_kind = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def fan(rows=300):
    generator = np.random.default_rng(0)
    x = generator.random(rows)
    return {"x": x, "y": np.sin(5 * x) + (0.05 + 0.5 * x) * generator.normal(size=rows)}


@each_kind
def test_tuned_intervals_cover_about_as_often_as_they_say(estimator):
    confidence, prediction = np.mean([coverage(name, estimator, runs=3) for name in SIMULATIONS], axis=0)
    assert 0.92 <= confidence <= 0.985
    assert 0.92 <= prediction <= 0.985


@pytest.mark.parametrize("estimator", [None, *ESTIMATORS.values()], ids=["default", *ESTIMATORS])
@pytest.mark.parametrize("name", ["line", "few rows"])
def test_the_hardest_simulations_are_covered_each_on_its_own(estimator, name):
    assert coverage(name, estimator, runs=24)[0] >= 0.915


@each_kind
def test_intervals_nest_and_widen_with_the_noise(estimator):
    model, x = fit(fan(), FitSpec(target="y", estimator=estimator)).model, {"x": [0.3, 0.5, 0.9]}
    kinds = Interval(level=0.5), Interval(), Interval(kind="prediction")
    half, most, new = (model.predict(x, kind) for kind in kinds)
    ordered = [new.lower, most.lower, half.lower, half.predictions, half.upper, most.upper, new.upper]
    assert (np.diff(ordered, axis=0) >= 0).all()
    assert new.upper - new.lower == pytest.approx(2 * 1.96 * np.array([0.2, 0.3, 0.5]), rel=0.35)


@each_kind
def test_intervals_follow_the_units(estimator):
    table, x, spec = fan(), np.linspace(0.1, 0.9, 9), FitSpec(target="y", estimator=estimator)
    plain = fit(table, spec).model.predict({"x": x}, Interval())
    moved = fit({"x": 1e6 + 50 * table["x"], "y": 7 + 1e-4 * table["y"]}, spec).model
    assert (moved.predict({"x": 1e6 + 50 * x}, Interval()).upper - 7) * 1e4 == pytest.approx(plain.upper, abs=5e-3)


def test_a_classifier_bounds_its_probability():
    table = fan(60)
    model = fit(table | {"y": table["y"] > 0}, FitSpec(target="y", estimator=KernelLogistic(gamma=1, ridge=1))).model
    answer = model.predict({"x": [0.5]}, Interval())
    assert 0 < answer.lower < answer.predictions < answer.upper < 1


def test_even_noise_gets_one_level():
    generator = np.random.default_rng(0)
    noise = estimate_noise(generator.random((500, 5)), 2 * generator.normal(size=500), [False] * 5, 500)
    assert noise.factors == ()
    assert noise.level == pytest.approx(4, rel=0.15)


def test_noise_is_traced_to_the_features_that_change_it():
    generator = np.random.default_rng(0)
    x = np.column_stack([generator.random(4_000), generator.integers(0, 2, 4_000), generator.random(4_000)])
    deviation = (0.5 + x[:, 2]) * (1 + 2 * x[:, 1])
    noise = estimate_noise(x, deviation * generator.normal(size=4_000), [False, True, False], 4_000)
    assert {factor.column for factor in noise.factors} == {1, 2}
    assert np.abs(np.sqrt(noise.variance(x)) / deviation - 1).mean() < 0.06


@each_kind
@pytest.mark.parametrize("features", [1, 2])
def test_intervals_allow_for_what_a_gap_may_hide(estimator, features):
    generator = np.random.default_rng(0)
    x = np.column_stack([np.arange(400.0), generator.random(400)])[:, :features]
    y, gap = np.sin(x[:, 0] / 8) + 0.05 * generator.normal(size=400), np.abs(x[:, 0] - 200) < 30
    table = {f"x{position}": column[~gap] for position, column in enumerate(x.T)} | {"y": y[~gap]}
    answer = fit(table, FitSpec(target="y", estimator=estimator)).model.predict_matrix(x, Interval(kind="prediction"))
    assert np.mean(((answer.lower < y) & (y < answer.upper))[gap]) > 0.85
    assert np.median(answer.upper - answer.lower) < 0.3


def test_a_fit_that_passes_through_its_rows_still_has_intervals():
    y = np.random.default_rng(0).normal(size=500)
    estimator = NadarayaWatson(bandwidth=0.1)
    model = fit({"x": np.arange(500), "y": y}, FitSpec(target="y", estimator=estimator)).model
    answer = model.predict({"x": [250]}, Interval())
    assert answer.upper - answer.lower == pytest.approx(2 * 1.96, rel=0.15)


def test_a_few_rows_pay_for_the_freedom_that_their_fit_uses():
    generator, shares = np.random.default_rng(0), []
    for _ in range(40):
        x = generator.random(6)
        model = fit(
            {"x": x, "y": 2 * x + 0.3 * generator.normal(size=6)}, FitSpec(target="y", estimator=KernelRidge())
        ).model
        new = generator.uniform(x.min(), x.max(), 100)
        answer, y = model.predict({"x": new}, Interval(kind="prediction")), 2 * new + 0.3 * generator.normal(size=100)
        shares.append(np.mean((answer.lower < y) & (y < answer.upper)))
    assert np.mean(shares) > 0.85
