"""The fields that shape a model and its answers, end to end: from JSON tables and from uploaded files."""

import io

import numpy as np
import polars as pl
import pytest

from tests.service.api.helpers import ok, predict, refusal

RIDGE = {"kind": "kernel_ridge", "bandwidth": 1, "ridge": {"grid": [0.01, 0.1, 1]}}
ROWS = 120


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=ROWS)


X = np.linspace(-2, 2, ROWS)[np.random.default_rng(9).permutation(ROWS)]
WAVE = np.sin(2 * X) + 0.1 * noise()


def listed(columns):
    return {
        name: [None if cell != cell else cell for cell in np.asarray(own).tolist()] for name, own in columns.items()
    }


def as_csv(columns):
    return pl.DataFrame(listed(columns)).write_csv().encode()


@pytest.fixture(params=["json", "dataset"])
def sent(request, client):
    """A table as a request names it."""
    if request.param == "json":
        return listed
    return lambda columns: ok(client.post("/v1/datasets", content=as_csv(columns)), 201)["id"]


def fitted(client, model, data, **fields):
    return ok(client.post("/v1/fits", json={"model": model, "data": data, "target": "y"} | fields), 201)["result"]


def table_reply(client, model, content, query=""):
    reply = client.post(f"/v1/models/{model}/predict?{query}", content=content, headers={"Accept": "text/csv"})
    assert reply.status_code == 200, reply.text
    return pl.read_csv(io.BytesIO(reply.content))


def inferred(client, model, rows, **parameters):
    tensor = {"name": "X", "datatype": "FP64", "shape": list(np.shape(rows)), "data": rows}
    reply = ok(client.post(f"/v2/models/{model}/infer", json={"inputs": [tensor], "parameters": parameters}))
    return {output["name"]: output["data"] for output in reply["outputs"]}


def test_several_targets(client, sent):
    table = {"x": X, "a": WAVE, "b": np.where(np.arange(ROWS) < 7, np.nan, 10 * X + noise(1)), "c": X**2}
    result = fitted(client, "three", sent(table), target=["a", "b", "c"], estimator=RIDGE, test=sent(table))
    assert (result["target"], result["features"], result["cv"]) == ("a", ["x"], result["targets"]["a"]["cv"])
    assert [each["rows"]["dropped"] for each in result["targets"].values()] == [0, 7, 0]
    stored = ok(client.get("/v1/models/three"))
    assert (stored["targets"], stored["request"]["target"]) == (result["targets"], ["a", "b", "c"])

    reply = predict(client, "three", data={"x": [1, None]}, interval={"kind": "prediction"}, quantiles=[0.5])
    assert reply["targets"]["a"] == {
        name: reply[name] for name in ("predictions", "flags", "lower", "upper", "quantiles")
    }
    own = reply["targets"]["b"]
    assert (own["predictions"], own["flags"]) == ([pytest.approx(10, abs=0.6), None], {"missing_input": [1]})
    assert own["lower"][0] < 9 < 11 < own["upper"][0]
    assert predict(client, "three", X=[1])["targets"]["c"] == {"predictions": [pytest.approx(1, abs=0.05)], "flags": {}}
    lines = table_reply(client, "three", b"x\n1\n", "interval=prediction")
    assert (lines["prediction"][0], lines["b.upper"][0]) == pytest.approx((reply["predictions"][0], own["upper"][0]))
    outputs = inferred(client, "three", [[1]], interval="prediction")
    assert outputs["b.lower"] == pytest.approx(own["lower"][:1])
    assert "c.predictions" in [each["name"] for each in ok(client.get("/v2/models/three"))["outputs"]]

    matrix = {"X": X.tolist(), "y": [*zip(*listed({name: table[name] for name in "abc"}).values(), strict=True)]}
    for body in {"json": {"data": sent(table)}}, {"content": as_csv(table)}, {"json": matrix}:
        score = ok(client.post("/v1/models/three/score", **body))
        assert score["targets"] == {name: each["test"] for name, each in result["targets"].items()}
        assert score["mse"] == result["test"]["mse"]
    for plot in "fit", "residuals":
        first, own = (client.get(f"/v1/models/three/plots/{plot}.svg?target={name}").text for name in "ab")
        assert client.get(f"/v1/models/three/plots/{plot}.svg").text == first != own
        assert "'d'" in refusal(client.get(f"/v1/models/three/plots/{plot}.svg?target=d"))


