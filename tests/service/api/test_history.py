"""Where a version came from, where an alias has been, and datasets that expire."""

from datetime import datetime

import pytest

from tests.service.api.helpers import LINE, eventually, fit, fit_body, ok, predict, refusal


def upload(client, table=LINE, **options):
    return ok(client.post("/v1/datasets", json={"data": table}, **options), 201)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        {"kind": "local_polynomial", "bandwidth": {"grid": [1, 2]}},
        {"kind": "kernel_ridge", "gamma": 0.5, "ridge": {"min": 0.01, "max": 1, "count": 3}},
    ],
)
def test_a_version_s_request_fits_the_same_model_again(client, estimator):
    data, held, test = (
        upload(client, {"x": LINE["x"], "y": [y**power for y in LINE["y"]]})["id"] for power in (2, 1, 3)
    )
    fit(client, "traced", data=data, test=test, cv={"scheme": "holdout", "data": held}, estimator=estimator)
    first = ok(client.get("/v1/models/traced"))
    request = first["request"]
    assert (first["dataset"], request["data"], request["test"], request["cv"]["data"]) == (data, data, test, held)
    ok(client.post("/v1/fits", json=request | {"model": "retraced"}), 201)
    again = ok(client.get("/v1/models/retraced"))
    assert [again[name] for name in ("request", "estimator", "test")] == [request, first["estimator"], first["test"]]


def test_a_table_that_was_written_out_is_not_kept(client):
    fit(client, "inline", test=LINE)
    version = ok(client.get("/v1/models/inline"))
    assert version["request"]["estimator"]["bandwidth"] == 1
    assert not {"dataset", "description", "tags"} & version.keys()
    assert not {"data", "test"} & version["request"].keys()


def test_notes_come_with_a_fit_and_can_be_changed_one_by_one(client):
    def notes(version):
        return version.get("description"), version.get("tags")

    fit(client, "noted", description="First\x00 <b>try</b>", tags={"commit": "1a2b", "équipe": ""})
    fit(client, "noted")
    answer = predict(client, "noted@1", X=[1])
    assert notes(ok(client.get("/v1/models/noted@1"))) == ("First\x00 <b>try</b>", {"commit": "1a2b", "équipe": ""})
    assert notes(ok(client.patch("/v1/models/noted@1", json={"tags": {"a": "b"}})))[0].startswith("First")
    ok(client.patch("/v1/models/noted@1", json={"description": ""}))
    listed = ok(client.get("/v1/models/noted/versions"))["items"]
    assert [notes(version) for version in listed] == [(None, None), (None, {"a": "b"})]
    assert predict(client, "noted@1", X=[1]) == answer
    for bad in {"tags": {"a": 1}}, {"tags": dict.fromkeys(map(str, range(51)), "")}, {"description": "x" * 5_001}:
        assert next(iter(bad)) in refusal(client.patch("/v1/models/noted@1", json=bad))
    refusal(client.patch("/v1/models/noted@3", json={}), 404)
    assert "need `model`" in refusal(client.post("/v1/fits", json=fit_body(description="Lost")))


def test_an_alias_keeps_its_history_until_its_model_goes(client):
    alias = "/v1/models/moved/aliases/live"
    fit(client, "moved"), fit(client, "moved")
    refusal(client.get(f"{alias}/history"), 404)
    for version in 1, 2, 2, 1:
        ok(client.put(alias, json={"version": version}))
    refusal(client.put(alias, json={"version": 3}), 404)
    ok(client.delete(alias), 204)
    ok(client.delete("/v1/models/moved@2"), 204)
    first = ok(client.get(f"{alias}/history?limit=3"))
    rest = ok(client.get(f"{alias}/history?cursor={first['next_cursor']}"))
    moves = first["items"] + rest["items"]
    assert ([move["version"] for move in moves], rest["next_cursor"]) == ([None, 1, 2, 1], None)
    times = [datetime.fromisoformat(move["moved_at"]) for move in moves]
    assert times == sorted(times, reverse=True)
    ok(client.delete("/v1/models/moved?all_versions=true"), 204)
    fit(client, "moved")
    refusal(client.get(f"{alias}/history"), 404)


def test_a_dataset_expires_when_asked_and_frees_its_idempotency_key(client):
    brief = {"params": {"expires_in": 0.5}, "headers": {"Idempotency-Key": "brief"}}
    kept, dataset = upload(client), upload(client, **brief)
    made, due = (datetime.fromisoformat(dataset[name]) for name in ("created_at", "expires_at"))
    assert ((due - made).total_seconds(), "expires_at" in kept) == (pytest.approx(0.5, abs=1e-4), False)
    eventually(lambda: client.get(f"/v1/datasets/{dataset['id']}").status_code == 404)
    listed = [item["id"] for item in ok(client.get("/v1/datasets"))["items"]]
    assert (kept["id"] in listed, dataset["id"] in listed) == (True, False)
    assert "no dataset" in refusal(client.post("/v1/fits", json=fit_body(data=dataset["id"])))
    assert upload(client, **brief)["id"] != dataset["id"]
    assert "expires_in" in refusal(client.post("/v1/datasets?expires_in=0", json={"data": LINE}))
