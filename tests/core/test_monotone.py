"""Features that are declared increasing or decreasing."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core.errors import InputError
from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import check, fit
from kernelwright.core.packing import pack, unpack
from kernelwright.core.spec import FitSpec, Interval, KernelRidge, LocalPolynomial, NadarayaWatson

RISING = FitSpec(target="y", monotone={"x": "increasing"})
WIGGLY = NadarayaWatson(bandwidth=0.02)


def doses(size=120, seed=0):
    generator = np.random.default_rng(seed)
    x, z = generator.random((2, size))
    truth = (1 + z) * np.tanh(12 * (x - 0.5))
    return {"x": x, "z": z, "y": truth + generator.normal(0, 0.4, size)}, truth


def textbook_isotonic(values, weights):
    """The max-min formula."""

    def mean(start, end):
        return np.average(values[start : end + 1], weights=weights[start : end + 1])

    return [max(min(mean(a, b) for b in range(at, len(values))) for a in range(at + 1)) for at in range(len(values))]


@pytest.mark.parametrize("estimator", [None, WIGGLY, LocalPolynomial(), KernelRidge(bandwidth=0.1, ridge=0.1)])
@pytest.mark.parametrize("features", [["x"], ["x", "z"]])
def test_the_curve_never_falls_in_or_beyond_the_data(estimator, features):
    model = fit(doses()[0], replace(RISING, estimator=estimator, features=features)).model
    x, z = np.meshgrid(np.linspace(-2, 3, 400), np.linspace(-0.5, 1.5, 7))
    predicted = model.predict({"x": x.ravel(), "z": z.ravel()}).predictions.reshape(x.shape)
    assert np.diff(predicted).min() > -1e-12
    assert predicted[3, 235] - predicted[3, 165] > 2


def test_it_is_the_isotonic_regression_of_the_free_fit():
    table, spec = doses()[0], replace(RISING, estimator=NadarayaWatson(bandwidth=[0.03, 0.2]))
    model, free = fit(table, spec).model, fit(table, replace(spec, monotone=None)).model
    (axis,) = model.predictor.axes
    line = {"x": axis.knots, "z": np.full(len(axis.knots), 0.3)}
    values = free.predict(line).predictions
    assert np.diff(values).min() < -0.05
    expected = textbook_isotonic(values, axis.weights(np.array([[0, 0.3]]))[0])
    assert model.predict(line).predictions == pytest.approx(expected, abs=1e-9)


def test_several_features_hold_together():
    generator = np.random.default_rng(0)
    a, b, c = generator.random((3, 200))
    spec = FitSpec(
        target="y", monotone={"a": "increasing", "b": "decreasing"}, estimator=KernelRidge(bandwidth=0.2, ridge=0.01)
    )
    model = fit({"a": a, "b": b, "c": c, "y": a * c - b + generator.normal(0, 0.5, 200)}, spec).model
    queries = dict(zip("abc", generator.uniform(-0.2, 1.2, (3, 100)), strict=True))
    here = model.predict(queries).predictions
    assert (model.predict(queries | {"a": queries["a"] + 0.07}).predictions - here).min() > -1e-12
    assert (model.predict(queries | {"b": queries["b"] + 0.07}).predictions - here).max() < 1e-12
    assert np.ptp(here) > 1


def test_a_true_constraint_lowers_the_error_among_correlated_features():
    def table(seed):
        generator = np.random.default_rng(seed)
        x = generator.normal(size=200)
        z = x + generator.normal(0, 0.2, 200)
        return {"x": x, "z": z, "y": x + z + generator.normal(0, 0.3, 200)}

    spec = replace(RISING, estimator=KernelRidge(bandwidth=0.5, ridge=0.1))
    free, held = (fit(table(0), each, test=table(1)).report.test.rmse for each in (replace(spec, monotone=None), spec))
    assert held < free


@pytest.mark.parametrize("features", [["x"], ["x", "z"]])
def test_slopes_and_bounds_are_those_of_the_constrained_curve(features):
    spec = replace(RISING, estimator=KernelRidge(bandwidth=0.1, ridge=0.1), features=features)
    model, queries = fit(doses()[0], spec).model, doses(30, 1)[0]
    answer = model.predict(queries, Interval(), slopes=True)
    for name in features:
        above, below = (model.predict(queries | {name: queries[name] + step}).predictions for step in (1e-6, -1e-6))
        assert answer.slopes[name] == pytest.approx((above - below) / 2e-6, abs=1e-4)
    assert (answer.lower + answer.upper) / 2 == pytest.approx(answer.predictions)
    assert (answer.lower_slopes["x"] < answer.upper_slopes["x"]).all()


@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
def test_the_held_out_error_is_near_that_of_real_refits_even_if_the_direction_is_wrong(direction):
    table = doses(80)[0]
    fitted = fit(table, FitSpec(target="y", monotone={"x": direction}, estimator=KernelRidge()))
    spec, residuals = FitSpec(target="y", estimator=estimator_of(fitted.report.estimator)), []
    for row in range(80):
        model = fit({name: np.delete(column, row) for name, column in table.items()}, spec).model
        residuals.append(table["y"][row] - model.predict(table).predictions[row])
    assert fitted.report.held_out.rows.rmse == pytest.approx(np.sqrt(np.mean(np.square(residuals))), rel=0.1)


def test_it_is_the_same_when_stored_sent_back_or_in_other_units():
    table = doses()[0]
    fitted, moved = fit(table, RISING), table | {"x": 1e4 - 50 * table["x"], "z": 3 + table["z"] / 100}
    expected = fitted.model.predict(table).predictions
    again = fit(table, FitSpec(target="y", estimator=estimator_of(fitted.report.estimator))).model
    assert unpack(*pack(fitted.model)).predict(table).predictions == pytest.approx(expected)
    assert again.predict(table).predictions == pytest.approx(expected, abs=1e-4)
    falling = fit(moved, replace(RISING, monotone={"x": "decreasing"})).model
    assert falling.predict(moved).predictions == pytest.approx(expected, abs=0.05)


def test_probabilities_counts_and_several_targets_hold_too():
    table, grid = doses(150)[0], {"x": np.linspace(0, 1, 200), "z": np.full(200, 0.5)}
    loose = KernelRidge(bandwidth=0.05, ridge=0.1)
    answers = [
        fit(table | {"y": np.where(table["y"] > 1, "yes", "no").tolist()}, RISING).model.predict(grid),
        fit(table | {"y": np.exp(table["y"]).round()}, replace(RISING, family="poisson")).model.predict(grid),
        fit(table | {"v": table["y"] ** 3}, replace(RISING, target=["y", "v"], estimator=loose))
        .model.predict(grid)
        .targets["v"],
    ]
    for answer in answers:
        assert np.diff(answer.predictions).min() > -1e-12
        assert np.ptp(answer.predictions) > 0.3


@pytest.mark.parametrize(
    ("monotone", "target", "message"),
    [({"xx": "increasing"}, "y", "xx"), ({"kind": "increasing"}, "y", "no order"), (RISING.monotone, "kind", "two")],
)
def test_what_has_no_order_is_refused_before_the_fit(monotone, target, message):
    with pytest.raises(InputError, match=message):
        check(doses()[0] | {"kind": ["a", "b", "c"] * 40}, FitSpec(target=target, monotone=monotone))


@pytest.mark.parametrize("features", [["dose"], ["dose", "z"]])
def test_doses_spaced_by_powers_lose_nothing(features):
    generator, dose = np.random.default_rng(0), np.repeat([0, 0.01, 0.1, 1, 10, 100, 1000], 24)
    z, other = generator.random((2, len(dose)))
    truth = 100 * dose / (dose + 0.3) + 5 * z + 5 * other
    table = {"dose": dose, "z": z, "other": other, "y": truth + generator.normal(size=len(dose))}
    model = fit(table, FitSpec(target="y", monotone=dict.fromkeys(features, "increasing"))).model
    assert np.std(model.predict(table).predictions - truth) < 0.5


def test_an_empty_window_stays_unanswered_and_moves_nothing():
    x = np.append(np.linspace(0, 1, 50), np.linspace(3, 4, 50))
    estimator = NadarayaWatson(kernel="epanechnikov", bandwidth=0.2)
    answer = fit({"x": x, "y": x + 50 * (x > 2)}, replace(RISING, estimator=estimator)).model.predict({"x": [0.5, 2]})
    assert answer.predictions == pytest.approx([0.5, np.nan], abs=1e-3, nan_ok=True)
    assert answer.flags["empty_window"].tolist() == [1]


def test_a_constant_feature_may_be_declared():
    table = doses()[0] | {"c": np.ones(120)}
    spec = FitSpec(target="y", estimator=KernelRidge(bandwidth=0.2, ridge=1))
    free, held = (fit(table, replace(spec, monotone=each)).model for each in (None, {"c": "increasing"}))
    assert held.predict(table).predictions == pytest.approx(free.predict(table).predictions, abs=1e-3)
