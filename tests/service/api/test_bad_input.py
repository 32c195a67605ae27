"""Each refusal names its cause, and stores nothing."""

import json

import pytest

from tests.service.api.helpers import LINE, fit, fit_body, ok, refusal


def ridge(**settings):
    return {"estimator": {"kind": "kernel_ridge", **settings}}


def table(x):
    return {"data": {"x": x, "y": [1, 2, 3]}}


MALFORMED = [
    (b"", "empty"),
    (b'{"data": {"x": [1, 2', "not valid JSON"),
    (b"{'data': 1}", "line 1, column 2"),
    (b'{data: {"x": [1]}}', "line 1, column 2"),
    (b'{"data": {"x": [1, 2,]}}', "trailing comma"),
    (b'{"data": {"x": [1, NaN]}}', "'x' holds NaN"),
    (b'{"data": {"x": [-Infinity]}}', "Infinity"),
    (b'{"data": {"\xe9": [1]}}', "UTF-8"),
    (b'{"data": {"\\ud800": [1]}}', "JSON"),
    (b'{"data": {"x": [1]}} {}', "trailing"),
]
FITS = [
    ({"data": None}, "data is required"),
    ({"data": {}}, "empty"),
    ({"data": []}, "empty"),
    ({"data": {"x": [], "y": []}}, "no rows"),
    ({"data": 5}, "object of columns"),
    ({"data": [[1, 2]]}, "go in `X`"),
    ({"data": "../../catalogue.sqlite"}, "no dataset"),
    (table([1, 2]), "'x' has 2"),
    (table([1, "n/a", 3]), "'n/a' in row 1"),
    (table([1, True, 3]), "true in row 1"),
    (table([1, [2], 3]), "row 1"),
    (table([[1], [2], [3]]), "row 0"),
    (table([1, 2, 1e200]), "row 2"),
    (table([None] * 3), "'x'"),
    (table(7), "must be a list"),
    (table(["2024-01-01", "2024-02-30", "2024-03-01"]), "'2024-02-30' in row 1"),
    ({"target": "why"}, "'why'"),
    ({"target": ""}, "target is required"),
    ({"features": ["X1"]}, "'X1'"),
    ({"features": []}, "features"),
    ({"features": ["x", "y"]}, "'y'"),
    ({"weights": "w"}, "'w'"),
    ({"modle": "m"}, "Did you mean 'model'"),
    ({"model": "../escape"}, "cannot name a model"),
    ({"model": "a@b"}, "cannot name a model"),
    ({"model": "m\n"}, "cannot name a model"),
    ({"X": [1], "y": [1]}, "give one"),
    ({"data": None, "X": [[1, 2], [3]], "y": [1, 2]}, "row 1"),
    ({"data": None, "X": [1, 2, 3], "y": [1, 2]}, "'y' has 2"),
    ({"data": None, "X": [[], []], "y": [1, 2]}, "row 0"),
    ({"estimator": "kernel_ridge"}, "estimator must be an object"),
    ({"estimator": {}}, "nadaraya_watson"),
    ({"estimator": {"kind": "kernel-ridge"}}, "Did you mean 'kernel_ridge'"),
    (ridge(bandwith=1), "Did you mean 'bandwidth'"),
    (ridge(bandwidth=0), "bandwidth"),
    (ridge(bandwidth=True), "not true"),
    (ridge(bandwidth="0.5"), "a number"),
    (ridge(bandwidth={"z": 1}), "'z'"),
    (ridge(bandwidth={"grid": []}), "empty"),
    (ridge(bandwidth={"min": 2, "max": 1, "count": 3}), "min <= max"),
    (ridge(bandwidth=1, gamma=1), "give one"),
    (ridge(kernel="rbf"), "'gaussian'"),
    (ridge(ridge=-1), "ridge"),
    (ridge(max_rank=10**400), "max_rank"),
    ({"cv": {"scheme": "kfold", "folds": 7}}, "folds"),
    ({"cv": {"scheme": "holdout"}}, "cv.data"),
    ({"cv": {"scheme": "group"}}, "column"),
    ({"cv": 5}, '"folds": 5'),
    ({"weights": [1] * 6}, "name of a column"),
    ({"cv": {"fold": 3}}, "Did you mean 'folds'"),
    ({"test": {"x": [1]}}, "'y'"),
]
PREDICTIONS = [
    ({}, "data is required"),
    ({"X": []}, "X must be"),
    ({"X": [[]]}, "row 0"),
    ({"X": [[1, 2]]}, "1 value(s)"),
    ({"X": [[1], 2]}, "row 1"),
    ({"X": [1e200]}, "row 0"),
    ({"X": [True]}, "must hold numbers"),
    ({"X": [1], "data": {"x": [1]}}, "give one"),
    ({"data": {"z": [1]}}, "'x'"),
    ({"data": {"x": []}}, "no rows"),
    ({"data": {"x": ["one"]}}, "'one'"),
    ({"data": {"x": [1], "z": [1, 2]}}, "'z' has 2"),
    ({"data": [{}]}, "empty"),
    ({"X": [1], "slope": True}, "Did you mean 'slopes'"),
    ({"X": [1], "interval": {"level": 95}}, "such as 0.95"),
    ({"X": [1], "interval": True}, "interval must be"),
]


