"""A list of targets gives what each would alone."""

from dataclasses import replace

import numpy as np
import pytest

from kernelwright.core import (
    CrossValidation,
    FitSpec,
    Grid,
    InputError,
    Interval,
    KernelLogistic,
    KernelRidge,
    NadarayaWatson,
    fit,
    pack,
    unpack,
)
from kernelwright.core.ridge import many_hat

NAMES = [f"y{at}" for at in range(6)]
RIDGES = Grid([1e-3, 0.03, 1, 30])


def table(rows=120, features=3, seed=0):
    """The targets differ in their noise, smoothness, units and origin."""
    generator = np.random.default_rng(seed)
    x = generator.uniform(-2, 2, (rows, features))
    columns = {f"x{at}": column for at, column in enumerate(x.T)} | {"w": generator.uniform(0.5, 2, rows)}
    for at, name in enumerate(NAMES):
        curve = np.sin((1 + at % 3) * x[:, at % features])
        columns[name] = 10.0**at * (at + curve + 0.02 * 2.5**at * generator.normal(size=rows))
    return columns


def assert_as_alone(columns, spec, queries, **tables):
    together = fit(columns, spec, **tables)
    answer = unpack(*pack(together.model)).predict(queries, Interval(kind="prediction"), slopes=True)
    assert list(answer.targets) == list(together.report.targets) == spec.target
    assert answer.predictions is answer.targets[spec.target[0]].predictions
    for name in spec.target:
        alone = fit(columns, replace(spec, target=name, features=together.report.features), **tables)
        own, report = answer.targets[name], together.report.targets[name]
        expected, spread = (
            alone.model.predict(queries, Interval(kind="prediction"), slopes=True),
            np.nanstd(columns[name]),
        )
        assert report.rows == alone.report.rows
        assert report.estimator.bandwidth == alone.report.estimator.bandwidth
        assert report.estimator.ridge == (
            alone.report.estimator.ridge and pytest.approx(alone.report.estimator.ridge, 1e-4)
        )
        assert own.predictions == pytest.approx(expected.predictions, abs=1e-5 * spread)
        assert own.upper == pytest.approx(expected.upper, abs=1e-3 * spread)
        assert own.slopes["x0"] == pytest.approx(expected.slopes["x0"], abs=1e-4 * spread)
        if report.cv:
            for figure in "mse", "standard_error", "effective_df", "candidates":
                assert getattr(report.cv, figure) == pytest.approx(getattr(alone.report.cv, figure), rel=1e-5)
    return together


@pytest.mark.parametrize(("rows", "features"), [(120, 3), (400, 1)], ids=["full rank", "low rank"])
@pytest.mark.parametrize(
    ("settings", "cv"),
    [
        ({"bandwidth": 1}, None),
        ({"bandwidth": 1, "ridge": 0.1}, None),
        ({"bandwidth": Grid([0.5, 2]), "ridge": RIDGES}, CrossValidation(scheme="kfold", folds=7, repeats=2)),
        ({"gamma": 0.5, "ridge_per_row": Grid([1e-4, 0.01]), "intercept": False}, CrossValidation(scheme="blocked")),
        ({"kernel": "polynomial", "bandwidth": 1, "ridge": RIDGES}, CrossValidation(scheme="loo")),
        ({"bandwidth": 1, "ridge": Grid([1e-13, 1])}, None),
        ({"bandwidth": 1, "ridge": RIDGES}, CrossValidation(scheme="forward")),
    ],
)
def test_kernel_ridge_gives_each_target_its_own_fit(rows, features, settings, cv):
    spec = FitSpec(target=NAMES, weights="w", estimator=KernelRidge(**settings), cv=cv)
    assert_as_alone(table(rows, features), spec, table(15, features, seed=1))


