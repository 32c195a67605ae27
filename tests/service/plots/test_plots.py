import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

from kernelwright.core.fitting import fit
from kernelwright.core.spec import CrossValidation, FitSpec, Grid, Interval, KernelRidge, NadarayaWatson
from kernelwright.service.plots.cv import draw_cv
from kernelwright.service.plots.fit import draw_fit
from kernelwright.service.plots.options import CvOptions, FitOptions
from kernelwright.service.plots.residuals import draw_residuals
from tests.service.plots.cases import CASES, DEFINITE, MARKUP, NW, RIDGE, SMOOTHING, case, table


def store(client, name, request):
    reply = client.post("/v1/fits", json=request | {"model": f"plot-{name}"})
    assert reply.status_code == 201, reply.text
    return reply.json()["result"]


def texts(client, name, plot, **query):
    reply = client.get(f"/v1/models/plot-{name}/plots/{plot}.svg", params=query)
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-type"] == "image/svg+xml"
    return [element.text for element in ElementTree.fromstring(reply.content).findall(".//{*}text")]


def drawn(axes, label):
    (artist,) = (artist for artist in axes.get_children() if artist.get_label() == label)
    return artist


@pytest.mark.parametrize("name", CASES)
def test_every_shape_of_fit_is_drawn(client, name):
    features = store(client, name, CASES[name])["features"]
    assert {features[0], "Fit", "Training rows"} <= set(texts(client, name, "fit"))
    assert "Chosen" in texts(client, name, "cv")
    assert "Observed − fitted" in texts(client, name, "residuals")
    if name != "empty-windows":  # Its kernel is uniform, and has no slopes.
        assert any(text.startswith(features[0][:15]) for text in texts(client, name, "effects"))
    if len(features) > 1:
        assert set(features[:2]) <= set(texts(client, name, "fit", surface=features[:2]))


def test_a_png_needs_no_dataset(client):
    dataset = client.post("/v1/datasets", json={"data": table()}).json()["id"]
    store(client, "orphan", case(["x"], NW, data=dataset))
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204
    for plot in "fit", "cv", "residuals":
        reply = client.get(f"/v1/models/plot-orphan/plots/{plot}.png")
        assert reply.headers["content-type"] == "image/png"
        curve_blue = np.abs(255 * imread(io.BytesIO(reply.content))[..., :3] - [0x15, 0x60, 0xBD]).max(axis=2) < 2
        assert curve_blue.sum() > 500


@pytest.mark.parametrize(("estimator", "kernels"), [(NW, SMOOTHING), (RIDGE | {"ridge": 0.1}, DEFINITE[:1:-1])])
def test_versions_are_laid_over_each_other(client, estimator, kernels):
    name = f"overlay-{estimator['kind']}"
    for kernel in kernels:
        store(client, name, case(["x"], estimator | {"kernel": kernel, "bandwidth": 0.2}))
    client.put(f"/v1/models/plot-{name}/aliases/old", json={"version": 1})
    others = ["@old", f"plot-{name}@2", *range(3, len(kernels))]
    legend = [text.split(", ")[0] for text in texts(client, name, "fit", compare=others)]
    assert {f"plot-{name}@{version}: {kernel}" for version, kernel in enumerate(kernels, 1)} <= set(legend)


def test_users_text_is_drawn_as_written(client):
    data = {MARKUP: [1, 2, 3, 4], "bell\x07": ["$a$", "<i>", "$a$", "<i>"], "$y^$": [1, 3, 2, 5]}
    store(client, "text", {"data": data, "target": "$y^$", "estimator": NW})
    assert {MARKUP, "bell ", "$a$", "<i>", "$y^$"} <= set(texts(client, "text", "fit"))
    assert "bell : $a$ → <i>" in texts(client, "text", "effects")
    assert client.get("/v1/models/plot-text/plots/fit.png").status_code == 200


@pytest.mark.parametrize(
    ("plot", "status", "message"),
    [
        ("fit.svg?feature=zz", 422, "'zz'"),
        ("fit.svg?surface=x", 422, "two features"),
        ("fit.svg?compare=99", 404, "99"),
        ("fit.svg?compare=plot-other", 422, "'city'"),
        ("fit.svg?colour=red", 422, "colour"),
        ("fit.gif", 422, "svg"),
        ("cv.svg", 404, "not cross-validated"),
    ],
)
def test_a_refusal_names_the_cause(client, plot, status, message):
    store(client, "fixed", case(["x", "z"], NW | {"bandwidth": 0.2}))
    store(client, "other", case(["city"], NW | {"bandwidth": 0.2}))
    reply = client.get(f"/v1/models/plot-fixed/plots/{plot}")
    assert reply.status_code == status
    assert message in reply.json()["detail"]


