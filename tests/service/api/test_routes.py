import io
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.service.api.helpers import (
    LINE,
    eventually,
    fit,
    fit_body,
    level_body,
    ok,
    predict,
    refusal,
    slow_body,
)

TUNED = {"kind": "nadaraya_watson", "bandwidth": {"grid": [0.5, 1, 2]}}


def test_a_fit_its_model_and_their_cv_agree(client):
    reply = client.post("/v1/fits", json=fit_body("agree", estimator=TUNED, cv={"folds": 3}, test=LINE))
    done = ok(reply, 201)
    assert (done["state"], done["progress"], done["result"]["version"]) == ("succeeded", 1, 1)
    assert ok(client.get(reply.headers["location"])) == done
    assert ok(client.get("/v1/fits?model=agree&state=succeeded"))["items"] == [done]
    model = ok(client.get("/v1/models/agree"))
    assert done["result"].items() <= model.items()
    assert model["inputs"] == [{"name": "x", "type": "number", "min": 0, "max": 5}]
    cv = ok(client.get("/v1/models/agree/cv"))
    assert cv == ok(client.get(f"/v1/fits/{done['id']}/cv"))
    assert [len(candidate["fold_errors"]) for candidate in cv["candidates"]] == [3, 3, 3]
    assert min(candidate["error"] for candidate in cv["candidates"]) == model["cv"]["mse"]
    assert ok(client.post("/v1/models/agree/score", json={"data": LINE}))["mse"] == model["test"]["mse"]


def test_a_fit_without_a_name_keeps_only_its_results(client):
    done = fit(client, estimator=TUNED)
    assert "version" not in done["result"]
    assert len(ok(client.get(f"/v1/fits/{done['id']}/cv"))["candidates"]) == 3


def test_a_long_fit_is_followed_and_cancelled(client):
    reply = client.post("/v1/fits?wait=0", json=slow_body("cancelled"))
    assert ok(reply, 202)["state"] in ("queued", "running")
    where = reply.headers["location"]
    eventually(lambda: ok(client.get(where))["progress"] > 0)
    assert "running" in refusal(client.get(f"{where}/cv"), 409)
    assert ok(client.post(f"{where}/cancel"))["state"] == "cancelled"
    refusal(client.get("/v1/models/cancelled"), 404)
    assert "succeeded" in refusal(client.post(f"/v1/fits/{fit(client)['id']}/cancel"), 409)


def test_versions_aliases_and_deletion(client):
    def level(ref):
        return predict(client, ref, X=[1])["predictions"][0]

    for value in (10, 20, 30):
        ok(client.post("/v1/fits", json=level_body("life", value)), 201)
        assert level("life") == value
    for version in (2, 1):
        ok(client.put("/v1/models/life/aliases/production", json={"version": version}))
        assert level("life@production") == level(f"life@{version}") == 10 * version
    refusal(client.put("/v1/models/life/aliases/production", json={"version": 9}), 404)
    assert "production" in refusal(client.delete("/v1/models/life@1"), 409)
    assert "all_versions" in refusal(client.delete("/v1/models/life"))
    refusal(client.delete("/v1/models/life@1?all_versions=true"))
    ok(client.delete("/v1/models/life@3"), 204)
    assert level("life") == 20
    refusal(client.post("/v1/models/life@3/predict", json={"X": [1]}), 404)
    ok(client.delete("/v1/models/life/aliases/production"), 204)
    refusal(client.post("/v1/models/life@production/predict", json={"X": [1]}), 404)
    ok(client.delete("/v1/models/life?all_versions=true"), 204)
    refusal(client.post("/v1/models/life/predict", json={"X": [1]}), 404)
    assert fit(client, "life")["result"]["version"] == 4


@pytest.mark.parametrize("path", ["/v1/fits", "/v1/models", "/v1/models/paged0/versions", "/v1/datasets"])
def test_pages_add_up_to_the_list(client, path):
    for number in range(3):
        fit(client, f"paged{number}")
        fit(client, "paged0")
        ok(client.post("/v1/datasets", json={"data": LINE}), 201)
    first = ok(client.get(path, params={"limit": 2}))
    second = ok(client.get(path, params={"limit": 1, "cursor": first["next_cursor"]}))
    assert first["items"] + second["items"] == ok(client.get(path, params={"limit": 1000}))["items"][:3]
    assert ok(client.get("/v1/models/paged0/versions"))["next_cursor"] is None