def test_the_targets_share_each_factorisation_and_differ_in_their_ridges(monkeypatch):
    made, hat = [], many_hat.KernelHat
    monkeypatch.setattr(many_hat, "KernelHat", lambda *given: made.append(1) or hat(*given))
    fitted = fit(table(300, 6), FitSpec(target=NAMES, estimator=KernelRidge(bandwidth=Grid([1, 2]))))
    assert len(made) == 2
    assert fitted.report.targets["y5"].estimator.ridge > 100 * fitted.report.targets["y0"].estimator.ridge
    assert {each.solver.method for each in fitted.report.targets.values()} == {"eigendecomposition"}
    assert sum(array.shape == (300, 7) for array in pack(fitted.model)[1].values()) == 1


def test_automatic_bandwidths_serve_every_target():
    columns, new = table(300, 1), table(1_000, 1, seed=1)
    spec = FitSpec(target=NAMES, features=["x0"], estimator=KernelRidge())
    for name, report in fit(columns, spec, test=new).report.targets.items():
        assert report.test.mse < 1.05 * fit(columns, replace(spec, target=name), test=new).report.test.mse


@pytest.mark.parametrize(
    "estimator", [KernelRidge(bandwidth=1, ridge=RIDGES), NadarayaWatson(bandwidth=Grid([0.3, 1]))]
)
def test_a_gap_in_one_target_costs_the_others_no_row(estimator):
    columns = table()
    columns["y0"][:30] = columns["y1"][:30] = columns["y2"][100:] = np.nan
    columns["y3"][[5, 50]] = -9999
    columns["y3"][columns["y3"] > -9999] += 5_000
    spec = FitSpec(target=NAMES, weights="w", estimator=estimator, missing_codes=[-9999])
    reports = assert_as_alone(columns, spec, table(15, seed=1)).report.targets
    assert [each.rows.dropped for each in reports.values()] == [30, 30, 20, 2, 0, 0]


def test_a_label_that_one_target_lacks_keeps_its_place_for_the_others():
    site = np.repeat(["a", "b", "c"], 10)
    columns = {"site": site, "u": np.repeat([np.nan, 2, 3], 10), "v": np.repeat([10.0, 20, 30], 10)}
    model = fit(columns, FitSpec(target=["u", "v"], estimator=KernelRidge(bandwidth=0.1, ridge=1e-6))).model
    answer = model.predict({"site": ["a", "b", "c"]}).targets
    assert answer["u"].predictions == pytest.approx([2.5, 2, 3], abs=1e-4)
    assert answer["v"].predictions == pytest.approx([10, 20, 30], abs=1e-4)


def test_each_target_is_measured_on_a_holdout():
    spec = FitSpec(target=NAMES[:2], features=["x0", "x1"], estimator=KernelRidge(bandwidth=1, ridge=RIDGES))
    held = table(40, seed=2)
    together = assert_as_alone(table(), spec, held, holdout=held, test=held)
    scores = together.model.score(held)
    assert scores.mse == scores.targets["y0"].mse
    for name, report in together.report.targets.items():
        assert report.cv.mse == pytest.approx(scores.targets[name].mse) == report.test.mse


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"target": []}, "from 1 to"),
        ({"target": ["y0", "Y0"]}, "listed twice"),
        ({"target": ["y0", "site"]}, "columns of numbers"),
        ({"target": ["y0", "y1"], "categories": ["y1"]}, "columns of numbers"),
        ({"target": ["y0", "y1"], "features": ["y1"]}, "cannot predict itself"),
        ({"target": ["y0", "y1"], "estimator": KernelLogistic()}, "one column of labels"),
        ({"target": ["y0", "empty"]}, "empty"),
    ],
)
def test_what_is_no_list_of_targets_is_refused(fields, message):
    columns = table() | {"site": ["a", "b"] * 60, "empty": np.full(120, np.nan)}
    with pytest.raises(InputError, match=message):
        fit(columns, FitSpec(**fields))


@pytest.mark.parametrize("ridge", [1, RIDGES])
def test_a_kernel_that_overflows_is_refused(ridge):
    estimator = KernelRidge(kernel="polynomial", degree=10, bandwidth=1e-40, ridge=ridge)
    with pytest.raises(InputError, match="overflows"):
        fit(table(), FitSpec(target=NAMES, estimator=estimator))