def test_the_default_fits_several_targets_and_answers_many_rows(client):
    fitted(client, "pair", listed({"x": X, "a": WAVE, "b": 3 * X}), target=["a", "b"])
    x = np.linspace(-1.9, 1.9, 40_000)
    assert predict(client, "pair", X=x.tolist())["targets"]["b"]["predictions"] == pytest.approx(3 * x, abs=0.05)
    lines = table_reply(client, "pair", as_csv({"x": x}))
    assert lines["a.prediction"].to_numpy() == pytest.approx(np.sin(2 * x), abs=0.15)


def test_an_exposure(client, sent):
    years = np.random.default_rng(1).uniform(1, 20, ROWS)
    table = {"years": years, "x": X, "y": np.random.default_rng(2).poisson(years * np.exp(1 + X / 2))}
    result = fitted(client, "claims", sent(table), exposure="years", test=sent(table))
    assert (result["family"], result["exposure"], result["features"]) == ("poisson", "years", ["x"])
    assert [each["name"] for each in ok(client.get("/v1/models/claims"))["inputs"]] == ["x", "years"]
    expected = predict(client, "claims", data={"years": [1, 10], "x": [0, 0]})["predictions"]
    assert expected == pytest.approx([np.e, 10 * np.e], rel=0.1)
    assert predict(client, "claims", X=[[0, 1], [0, 10]])["predictions"] == pytest.approx(expected)
    assert inferred(client, "claims", [[0, 1], [0, 10]])["predictions"] == pytest.approx(expected)
    assert table_reply(client, "claims", b"years,x\n1,0\n10,0\n")["prediction"].to_list() == pytest.approx(expected)
    assert table_reply(client, "claims", b"x\n0\n").row(0)[:2] == (pytest.approx(expected[0]), "unit_exposure")
    assert ok(client.post("/v1/models/claims/score", content=as_csv(table)))["mse"] == result["test"]["mse"]
    assert "row 3" in refusal(client.post("/v1/models/claims/predict", content=b"x,years\n0,1\n0,-1\n"))
    body = {"data": sent(table), "target": "y", "exposure": "years", "family": "robust"}
    assert "exposure needs" in refusal(client.post("/v1/fits", json=body))
    assert client.get("/v1/models/claims/plots/fit.svg?interval=prediction").status_code == 200


def test_gaps_are_kept_or_dropped_and_counted(client, sent):
    rows = np.arange(ROWS)
    table = {"x": X, "z": np.where(rows < 20, np.nan, noise(3)), "y": np.where(rows >= 115, np.nan, WAVE)}
    test = {"x": [0, np.nan, 1, 1], "z": [np.nan, 0, 0, 0], "y": [0, 0, np.nan, 1]}
    kept = fitted(client, "kept", sent(table), test=sent(test))
    assert kept["rows"] == {"used": 115, "dropped": 5}
    assert (kept["test"]["rows"], kept["test"]["unanswered"]) == ({"used": 3, "dropped": 1}, 1)
    reply = predict(client, "kept", data=sent(test))
    assert reply["flags"] == {"missing_input": [1], "filled_input": [0]}
    assert reply["predictions"][:2] == [pytest.approx(0, abs=0.2), None]
    assert inferred(client, "kept", [[0, None], [0, 0]])["filled_input"] == [True, False]
    for fields in {"missing": "drop"}, {"estimator": RIDGE}:
        dropped = fitted(client, "dropped", sent(table), test=sent(test), **fields)
        assert (dropped["rows"], dropped["test"]["rows"]) == ({"used": 95, "dropped": 25}, {"used": 1, "dropped": 3})
        assert predict(client, "dropped", data=sent(test))["flags"] == {"missing_input": [0, 1]}
    assert fitted(client, None, sent(table), estimator=RIDGE, missing="keep")["rows"] == kept["rows"]


