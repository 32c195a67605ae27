"""An exposure multiplies the mean: in the fit, in its errors and in every answer."""

import numpy as np
import pytest
from scipy.optimize import minimize

from kernelwright.core import CrossValidation, FitSpec, InputError, Interval, KernelRidge, fit, pack, unpack

LINE = KernelRidge(kernel="linear", bandwidth=1, ridge=0.5)


def rate(x):
    return np.exp(1 + 0.8 * x)


def claims(rows, family="poisson", seed=0, years=(1, 30)):
    generator = np.random.default_rng(seed)
    x, years = generator.uniform(-1, 1, rows), np.exp(generator.uniform(*np.log(years), rows))
    mean = years * rate(x)
    y = generator.poisson(mean) if family == "poisson" else generator.gamma(5, mean / 5)
    return {"x": x, "years": years, "y": y.astype(float)}


def fitted(columns, tables=None, **fields):
    return fit(columns, FitSpec(**{"target": "y", "exposure": "years", "estimator": LINE} | fields), **tables or {})


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_equals_a_fit_with_the_log_of_the_exposure_as_an_offset(family):
    columns = claims(80, family) | {"w": np.linspace(0.5, 2, 80)}
    x, years, y, w = columns.values()

    def objective(theta):
        f = np.log(years) + theta[0] + theta[1] * x
        return w @ (np.exp(f) - y * f if family == "poisson" else y * np.exp(-f) + f) + 0.25 * theta[1] ** 2

    level, slope = minimize(objective, np.zeros(2), jac="cs", tol=1e-12).x
    result = fitted(columns, family=family, weights="w")
    answer = unpack(*pack(result.model)).predict(columns, slopes=True)
    assert (result.report.features, result.report.exposure) == (["x"], "years")
    assert answer.predictions == pytest.approx(years * np.exp(level + slope * x), rel=1e-6)
    assert answer.slopes["x"] == pytest.approx(slope * answer.predictions, rel=1e-6)


@pytest.mark.parametrize("cv", [None, CrossValidation()], ids=["fixed", "cross-validated"])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_intervals_cover_at_short_and_long_exposures(family, cv):
    model = fitted(claims(1_500, family), family=family, cv=cv).model
    for years in (2, 3), (20, 30), (200, 300):
        new = claims(2_000, family, 1, years)
        answer = model.predict(new, Interval(kind="prediction", level=0.9), quantiles=[0.05, 0.95])
        assert np.mean((answer.lower <= new["y"]) & (new["y"] <= answer.upper)) == pytest.approx(0.9, abs=0.05)
        assert answer.quantiles["0.95"] == pytest.approx(answer.upper)
    one, ten = (model.predict({"x": [0.5], "years": [years]}, Interval()) for years in (1, 10))
    assert one.lower[0] < rate(0.5) < one.upper[0]
    assert (ten.lower, ten.upper) == (pytest.approx(10 * one.lower), pytest.approx(10 * one.upper))


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_errors_are_in_the_targets_units(family):
    new = claims(300, family, 1)
    new["years"][0] = new["x"][1] = np.nan
    result = fitted(claims(300, family), {"test": new, "holdout": new}, family=family)
    report, errors = result.report, (result.model.predict(new).predictions - new["y"])[2:]
    assert report.test.rows.dropped == 2
    assert [report.test.mse, report.cv.mse, report.held_out.rows.mse] == pytest.approx([np.mean(errors**2)] * 3, 1e-5)
    assert report.held_out.rows.r2 == pytest.approx(report.test.r2, 1e-5)


def test_the_default_takes_counts_with_an_exposure_for_poisson():
    result, new = fitted(claims(200), estimator=None), claims(200, seed=1)
    assert result.report.family == "poisson"
    assert result.model.predict(new).predictions == pytest.approx(new["years"] * rate(new["x"]), rel=0.15)


def test_rows_without_an_exposure():
    columns = claims(50)
    columns["years"][:2], columns["y"][0] = [0, np.nan], 0
    result = fitted(columns)
    assert result.report.rows.dropped == 2
    answer = result.model.predict({"x": [0, 0, 0], "years": [1, 0, None]}, Interval(kind="prediction"))
    assert (answer.predictions[1], answer.lower[1], answer.upper[1]) == (0, 0, 0)
    assert np.isnan([answer.predictions[2], answer.upper[2]]).all()
    assert {flag: rows.tolist() for flag, rows in answer.flags.items()} == {"missing_input": [2]}
    rates = result.model.predict({"x": [0]})
    assert (rates.predictions[0], list(rates.flags)) == (answer.predictions[0], ["unit_exposure"])
    with pytest.raises(InputError, match="years"):
        result.model.score({"x": [0], "y": [1]})
    with pytest.raises(InputError, match="0 or more"):
        result.model.predict({"x": [0], "years": [-1]})


def test_an_exposure_may_be_a_feature_too():
    model = fitted(claims(100), features=["x", "years"]).model
    answer = model.predict({"x": [0, 0, 0], "years": [5, 5 - 1e-5, 5 + 1e-5]}, slopes=True)
    assert answer.slopes["years"][0] == pytest.approx(np.diff(answer.predictions[1:])[0] / 2e-5, rel=1e-6)


@pytest.mark.parametrize(
    ("years", "fields", "message"),
    [
        ([1, -1, 2], {}, "holds -1 in row 1"),
        ([1, 0, 2], {}, "is 0 in row 1"),
        (["a", "b", "a"], {}, "must hold numbers"),
        ([1, 1, 2], {"family": "gaussian"}, "needs the family"),
        ([1, 1, 2], {"exposure": "y"}, "is the target"),
    ],
)
def test_what_is_no_exposure_is_refused(years, fields, message):
    with pytest.raises(InputError, match=message):
        fitted({"x": [0, 1, 2], "years": years, "y": [1, 2, 3]}, **fields)