def test_every_form_of_table_gives_the_same_answers(client):
    table = {"a": [0, 1, 2, 3], "b": [5, 3, 4, 1], "y": [1, 2, 4, 8]}
    dataset = ok(client.post("/v1/datasets", json={"data": table}), 201)
    assert [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]] == [
        (name, "number", 0) for name in table
    ]
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    matrix = [[row["a"], row["b"]] for row in rows]
    queries = [
        {"data": table},
        {"data": {"b": table["b"], "a": table["a"]}},
        {"data": rows},
        {"data": [{"b": b, "a": a} for a, b in matrix]},
        {"data": dataset["id"]},
        {"X": matrix},
        {"X": matrix, "slopes": False},
    ]
    answers = set()
    for data in (table, rows, dataset["id"]):
        fit(client, "forms", data=data)
        answers |= {tuple(predict(client, "forms", **query)["predictions"]) for query in queries}
    fit(client, "forms", data=None, target="y", X=matrix, y=table["y"])
    assert answers == {tuple(predict(client, "forms", X=matrix)["predictions"])}
    ok(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
    refusal(client.get(f"/v1/datasets/{dataset['id']}"), 404)
    assert predict(client, "forms@3", X=matrix)["version"] == 3


def test_rows_without_an_answer_are_null_and_flagged(client):
    fit(client, "window", estimator={"kind": "nadaraya_watson", "kernel": "epanechnikov", "bandwidth": 2})
    found = predict(client, "window", data={"x": [2.5, 90, None]}, interval={"kind": "prediction"}, slopes=True)
    assert found["flags"] == {"extrapolated": [1], "empty_window": [1], "missing_input": [2]}
    assert found["lower"][0] < found["predictions"][0] == pytest.approx(6) and found["upper"][0] > 6  # noqa: PT018
    for values in (found["predictions"], found["lower"], found["upper"], found["slopes"]["x"]):
        assert values[1:] == [None, None]


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", None])
def test_json_needs_no_content_type(client, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    ok(client.post("/v1/fits", content=b"\xef\xbb\xbf " + json.dumps(fit_body("bare")).encode(), headers=headers), 201)
    ok(client.post("/v1/models/bare/predict", content=b'{"X": [1]}', headers=headers))


@pytest.mark.parametrize("first", ["{id}", "[1]", "[2020] sales", '["a"]', "[mm]", "{}x"])
def test_a_csv_that_opens_with_a_bracket_is_not_json(client, first):
    dataset = ok(client.post("/v1/datasets", content=f"{first},y\n1,2\n3,4\n"), 201)
    assert (dataset["rows"], len(dataset["columns"])) == (2, 2)


@pytest.mark.parametrize(
    ("accept", "read"), [("text/csv", pl.read_csv), ("application/vnd.apache.arrow.stream", pl.read_ipc_stream)]
)
def test_a_file_reply_carries_the_readers_notices(client, accept, read):
    fit(client, "noticed")
    file = "Résumé of the survey\n\nx;note\n1,5;a\n2,5;b\n"
    as_json = ok(client.post("/v1/models/noticed/predict", content=file))
    reply = client.post("/v1/models/noticed/predict", content=file, headers={"Accept": accept})
    assert read(io.BytesIO(reply.content))["prediction"].to_list() == as_json["predictions"]
    assert reply.headers["kernelwright-notices"].isascii()
    assert json.loads(reply.headers["kernelwright-notices"]) == as_json["notices"] != []


def test_a_retried_fit_makes_one_version(client):
    def send(body):
        return client.post("/v1/fits", json=body, headers={"Idempotency-Key": "fit-once"})

    with ThreadPoolExecutor(4) as threads:
        replies = [*threads.map(send, [fit_body("once")] * 4), send(fit_body("once"))]
    assert len({ok(reply, 201)["id"] for reply in replies}) == 1
    assert "fit-once" in refusal(send(level_body("once", 1)))
    assert len(ok(client.get("/v1/models/once/versions"))["items"]) == 1


def test_a_retried_upload_makes_one_dataset(client):
    def send(file, **options):
        return client.post("/v1/datasets", files={"file": file}, params=options, headers={"Idempotency-Key": "upload"})

    assert ok(send(b"x,y\n1,2\n"), 201) == ok(send(b"x,y\n1,2\n"), 201)
    refusal(send(b"x,y\n1,3\n"))
    assert "idempotency" in refusal(send(b"x,y\n1,2\n", delimiter=";"))


def test_a_large_fit_names_the_columns_that_its_test_table_has(client):
    data = {"time": list(range(140_000)), "y": [0] * 140_000}
    reply = client.post("/v1/fits", json=fit_body(data=data, test={"tme": [1], "y": [1]}))
    assert "the column 'time'; the table has 'tme', 'y'" in refusal(reply)


@pytest.mark.parametrize(("bare", "quoted"), [("k1", '"k1"'), ('a"b\\', r'"a\"b\\"')])
def test_an_idempotency_key_is_the_same_in_quotes(client, bare, quoted):
    def made(key):
        return ok(client.post("/v1/datasets", json={"data": {"x": [1]}}, headers={"Idempotency-Key": key}), 201)["id"]

    assert made(bare) == made(quoted) != made(f"{quoted}x")
