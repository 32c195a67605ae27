"""Effects against the truth of seeded simulations, and held-out rows against refits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, ndtr

from kernelwright.core import (
    CrossValidation,
    FitSpec,
    Grid,
    KernelLogistic,
    KernelRidge,
    LocalPolynomial,
    NadarayaWatson,
    effects,
    fit,
    pack,
    unpack,
)

RIDGE = KernelRidge(bandwidth=[1.2, 3, 8, 3], ridge=Grid([0.03, 0.3, 3]))


def simulated(seed, kind="normal", rows=300):
    """Correlated features, of which c is idle, and uneven noise. With the true effects of a, b, c and site."""
    generator = np.random.default_rng(seed)
    z = generator.normal(size=(rows, 3)) @ np.linalg.cholesky(0.5 + 0.5 * np.eye(3)).T
    subject = np.arange(rows) // 10
    z[:, 1] = z[subject * 10, 1] if kind == "groups" else z[:, 1]
    a, b, c = (4 * ndtr(z) - 2 if kind == "uniform" else z).T
    site = generator.random(rows) < expit(a)

    def mean(a, b, site):
        f = np.sin(1.5 * a) + 0.5 * b + 0.3 * a * b + 0.6 * site
        return expit(f) if kind == "classes" else np.exp(f / 2 + 1) if kind == "counts" else f

    y = mean(a, b, site) + (0.3 + 0.3 * np.abs(a)) * generator.normal(size=rows)
    table = {"a": a, "b": b, "c": c, "site": np.where(site, "v", "u"), "y": y}
    if kind == "groups":
        table |= {"subject": subject, "y": y + generator.normal(size=rows)[subject]}
    elif kind == "classes":
        table["y"] = np.where(generator.random(rows) < mean(a, b, site), "yes", "no")
    elif kind == "counts":
        table["y"] = generator.poisson(mean(a, b, site))
    slopes = [(mean(a + da, b + db, site) - mean(a, b, site)).mean() / 1e-6 for da, db in 1e-6 * np.eye(2)]
    return table, [*slopes, 0, (mean(a, b, 1) - mean(a, b, 0)).mean()]


@pytest.mark.parametrize(
    ("kind", "fields", "repeats"),
    [
        ("normal", {"estimator": RIDGE}, 150),
        ("uniform", {"estimator": RIDGE}, 150),
        ("normal", {"estimator": NadarayaWatson(bandwidth=[0.3, 0.5, 2, 0.6])}, 150),
        ("uniform", {"estimator": LocalPolynomial(bandwidth=[0.5, 1.5, 5, 0.6])}, 150),
        ("normal", {}, 80),
        ("groups", {"estimator": replace(RIDGE, bandwidth=[1.2, 3, 8, 3, 1.5], ridge=0.3), "group": "subject"}, 150),
        ("classes", {"estimator": KernelLogistic(bandwidth=RIDGE.bandwidth, ridge=0.3)}, 150),
        ("counts", {"estimator": replace(RIDGE, ridge=1), "family": "poisson"}, 150),
    ],
    ids=["ridge", "ridge at edges", "means", "lines at edges", "default", "groups", "classes", "counts"],
)
def test_intervals_cover_the_true_effects(kind, fields, repeats):
    covered = []
    for seed in range(repeats):
        table, truths = simulated(seed, kind)
        items = effects(fit(table, FitSpec(target="y", **fields)).model).items
        covered.append([item.lower <= truth <= item.upper for item, truth in zip(items, truths, strict=True)])
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(covered, axis=0).min() >= 0.89


def test_estimates_are_the_models_own_averages_and_importance_is_the_error_without_the_feature():
    table, new = simulated(0, rows=800)[0], simulated(1, rows=5_000)[0]
    table["b"][::9] = new["b"][::9] = np.nan
    whole = fit(table, FitSpec(target="y"), test=new)
    model = unpack(*pack(whole.model))
    a, b, c, site = effects(model).items
    slopes = model.predict(table, slopes=True).slopes
    assert [a.estimate, b.estimate] == pytest.approx([slopes["a"].mean(), slopes["b"][np.isfinite(table["b"])].mean()])
    u, v = (model.predict(table | {"site": [label] * 800}).predictions for label in "uv")
    assert (site.level, site.reference, site.estimate) == ("v", "u", pytest.approx((v - u).mean()))
    assert c.importance < 0.01
    for item in a, b, site:
        others = [name for name in whole.report.features if name != item.feature]
        rise = fit(table, FitSpec(target="y", features=others), test=new).report.test.mse - whole.report.test.mse
        assert item.importance == pytest.approx(rise, rel=0.3)


def test_a_feature_of_two_values_has_the_slope_between_them():
    table = simulated(0)[0]
    table["site"] = 2.0 * (table["site"] == "v")
    assert effects(fit(table, FitSpec(target="y")).model).items[3].estimate == pytest.approx(0.3, abs=0.1)


def test_each_of_three_classes_has_its_effects():
    table = simulated(0)[0]
    table["y"] = np.array(["high", "low", "mid"])[(np.digitize(table["y"], [0, 1]) + 1) % 3]
    model = fit(table, FitSpec(target="y", estimator=KernelLogistic(bandwidth=2, ridge=0.3))).model
    by_label = {item.label: item for item in effects(model).items if item.feature == "b"}
    assert by_label["low"].upper < 0 < by_label["high"].lower
    assert sum(item.estimate for item in by_label.values()) == pytest.approx(0, abs=1e-9)


def test_what_the_rows_cannot_tell_has_no_interval():
    table = simulated(0)[0] | {"constant": np.ones(300)}
    table["twin"] = 2 * table["b"]
    model = fit(table, FitSpec(target="y", estimator=KernelRidge(bandwidth=2, ridge=0.3))).model
    unbounded = {item.feature for item in effects(replace(model, evidence=None)).items if item.lower is None}
    assert unbounded == {"b", "twin", "constant"}


@pytest.mark.parametrize("rows", [2, 3, 6])
def test_a_few_rows_give_an_effect(rows):
    x = np.arange(float(rows))
    line = KernelRidge(kernel="linear", bandwidth=1, ridge=1e-9)
    (item,) = effects(fit({"x": x, "y": 3 * x}, FitSpec(target="y", estimator=line)).model).items
    assert (item.estimate, item.lower) == (pytest.approx(3), None if rows == 2 else pytest.approx(3))


@pytest.mark.parametrize("scheme", ["loo", "blocked"])
def test_held_out_rows_are_those_of_refits(scheme):
    table = simulated(0, rows=20)[0] | {"w": 1.0 * (np.arange(20) != 19)}
    table["y"][0] = np.nan
    spec = FitSpec(target="y", features=["a", "b"], weights="w", estimator=KernelRidge(bandwidth=1, ridge=0.3))
    cv = CrossValidation(scheme=scheme, folds=None if scheme == "loo" else 19)
    held = fit(table, replace(spec, cv=cv), row_number=lambda position: position + 2).model.held_out
    assert (held.numbers.tolist(), held.y.tolist()) == ([*range(3, 22)], table["y"][1:].tolist())
    for row in range(1, 20):
        refit = fit(table | {"w": table["w"] * (np.arange(20) != row)}, spec).model
        assert held.predicted[row - 1] == pytest.approx(refit.predict(table).predictions[row])