def test_missing_codes(client, sent):
    table = sent({"x": X, "y": np.where(np.arange(ROWS) < 6, -200, WAVE + 2)})
    found = fitted(client, None, table, estimator=RIDGE)
    assert (found["rows"]["dropped"], found["notices"][0]["code"]) == (6, "missing_code")
    assert fitted(client, None, table, estimator=RIDGE, missing_codes=[])["rows"]["dropped"] == 0


def test_numbers_as_categories(client, sent):
    codes = np.resize([101, 102, 103], ROWS)
    fitted(client, "codes", sent({"zip": codes, "y": 5 * (codes == 102) + noise() / 10}), categories=["zip"])
    assert ok(client.get("/v1/models/codes"))["inputs"][0]["levels"] == ["101", "102", "103"]
    for cells in [102, 103, 104], ["102", "103", "104"]:
        reply = predict(client, "codes", data=sent({"zip": cells}))
        assert (reply["predictions"][:2], reply["flags"]) == (pytest.approx([5, 0], abs=0.1), {"unseen_category": [2]})
    assert inferred(client, "codes", [[102]])["predictions"] == pytest.approx([5], abs=0.1)


def test_a_group(client, sent):
    subject = np.arange(ROWS) // 6
    table = {"x": X, "subject": subject, "y": WAVE + noise(4)[subject]}
    held_out = fitted(client, "subjects", sent(table), group="subject")["held_out"]
    assert held_out["groups"]["column"] == "subject"
    assert held_out["groups"]["mse"] > 10 * held_out["rows"]["mse"]
    interval = {"kind": "prediction"}
    known, new = (
        predict(client, "subjects", data=sent({"x": [0]} | own), interval=interval) for own in ({"subject": [3]}, {})
    )
    assert known["predictions"] == pytest.approx([noise(4)[3]], abs=0.2)
    assert new["upper"][0] - new["lower"][0] > 3 * (known["upper"][0] - known["lower"][0])
    assert table_reply(client, "subjects", b"x\n0\n")["prediction"].to_list() == pytest.approx(new["predictions"])


def test_a_time(client, sent):
    days = np.arange(ROWS + 7)
    dates, truth = (np.datetime64("2024-01-01") + days).astype(str), days / 10 + np.sin(2 * np.pi * days / 7)
    result = fitted(client, "days", sent({"day": dates[:ROWS], "y": truth[:ROWS] + noise() / 10}), time="day")
    assert (result["held_out"]["future"]["column"], result["held_out"]["future"]["horizon"]) == ("day", 12)
    assert predict(client, "days", data=sent({"day": dates[ROWS:]}))["predictions"] == pytest.approx(
        truth[ROWS:], abs=0.4
    )


TERMS = {
    "kind": "kernel_ridge",
    "terms": [{"kernel": "linear"}, {"kernel": "periodic", "features": ["x"], "period": 3.14}],
}
MEMBERS = {"kind": "average", "members": [RIDGE, {"kind": "local_polynomial"}]}
TARGETS = {
    "wave": WAVE,
    "wild": np.where(np.arange(ROWS) % 30 == 4, 40 + noise(), WAVE),
    "amounts": np.exp(WAVE),
    "counts": np.round(5 * np.exp(WAVE)),
    "two": np.where(WAVE + noise(5) / 3 > 0, "up", "down"),
    "three": np.array(["low", "mid", "high"])[np.digitize(WAVE + noise(5) / 5, [-0.4, 0.4])],
}


