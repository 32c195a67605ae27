"""What must hold of every kind, through the front door."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.fitting import fit
from kernelwright.core.packing import pack, unpack
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import (
    CrossValidation,
    FitSpec,
    Grid,
    Interval,
    KernelLogistic,
    KernelRidge,
    LocalPolynomial,
    NadarayaWatson,
    Range,
)

KINDS = [NadarayaWatson(), LocalPolynomial(), KernelRidge(), None]
each_kind = pytest.mark.parametrize("estimator", KINDS, ids=lambda kind: kind.kind if kind else "default")


def wave(size=120, seed=0, noise=0.3):
    generator = np.random.default_rng(seed)
    x = generator.uniform(0, 6, size)
    return {"x": x, "y": np.sin(x) + noise * generator.normal(size=size)}


def mixed(size=150, seed=0):
    generator = np.random.default_rng(seed)
    day, site, junk = generator.integers(0, 365, size), generator.integers(0, 3, size), generator.normal(size=size)
    truth = np.sin(day / 60) + site
    return {
        "day": np.datetime64("2025-01-01") + day,
        "site": np.array(["north", "south", "west"])[site],
        "junk": junk,
        "y": truth + 0.2 * generator.normal(size=size),
    }, truth


def curve(table, estimator, x, **spec):
    return fit(table, FitSpec(target="y", estimator=estimator, **spec)).model.predict({"x": x}).predictions


def codes(fitted):
    return [notice.code for notice in fitted.report.notices]


@each_kind
def test_units_origin_and_row_order_change_nothing(estimator):
    table, x = wave(), np.linspace(0.2, 5.8, 20)
    order = np.random.default_rng(1).permutation(len(table["x"]))
    moved = {"x": 1.7e9 + 1e3 * table["x"][order], "y": 5e-6 + 1e-9 * table["y"][order]}
    assert (curve(moved, estimator, 1.7e9 + 1e3 * x) - 5e-6) * 1e9 == pytest.approx(
        curve(table, estimator, x), abs=2e-3
    )


@each_kind
@pytest.mark.parametrize("pasted", [np.r_[0:120, 0:120], np.r_[0:120, 0:60]], ids=["twice", "half again"])
def test_pasted_rows_give_about_the_same_curve(estimator, pasted):
    table, x = wave(), np.linspace(0.2, 5.8, 50)
    fitted = fit({name: column[pasted] for name, column in table.items()}, FitSpec(target="y", estimator=estimator))
    difference = fitted.model.predict({"x": x}).predictions - curve(table, estimator, x)
    assert np.sqrt(np.mean(difference**2)) < (0.01 if len(pasted) == 240 else 0.06)
    assert (fitted.report.cv.scheme, fitted.report.rows.used) == ("group", len(pasted))
    assert "repeated_rows" in codes(fitted)


@each_kind
@pytest.mark.parametrize(
    "table",
    [
        {"x": [0, 1], "y": [1, 3]},
        {"x": [2, 2, 2, 2], "y": [1, 2, 3, 2]},
        {"x": [0, 1, 2, 3], "y": [2, 2, 2, 2]},
        {"x": [1, 1], "y": [2, 2]},
        {"x": ["a", "b", "a", "b"], "y": [1, 3, 1.2, 2.8]},
        {"x": [0, 1e-90, 3e-90, 4e-90], "z": [1e90, 0, 5, 5], "y": [1, 2, 2, 3]},
    ],
    ids=["two rows", "constant feature", "constant target", "one point", "categories alone", "extreme units"],
)
def test_tiny_and_degenerate_tables_fit(estimator, table):
    fitted = fit(table, FitSpec(target="y", estimator=estimator))
    json.dumps([asdict(fitted.report), asdict(fitted.cv)], allow_nan=False)
    answer = fitted.model.predict(table, Interval(), slopes=True)
    assert answer.predictions.mean() == pytest.approx(2, abs=0.2)
    assert set(np.flatnonzero(np.isnan(answer.lower))) == set(answer.flags.get("no_interval", []))


@each_kind
def test_dates_and_categories_are_learnt_and_survive_storage(estimator):
    (table, _), (queries, truth) = mixed(), mixed(seed=1)
    model = fit(table, FitSpec(target="y", estimator=estimator)).model
    assert np.sqrt(np.mean((model.predict(queries).predictions - truth) ** 2)) < 0.18  # The noise is 0.2.
    odd = {"day": np.array(["2025-06-01", "2030-01-01", "NaT"], "datetime64[D]"), "site": ["east", "west", "west"]}
    answers = [each.predict(odd | {"junk": [0, 0, 0]}, Interval(), True) for each in (model, unpack(*pack(model)))]
    assert {name: rows.tolist() for name, rows in answers[0].flags.items() if name != "no_interval"} == {
        "unseen_category": [0],
        "extrapolated": [1],
        "missing_input": [2],
    }
    assert np.isfinite(answers[0].predictions).tolist() == [True, True, False]
    assert list(answers[0].slopes) == ["day", "junk"]
    np.testing.assert_equal(asdict(answers[0]), asdict(answers[1]))


@pytest.mark.parametrize("kernel", ["gaussian", "matern32", "laplacian"])
def test_an_irrelevant_feature_drops_out(kernel):
    table = mixed(300)[0]
    day, _, junk = fit(table, FitSpec(target="y", estimator=KernelRidge(kernel=kernel))).report.estimator.bandwidth
    assert junk / table["junk"].std() > 5 * day / 105


@pytest.mark.parametrize("estimator", [None, KernelRidge()])
def test_a_fine_wiggle_among_idle_features_is_not_taken_for_noise(estimator):
    generator = np.random.default_rng(0)
    x = generator.random((3, 600))
    truth = np.sin(190 * x[1]) + 2 * x[1]
    table = dict(zip("abc", x[:, :300], strict=True)) | {"y": truth[:300] + 0.2 * generator.normal(size=300)}
    model = fit(table, FitSpec(target="y", estimator=estimator)).model
    assert model.score(dict(zip("abc", x[:, 300:], strict=True)) | {"y": truth[300:]}).rmse < 0.25


def test_a_range_with_no_count_is_not_taken_for_feature_names():
    with pytest.raises(InputError, match='a whole "count"'):
        fit(wave(), FitSpec(target="y", estimator=NadarayaWatson(bandwidth={"min": 0.1, "max": 1})))


def test_the_average_is_shown_beside_its_members():
    fitted = fit(wave(), FitSpec(target="y", cv=CrossValidation(scheme="kfold", folds=4, repeats=3)))
    comparison = fitted.cv.comparison
    assert {entry.settings.kind for entry in comparison} == {"average", *(kind.kind for kind in KINDS[:3])}
    assert fitted.report.cv.mse <= 1.03 * min(entry.error for entry in comparison)
    assert sum(member.weight for member in fitted.report.estimator.members) == pytest.approx(1)
    assert len(fitted.report.cv.repeats) == 3


@pytest.mark.parametrize("scheme", ["loo", "holdout"])
def test_a_large_table_is_fitted_whole_within_a_small_budget(scheme):
    x, spec = np.linspace(0.2, 5.8, 50), FitSpec(target="y", cv=CrossValidation(scheme=scheme))
    with using(Runtime(time_budget=0.5)):
        fitted = fit(wave(6_000), spec, holdout=wave(500, seed=1) if scheme == "holdout" else None)
    assert fitted.report.rows.used == 6_000
    assert np.abs(fitted.model.predict({"x": x}).predictions - np.sin(x)).mean() < 0.025


def test_two_labels_are_a_classification():
    table = wave(noise=0.2)
    fitted = fit({"x": table["x"], "y": np.where(table["y"] > 0, "up", "down")}, FitSpec(target="y"))
    assert (fitted.report.estimator.members[0].kind, fitted.report.estimator.positive) == ("kernel_logistic", "up")
    high, low = unpack(*pack(fitted.model)).predict({"x": [1.5, 4.5]}).predictions
    assert low < 0.1 < 0.9 < high


def test_metrics_count_what_they_drop_and_cannot_answer():
    estimator = NadarayaWatson(kernel="uniform", bandwidth=0.6)
    model = fit({"x": [0, 1, 2], "y": [1, 2, 6]}, FitSpec(target="y", estimator=estimator)).model
    metrics = model.score({"x": [0, 9, None, 2], "y": [2, 6, 1, None]})
    assert (metrics.mse, metrics.mae, metrics.r2) == pytest.approx((5, 2, 1 - 5 / 4))
    assert (metrics.rows.used, metrics.rows.dropped, metrics.unanswered) == (2, 2, 1)
    with pytest.raises(InputError, match="'far' in row 1"):
        model.predict({"x": ["1", "far"]})


def test_a_weight_of_zero_is_an_absent_row_that_still_counts():
    table, x = wave() | {"w": np.arange(120) % 2}, np.linspace(0, 6, 9)
    kept = {name: table[name][1::2] for name in "xy"}
    weighted = curve(table, KernelRidge(gamma=1, ridge_per_row=0.01), x, weights="w")
    assert weighted == pytest.approx(curve(kept, KernelRidge(gamma=1, ridge=1.2), x), abs=1e-7)


@pytest.mark.parametrize(
    ("estimator", "at_edge"),
    [
        (NadarayaWatson(bandwidth=Grid([2, 3, 4])), True),
        (NadarayaWatson(bandwidth=Grid([0.01, 0.3, 4])), False),
        (KernelRidge(gamma=0.3, ridge=Range(10, 1e3, 3)), True),
        (KernelRidge(gamma=Range(1e-4, 1e3, 8), ridge=0.1), False),
    ],
)
def test_an_optimum_at_the_edge_is_noticed(estimator, at_edge):
    assert ("optimum_at_bound" in codes(fit(wave(), FitSpec(target="y", estimator=estimator)))) == at_edge


def test_too_many_candidates_are_refused_before_they_are_built():
    with pytest.raises(BudgetError, match="max_candidates is 100,000"):
        fit(wave(), FitSpec(target="y", estimator=KernelLogistic(gamma=Range(1, 2, 10**12))))


@each_kind
def test_progress_reaches_the_end_and_can_stop_a_fit(estimator):
    heard, spec = [], FitSpec(target="y", estimator=estimator)
    with using(Runtime(progress=heard.append)):
        fit(wave(), spec)
    assert min(heard) >= 0
    assert max(heard) == pytest.approx(1)
    assert any(0.1 < share < 0.9 for share in heard)

    def stop(share):
        if share > 0.1:
            raise KeyboardInterrupt

    with using(Runtime(progress=stop)), pytest.raises(KeyboardInterrupt):
        fit(wave(), spec)


def test_a_holdout_table_keeps_its_weights_in_another_letter_case():
    table, held = wave() | {"w": np.ones(120)}, wave(40, seed=1)
    held["y"][:5] += 10
    weights, spec = (
        np.arange(40) >= 5,
        FitSpec(target="y", weights="w", estimator=NadarayaWatson(bandwidth=0.3), cv=CrossValidation()),
    )
    same, other = (fit(table, spec, holdout=held | {name: 1.0 * weights}).report.cv.mse for name in "wW")
    assert same == other < 0.2
