"""What a reader needs from a picture: its labels, its held values, and nothing where there is no evidence."""

import numpy as np
import pytest

from kernelwright.core.errors import InputError
from kernelwright.core.explain.averages import effects
from kernelwright.core.fitting import fit
from kernelwright.core.spec import FitSpec, KernelRidge, NadarayaWatson, Term
from kernelwright.service.plots.canvas import render
from kernelwright.service.plots.effects import draw_effects
from kernelwright.service.plots.fit import draw_fit
from kernelwright.service.plots.options import FitOptions
from kernelwright.service.plots.residuals import draw_residuals
from tests.service.plots.cases import table
from tests.service.plots.test_plots import drawn

DATA = {name: np.array(column) if name in "xyz" else column for name, column in table().items()}


def model_of(data, features, estimator=None, **settings):
    return fit(data, FitSpec(**{"target": "y"} | settings, features=features, estimator=estimator)).model


def picture(model, **options):
    return draw_fit({"m": model}, FitOptions(**options))


def test_each_label_has_a_curve_over_its_own_rows_and_the_held_values_are_named():
    model = model_of(DATA, ["city", "z", "x"], NadarayaWatson())
    figure, median = picture(model, feature=["x"]), np.median(DATA["z"])
    for city in set(DATA["city"]):
        x, curve = drawn(figure.axes[0], f"city = {city}").get_data()
        own = DATA["x"][np.array(DATA["city"]) == city]
        assert (x[0], x[-1]) == (own.min(), own.max())
        np.testing.assert_allclose(
            curve, model.predict({"x": x, "z": 0 * x + median, "city": [city] * len(x)}).predictions
        )
    assert figure.texts[1].get_text().endswith(f"label: z = {median:.3g}.")
    single = picture(model, feature=["x"], by="")
    assert len(drawn(single.axes[0], "Fit").get_xdata()) > 10
    assert f"city = {max(set(DATA['city']), key=DATA['city'].count)}" in single.texts[1].get_text()
    with pytest.raises(InputError, match="by: 'z' must be a category"):
        picture(model, by="z")


def test_every_label_is_written_or_the_axis_says_how_many():
    model = model_of(DATA, ["x", "z", "shop"], NadarayaWatson(bandwidth=0.3))
    (axes,) = (axes for axes in picture(model).axes if axes.get_xlabel() == "shop")
    assert {each.get_text() for each in axes.get_xticklabels()} == set(DATA["shop"])
    upright = picture(model, surface=["x", "shop"]).axes[0]
    assert {each.get_text() for each in upright.get_yticklabels()} == set(DATA["shop"])
    many = model_of({"id": [f"n{row % 200}" for row in range(600)], "y": np.arange(600)}, ["id"], NadarayaWatson())
    assert picture(many).axes[0].get_xlabel() == "id (67 of 200 named)"


def test_a_surface_is_blank_where_there_are_no_rows():
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = {"u": np.cos(angles), "v": np.sin(angles), "y": angles}
    design = {"u": np.repeat([-1, 0, 1], 40), "v": np.tile(np.linspace(-1, 1, 40), 3), "y": np.arange(120)}
    for data, filled in (ring, False), (design, True):
        bands = picture(model_of(data, ["u", "v"], NadarayaWatson()), surface=["u", "v"]).axes[0].collections[0]
        painted = [any(path.contains_point(at) for path in bands.get_paths()) for at in ((0.5, 0.1), (0.69, 0.71))]
        assert painted == [filled, True]


def test_the_residuals_are_held_out_where_the_model_has_such():
    result = fit(DATA, FitSpec(target="y", features=["x", "z"]))
    _, residuals = drawn(draw_residuals("m", result.model).axes[0], "Held-out rows").get_data()
    assert np.mean(residuals**2) == pytest.approx(result.report.held_out.rows.mse)