@pytest.fixture(scope="module", autouse=True)
def nothing_is_stored(client, server):
    def contents():
        return [ok(client.get(f"/v1/{kind}?limit=1")) for kind in ("fits", "datasets")]

    fit(client, "picky")
    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize("path", ["/v1/fits", "/v1/datasets", "/v1/models/picky/predict", "/v1/models/picky/score"])
def test_malformed_json(client, path):
    for body, cause in MALFORMED:
        assert cause in refusal(client.post(path, content=body, headers={"Content-Type": "application/json"}), 400)


@pytest.mark.parametrize(("fields", "cause"), FITS, ids=[cause for _, cause in FITS])
def test_bad_fit(client, fields, cause):
    assert cause in refusal(client.post("/v1/fits", json=fit_body("never") | fields))


@pytest.mark.parametrize(("body", "cause"), PREDICTIONS, ids=[cause for _, cause in PREDICTIONS])
def test_bad_prediction(client, body, cause):
    assert cause in refusal(client.post("/v1/models/picky/predict", json=body))


@pytest.mark.parametrize("number", ["1e999", "-1e999", "1" + "0" * 400])
def test_numbers_too_large_to_be_finite(client, number):
    for fields in (table([1, 2, "#"]), ridge(bandwidth="#"), ridge(ridge={"grid": ["#"]})):
        refusal(client.post("/v1/fits", content=json.dumps(fit_body() | fields).replace('"#"', number)))
    assert "row 0" in refusal(client.post("/v1/models/picky/predict", content=f'{{"X": [{number}]}}'))


def test_a_compressed_body_and_a_file_sent_as_text(client):
    assert "compressed" in refusal(
        client.post("/v1/fits", content=b"\x1f\x8b", headers={"Content-Encoding": "gzip"}), 400
    )
    assert "whole body" in refusal(client.post("/v1/datasets", json={"data": "x,y\n1,2"}))


def test_a_refusal_echoes_no_bulk(client):
    long = "z" * 100_000
    for fields in ({long: 1}, {"target": long}, {"model": long}, ridge(kernel=long), ridge(bandwidth=[long] * 20)):
        refusal(client.post("/v1/fits", json=fit_body() | fields))


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/v1/nothing", 404, "/docs"),
        ("GET", "/v1/models/picky/predict", 405, "GET"),
        ("DELETE", "/v1/fits", 405, "takes GET, HEAD, POST"),
        ("GET", "/v1/models/picky/aliases/live", 405, "takes DELETE, PUT"),
        ("POST", "/v1/fits/", 404, "last slash"),
        ("GET", "/v1/models/absent", 404, "'absent'"),
        ("GET", "/v1/models/picky@99", 404, "newest"),
        ("GET", "/v1/models/picky@live", 404, "'live'"),
        ("GET", "/v1/models/picky@-1", 422, "neither"),
        ("GET", "/v1/models/%00", 422, "cannot name"),
        ("GET", "/v1/models/picky/cv", 404, "not cross-validated"),
        ("GET", "/v1/models/picky/versions?cursor=x", 422, "cursor"),
        ("GET", "/v1/fits/absent", 404, "'absent'"),
        ("GET", "/v1/fits?limit=0", 422, "limit"),
        ("GET", "/v1/fits?status=failed", 422, "'status'"),
        ("GET", "/v1/fits?limt=1", 422, "Did you mean 'limit'"),
        ("GET", "/v1/models/picky?version=2", 422, "'version'"),
        ("GET", "/v1/models/picky/plots/residuals.svg?version=2", 422, "'version'"),
        ("DELETE", "/v1/models/picky@1?dry_run=true", 422, "'dry_run'"),
        ("DELETE", "/v1/models/picky?all_versions=true&keep=1", 422, "'keep'"),
        ("POST", "/v1/fits?wait=nan", 422, "wait"),
        ("POST", "/v1/models/picky/predict?slope=1", 422, "Did you mean 'slopes'"),
        ("POST", "/v1/models/absent/predict", 404, "'absent'"),
        ("PUT", "/v1/models/picky/aliases/7", 422, "cannot name an alias"),
        ("DELETE", "/v1/datasets/absent", 404, "'absent'"),
    ],
)
def test_bad_address(client, method, path, status, cause):
    assert cause in refusal(client.request(method, path, json={"data": LINE}), status)