@pytest.mark.parametrize(
    ("target", "fields"),
    [
        *[(target, {}) for target in TARGETS],
        ("wave", {"estimator": TERMS}),
        ("wave", {"estimator": MEMBERS}),
        ("wave", {"estimator": {"kind": "kernel_ridge"}}),
        ("wild", {"estimator": {"kind": "local_polynomial"}, "family": "robust"}),
        ("amounts", {"family": "gamma"}),
        ("counts", {"family": "poisson"}),
    ],
)
def test_a_results_estimator_fits_the_same_model(client, target, fields):
    site = np.resize(["a", "b", None], ROWS)
    table = listed({"x": X, "z": np.where(np.arange(ROWS) % 9, noise(6), np.nan), "site": site, "y": TARGETS[target]})
    first = fitted(client, "first", table, **fields)
    again = fitted(client, "again", table, estimator=first["estimator"])
    assert (again.get("family"), again["rows"]) == (first.get("family"), first["rows"])
    assert first.get("family") == fields.get("family", first.get("family"))
    expected = predict(client, "first", data=table)["predictions"]
    assert predict(client, "again", data=table)["predictions"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("estimator", [None, RIDGE, {"kind": "nadaraya_watson", "bandwidth": 0.1}])
def test_quantiles(client, estimator):
    fitted(client, "spread", listed({"x": X, "y": WAVE}), estimator=estimator)
    reply = predict(client, "spread", X=X.tolist(), quantiles=[0.1, 0.5, 0.9])
    assert [np.mean(each > WAVE) for each in reply["quantiles"].values()] == pytest.approx([0.1, 0.5, 0.9], abs=0.07)
    upper = pytest.approx(reply["quantiles"]["0.9"])
    assert table_reply(client, "spread", as_csv({"x": X}), "quantiles=0.1,0.9")["quantile_0.9"].to_list() == upper
    for quantiles in [0.1, 0.9], "0.1,0.9":
        assert inferred(client, "spread", X[:, None].tolist(), quantiles=quantiles)["quantile_0.9"] == upper
    assert "between 0 and 1" in refusal(client.post("/v1/models/spread/predict", json={"X": [0], "quantiles": [5]}))


@pytest.mark.parametrize("target", ["two", "three", "codes"])
def test_labels_and_probabilities(client, sent, target):
    y = np.digitize(WAVE, [-0.4, 0.4]) if target == "codes" else TARGETS[target]
    table = {"x": X, "y": y}
    result = fitted(client, "classes", sent(table), test=sent(table), categories=["y"] if target == "codes" else None)
    assert result["held_out"]["rows"]["log_loss"] < 0.7 * result["held_out"]["rows"]["baseline_log_loss"]
    reply = predict(client, "classes", X=[*X.tolist(), None], interval={"level": 0.9})
    names, each = list(reply["probabilities"]), np.array([own[:-1] for own in reply["probabilities"].values()])
    assert (sorted(names), each.sum(axis=0)) == (sorted(set(y.astype(str))), pytest.approx(1))
    assert reply["labels"] == [*np.array(names)[each.argmax(axis=0)], None]
    assert reply["predictions"][:-1] == pytest.approx(each[1] if len(names) == 2 else each.max(axis=0))
    assert (
        np.diff(
            [np.zeros(ROWS), *(reply[name][:-1] for name in ("lower", "predictions", "upper")), np.ones(ROWS)], axis=0
        )
        >= 0
    ).all()
    assert np.mean(y.astype(str) == reply["labels"][:-1]) == pytest.approx(result["test"]["accuracy"])
    assert ok(client.post("/v1/models/classes/score", content=as_csv(table)))["log_loss"] == result["test"]["log_loss"]
    lines = table_reply(client, "classes", as_csv({"x": X}))
    assert lines["label"].cast(str).to_list() == reply["labels"][:-1]
    assert lines[f"probability_{names[0]}"].to_numpy() == pytest.approx(each[0])
    assert inferred(client, "classes", X[:, None].tolist())[f"probability_{names[0]}"] == pytest.approx(each[0])


def test_wild_rows_are_numbered_as_their_table_is(client):
    table, positions = {"x": X, "y": TARGETS["wild"]}, [4, 34, 64, 94]
    assert fitted(client, None, listed(table))["wild_rows"] == positions
    lines = as_csv(table).splitlines()
    content = b"\n".join([*lines[:50], b"# recalibrated", *lines[50:]])
    result = fitted(client, None, ok(client.post("/v1/datasets", content=content), 201)["id"])
    assert result["wild_rows"] == [6, 36, 67, 97]
    assert any("6, 36, 67, 97" in notice["detail"] for notice in result["notices"])


def test_effects(client, sent):
    site = np.resize(["a", "b", "c"], ROWS)
    table = {"x": X, "site": site, "y": 2 * X + (site == "c") + noise() / 5, "z": -X + noise(1) / 5}
    fitted(client, "learned", sent(table), target=["y", "z"])
    items = ok(client.get("/v1/models/learned/effects"))["items"]
    assert [(item["feature"], item.get("level"), item.get("reference")) for item in items] == [
        ("x", None, None),
        ("site", "b", "a"),
        ("site", "c", "a"),
    ]
    assert [item["estimate"] for item in items] == pytest.approx([2, 0, 1], abs=0.12)
    assert all(item["lower"] <= item["estimate"] <= item["upper"] < item["lower"] + 0.4 for item in items)
    assert items[0]["importance"] > 10 * items[1]["importance"]
    narrow = ok(client.get("/v1/models/learned/effects?level=0.5"))["items"][1]
    assert narrow["upper"] - narrow["lower"] < (items[1]["upper"] - items[1]["lower"]) / 2
    assert ok(client.get("/v1/models/learned/effects?target=z"))["items"][0]["estimate"] == pytest.approx(-1, abs=0.1)
    assert "nothing" in refusal(client.get("/v1/models/learned/effects?target=nothing"))


def test_residuals(client):
    table = {"x": X, "y": np.where(np.arange(ROWS) == 1, np.nan, TARGETS["wild"])}
    result = fitted(client, "missed", ok(client.post("/v1/datasets", content=as_csv(table)), 201)["id"])
    reply = ok(client.get("/v1/models/missed/residuals"))
    assert (reply["row"], reply["target"]) == ([2, *range(4, ROWS + 2)], np.delete(table["y"], 1).tolist())
    residuals, wild = np.array(reply["residual"]), np.isin(reply["row"], result["wild_rows"])
    assert residuals == pytest.approx(np.subtract(reply["target"], reply["prediction"]))
    assert (np.mean(residuals[~wild] ** 2), residuals[wild].min() > 30) == (pytest.approx(result["cv"]["mse"]), True)
    for media_type, read in ("text/csv", pl.read_csv), ("application/vnd.apache.arrow.stream", pl.read_ipc_stream):
        lines = read(io.BytesIO(client.get("/v1/models/missed/residuals", headers={"Accept": media_type}).content))
        assert lines.to_dict(as_series=False) == {
            name: reply[name] for name in ("row", "target", "prediction", "residual")
        }
    fitted(client, "missed", listed(table), estimator=RIDGE | {"ridge": 1})
    assert "with `cv`" in refusal(client.get("/v1/models/missed/residuals"), 404)


@pytest.mark.parametrize("target", ["two", "three"])
def test_a_classifiers_residuals(client, target):
    result = fitted(client, "sorted", listed({"x": X, "y": TARGETS[target]}))
    reply = ok(client.get("/v1/models/sorted/residuals"))
    assert (reply["row"], reply["target"]) == ([*range(ROWS)], TARGETS[target].tolist())
    assert -np.log(1 - np.abs(reply["residual"])).mean() == pytest.approx(result["cv"]["log_loss"])


def test_slopes_have_bounds_and_a_gap_its_flag_in_every_kind_of_reply(client):
    kept, rows = np.abs(X - 0.8) > 0.5, [[-1], [0.8], [None]]
    fitted(client, "bounded", listed({"x": X[kept], "y": WAVE[kept]}), estimator=RIDGE)
    reply = predict(client, "bounded", X=rows, slopes=True, interval={"kind": "prediction", "level": 0.9})
    assert reply["flags"] == {"missing_input": [2], "far_from_data": [1]}
    lower, slopes, upper = (reply[part]["x"] for part in ("lower_slopes", "slopes", "upper_slopes"))
    assert -2 < lower[0] < 2 * np.cos(-2) < upper[0] < 0
    assert upper[1] - lower[1] > upper[0] - lower[0]
    table = table_reply(client, "bounded", b"x,id\n-1,a\n0.8,b\n,c\n", "slopes=true&level=0.9")
    tensors = inferred(client, "bounded", rows, slopes=True, level=0.9)
    for name, values in {"lower_slope_x": lower, "slope_x": slopes, "upper_slope_x": upper}.items():
        assert list(table[name]) == tensors[name] == pytest.approx(values)
    assert (table["flags"][1], tensors["far_from_data"]) == ("far_from_data", [False, True, False])
    assert "lower_slopes" not in predict(client, "bounded", X=rows, slopes=True)