def test_each_of_three_classes_has_a_curve():
    model = model_of(DATA, ["x"], target="city")
    axes = picture(model).axes[0]
    for city in set(DATA["city"]):
        x, curve = drawn(axes, f"city = {city}").get_data()
        np.testing.assert_allclose(curve, model.predict({"x": x}).probabilities[city])


@pytest.mark.parametrize(("days", "steps"), [(300, 7 / 6), (30_000, 7 * 13)])
def test_a_season_is_followed_or_seen_at_one_phase(days, steps):
    t = np.linspace(0, days, 150)
    terms = [Term(kernel="periodic", period=7)]
    model = model_of({"t": t, "y": np.sin(2 * np.pi * t / 7)}, ["t"], KernelRidge(terms=terms), time="t")
    step = np.diff(drawn(picture(model).axes[0], "Fit").get_xdata())[0]
    assert step <= steps if days == 300 else (step % 7 == 0 and step >= steps)


def test_counts_are_drawn_as_rates_even_where_the_exposure_is_a_feature():
    exposures = 1 + 20 * DATA["z"]
    data = {"x": DATA["x"], "e": exposures, "y": np.random.default_rng(0).poisson(3 * exposures)}
    axes = picture(model_of(data, ["x", "e"], family="poisson", exposure="e"), feature=["e"]).axes[0]
    assert axes.get_ylabel() == "y per e"
    np.testing.assert_allclose(drawn(axes, "Fit").get_ydata(), 3, rtol=0.2)


@pytest.mark.parametrize("settings", [{"group": "shop"}, {"target": "city"}, {"target": ["y", "x"]}])
def test_default_models_with_gaps_and_dates_are_drawn(settings):
    data = DATA | {
        "day": np.array(DATA["day"], dtype="datetime64[D]"),
        "z": np.where(DATA["z"] > 0.9, np.nan, DATA["z"]),
    }
    data["sold"] = [None if row % 11 == 0 else label for row, label in enumerate(DATA["sold"])]
    model = model_of(data, ["day", "z", "sold", "shop"], **settings)
    for draw in lambda: picture(model), lambda: picture(model, surface=["z", "sold"]):
        assert "day = 202" in render(draw, "svg").decode()
    assert "Perfect fit" in render(lambda: draw_residuals("m", model), "svg").decode()


def test_a_classifiers_calibration_is_held_out():
    result = fit(DATA, FitSpec(target="sold", features=["x", "z"]))
    predicted, observed = drawn(draw_residuals("m", result.model).axes[1], "Held-out rows").get_data()
    assert np.mean((predicted > 0.5) == observed) == pytest.approx(result.report.cv.accuracy)
    assert -np.mean(np.log(np.where(observed, predicted, 1 - predicted))) == pytest.approx(result.report.cv.log_loss)


def test_of_many_features_the_panels_and_the_effects_are_the_most_important():
    generator = np.random.default_rng(0)
    x, sizes = generator.normal(size=(40, 400)), {37: 8, 12: -4, 25: 2}
    data = {f"x{at}": 100 * column for at, column in enumerate(x)}
    data["y"] = sum(size * x[at] for at, size in sizes.items()) + generator.normal(size=400)
    model = model_of(data, None, KernelRidge(kernel="linear", bandwidth=100, ridge=1))
    assert [axes.get_xlabel() for axes in picture(model).axes[:3]] == ["x37", "x12", "x25"]
    left, right = draw_effects("m", model, found := effects(model, 0.9), 0.9).axes
    names, steps = zip(*(each.get_text().split(" + ") for each in left.get_yticklabels()), strict=True)
    assert (names[:3], len(names)) == (("x37", "x12", "x25"), 30)
    estimates = drawn(left, "Effect, with its 90% interval").get_xdata()
    np.testing.assert_allclose(estimates[:3], [8, -4, 2], rtol=0.1)
    first, ends = found.items[37], left.collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(ends / float(steps[0]), [first.lower, first.upper])
    assert right.patches[0].get_width() == first.importance