def test_a_tuned_setting_can_be_chosen(client):
    store(client, "settings", CASES["ridge-grid"])
    assert {"gamma", "ridge"} & set(texts(client, "settings", "cv", setting="gamma")) == {"gamma"}
    assert {"gamma", "ridge"} <= set(texts(client, "settings", "cv", setting=["gamma", "ridge"]))
    assert "'ridge'" in client.get("/v1/models/plot-settings/plots/cv.svg?setting=steps").json()["detail"]


def test_the_fit_plot_shows_the_models_own_answers():
    data = table()
    model = fit(data, FitSpec(target="y", features=["x", "z"], estimator=NadarayaWatson(bandwidth=0.2))).model
    axes = draw_fit({"m": model}, FitOptions(interval="prediction", level=0.8)).axes[1]
    z, curve = drawn(axes, "Fit").get_data()
    answer = model.predict({"x": np.full(len(z), np.median(data["x"])), "z": z}, Interval(kind="prediction", level=0.8))
    np.testing.assert_allclose(curve, answer.predictions)
    band = drawn(axes, "80% prediction band").get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [answer.lower.min(), answer.upper.max()])
    np.testing.assert_array_equal(drawn(axes, "Training rows").get_data(), [data["z"], data["y"]])

    fitted, residuals = drawn(draw_residuals("m", model).axes[0], "Training rows").get_data()
    np.testing.assert_allclose(fitted, model.predict(data).predictions)
    np.testing.assert_allclose(fitted + residuals, data["y"])


def test_the_cv_plot_shows_the_reports_own_errors():
    estimator = KernelRidge(bandwidth=Grid([0.05, 0.2, 0.5]), ridge=Grid([0.01, 0.1, 1, 10]))
    report = fit(table(), FitSpec(target="y", features=["x"], estimator=estimator, cv=CrossValidation(folds=4))).cv
    errors = {(each.settings.bandwidth[0], each.settings.ridge): each.error for each in report.candidates}
    grid = np.array([errors[key] for key in sorted(errors)]).reshape(3, 4)
    ridge, bandwidth, both, _ = draw_cv("m", report, CvOptions()).axes
    np.testing.assert_array_equal(drawn(bandwidth, "All held-out rows").get_ydata(), grid.min(axis=1))
    np.testing.assert_array_equal(drawn(ridge, "All held-out rows").get_ydata(), grid[grid.min(axis=1).argmin()])
    assert len(drawn(ridge, "Each fold").get_segments()) == 4
    np.testing.assert_array_equal(both.collections[0].get_array(), grid)
    assert tuple(drawn(both, "Chosen").get_xydata()[0, ::-1]) == min(errors, key=errors.get)


def test_of_many_features_those_that_matter_come_first():
    features = [*(f"noise {position}" for position in range(11)), "x", "z"]
    model = fit(table(), FitSpec(target="y", features=features, estimator=NadarayaWatson())).model
    assert [axes.get_xlabel() for axes in draw_fit({"m": model}, FitOptions()).axes][:2] == ["x", "z"]


def test_a_slow_band_is_drawn_only_when_asked_for(monkeypatch):
    model = fit(table(), FitSpec(target="y", features=["x"], estimator=NadarayaWatson())).model
    monkeypatch.setattr(type(model), "interval_seconds", lambda _: 30.0)
    unasked, asked = (draw_fit({"m": model}, FitOptions(interval=kind)) for kind in (None, "confidence"))
    assert "interval=confidence" in unasked.texts[1].get_text()
    assert (len(unasked.axes[0].collections), len(asked.axes[0].collections)) == (0, 1)


def test_a_large_table_makes_no_larger_picture():
    x = np.random.default_rng(0).uniform(size=200_000)
    model = fit({"x": x, "y": x**2}, FitSpec(target="y", estimator=NadarayaWatson(bandwidth=0.1))).model
    for figure in draw_fit({"m": model}, FitOptions()), draw_residuals("m", model):
        assert 100 < len(drawn(figure.axes[0], "Training rows").get_xdata()) <= 2000


def test_a_search_fills_its_heat_map():
    """Each bandwidth has ridges of its own, which form no grid."""
    rows = {name: np.array(table()[name]) for name in "xy"}
    report = fit(rows, FitSpec(target="y", estimator=KernelRidge())).cv
    (cells,) = draw_cv("", report, CvOptions(setting=["ridge", "bandwidth"])).axes[0].collections
    assert cells.get_array().ndim == 2
    assert cells.get_array().count() > 0.9 * cells.get_array().size
