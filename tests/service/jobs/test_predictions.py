import numpy as np
import polars as pl
import pytest

from kernelwright.service.api.table_replies import ARROW
from tests.service.api.helpers import LINE, eventually, fit, ok, parquet, refusal, upload, wavy_body
from tests.service.jobs.driving import frozen, workers
from tests.service.running import Server

URL = "/v1/predictions"


def answers(client, record):
    url = f"/v1/datasets/{record['result']['dataset']}/rows"
    return pl.read_ipc_stream(client.get(url, headers={"Accept": ARROW}).content)


def test_the_answers_are_those_of_a_request_in_the_input_s_order(client):
    ok(client.post("/v1/fits", json=wavy_body("behind", 40, 2, {"kind": "kernel_ridge", "bandwidth": 1})), 201)
    ids = [ok(client.post("/v1/datasets", content=parquet(rows, 2)), 201)["id"] for rows in (70_000, 9)]
    ids.append(upload(client, {"x1": [0, None], "x0": [99, 1]}))
    asked = {"data": ids, "interval": {"kind": "prediction"}, "slopes": True, "quantiles": [0.1]}
    reply = client.post(URL, json=asked | {"model": "behind", "keep": "*"})
    record = ok(reply, 201)
    direct = client.post("/v1/models/behind/predict?keep=*", json=asked, headers={"Accept": ARROW})
    found, expected = answers(client, record), pl.read_ipc_stream(direct.content)
    assert found.columns == expected.columns
    assert found["flags"].equals(expected["flags"])
    np.testing.assert_allclose(found.drop("flags").to_numpy(), expected.drop("flags").to_numpy(), atol=1e-9)
    assert (record["progress"], record["result"]["rows"], record["result"]["flags"]["missing_input"]) == (1, 70_011, 1)
    assert ok(client.get(reply.headers["Location"])) == ok(client.get(URL))["items"][0] == record
    refusal(client.get(f"/v1/fits/{record['id']}"), 404)
    assert record["id"] not in client.get("/v1/fits").text
    assert "already succeeded" in refusal(client.post(f"{URL}/{record['id']}/cancel"), 409)


def test_a_classifier_s_answers_keep_their_names_and_can_expire(client):
    fit(client, "behind-labels", data=LINE | {"y": list("aaabbb")}, estimator={"kind": "kernel_logistic"})
    body = {"model": "behind-labels", "data": upload(client, {"x": [0, 5], "label": ["p", "q"]}), "keep": ["label"]}
    record = ok(client.post(URL, json=body | {"expires_in": 600}), 201)
    assert answers(client, record).select("input_label", "label").rows() == [("p", "a"), ("q", "b")]
    assert "expires_at" in ok(client.get(f"/v1/datasets/{record['result']['dataset']}"))


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"data": LINE}, 422, "POST /v1/datasets"),
        ({"data": None}, 422, "data"),
        ({"model": "absent"}, 404, "absent"),
        ({"keep": ["absent"]}, 422, "'absent'"),
        ({"quantiles": [2]}, 422, "quantile"),
    ],
)
def test_bad_requests_are_refused(client, change, status, words):
    fit(client, "behind-line")
    body = {"model": "behind-line", "data": upload(client, LINE)}
    assert words in refusal(client.post(URL, json=body | change), status)


def test_a_failure_names_its_prediction(client):
    fit(client, "behind-line")
    reply = client.post(URL, json={"model": "behind-line", "data": upload(client, {"z": [1]})})
    assert "'x'" in refusal(reply)
    assert ok(client.get(f"{URL}/{reply.json()['prediction']}"))["state"] == "failed"


def test_a_prediction_outlives_the_server_and_holds_what_it_needs(tmp_path):
    server = Server(tmp_path, fit_workers=1)
    with server, server.client() as client:
        fit(client, "m")
        body, key = {"model": "m", "data": upload(client, LINE)}, {"Idempotency-Key": "once"}
        with frozen(workers(server.process)):
            first, again, other = (
                ok(client.post(f"{URL}?wait=0", json=body, headers=headers), 202)["id"] for headers in (key, key, {})
            )
            assert first == again != other
            eventually(lambda: ok(client.get(f"{URL}/{first}"))["state"] == "running")
            refusal(client.post(f"/v1/fits/{other}/cancel"), 404)
            assert ok(client.get(f"{URL}/{other}"))["state"] == "queued"
            assert ok(client.post(f"{URL}/{other}/cancel"))["state"] == "cancelled"
            for needed in (f"/v1/datasets/{body['data']}", "/v1/models/m@1"):
                assert f"Prediction {first} still needs" in refusal(client.delete(needed), 409)
            server.kill()
    with server, server.client() as client:
        record = ok(client.get(f"{URL}/{first}?wait=60"))
        assert (record["attempts"], len(answers(client, record))) == (2, 6)
        assert len(ok(client.get("/v1/datasets"))["items"]) == 2
        ok(client.delete("/v1/models/m@1"), 204)


def test_what_is_too_long_for_a_request_runs_in_the_background_with_progress(tmp_path):
    with Server(tmp_path, fit_workers=1, predict_time_limit=10, cores=1) as server, server.client() as client:
        estimator = {"kind": "kernel_ridge", "kernel": "matern32", "bandwidth": 1, "ridge": 1}
        ok(client.post("/v1/fits", json=wavy_body("m", 2_000, 4, estimator)), 201)
        data = [ok(client.post("/v1/datasets", content=parquet(50_000, 4)), 201)["id"]] * 40
        assert f"POST {URL}" in refusal(client.post("/v1/models/m/predict", json={"data": data}))
        url = client.post(f"{URL}?wait=0", json={"model": "m", "data": data}).headers["Location"]
        eventually(lambda: 0 < ok(client.get(url))["progress"] < 1)
        assert ok(client.post(f"{url}/cancel"))["state"] == "cancelled"
        assert len(ok(client.get("/v1/datasets"))["items"]) == 1
