import pytest

from tests.service.api.helpers import fit, fit_body, ok, predict, refusal, upload
from tests.service.running import Server

FIRST = {"x": [0, 1, 2], "site": ["a", "b", None], "y": [1, 4, 2], "note": [1, 2, 3]}
SECOND = {"y": [7, 3, 5], "site": ["c", "b", "a"], "x": [3, 4, 5], "note": ["p", "q", "r"], "extra": [1, 1, 1]}
EMPTY_SITE = {"x": [6], "site": [None], "y": [2]}
WHOLE = {name: FIRST[name] + SECOND[name] + EMPTY_SITE[name] for name in EMPTY_SITE}


def test_parts_fit_predict_and_score_as_the_whole_does(client):
    ids = [upload(client, part) for part in (FIRST, SECOND, EMPTY_SITE)]
    parts = fit(client, "in-parts", data=ids, test=ids, features=["x", "site"])["result"]
    assert parts["test"] == fit(client, "in-one", data=WHOLE, test=WHOLE)["result"]["test"]
    assert predict(client, "in-parts", data=ids)["predictions"] == predict(client, "in-one", data=WHOLE)["predictions"]
    assert ok(client.post("/v1/models/in-one/score", json={"data": ids}))["mse"] == pytest.approx(parts["test"]["mse"])
    version = ok(client.get("/v1/models/in-parts"))
    assert version["datasets"] == version["request"]["data"] == ids
    kept = client.post("/v1/models/in-one/predict?keep=note", json={"data": ids[:2]}, headers={"Accept": "text/csv"})
    assert "'note' holds labels in part 2" in refusal(kept)


@pytest.mark.parametrize(
    ("column", "words"),
    [("note", "'note' holds labels in part 2 (dataset {1})"), ("extra", "{0}) has no column 'extra'")],
)
def test_parts_that_disagree_on_a_used_column_are_refused(client, column, words):
    ids = [upload(client, FIRST), upload(client, SECOND)]
    assert words.format(*ids) in refusal(client.post("/v1/fits", json=fit_body(data=ids, features=["x", column])))


@pytest.mark.parametrize(("entry", "words"), [("absent", "no dataset 'absent'"), (3, "each entry")])
def test_each_entry_must_be_a_dataset(client, entry, words):
    assert words in refusal(client.post("/v1/fits", json=fit_body(data=[upload(client, FIRST), entry])))


def test_the_limits_hold_for_a_list_that_is_read_whole_and_a_queued_fit_keeps_each_part(tmp_path):
    with Server(tmp_path, max_rows=6, fit_workers=0) as server, server.client() as client:
        ids = [upload(client, FIRST) for _ in range(3)]
        assert "9 rows" in refusal(client.post("/v1/fits", json=fit_body(data=ids[0], test=ids)))
        queued = ok(client.post("/v1/fits?wait=0", json=fit_body(data=ids[:2])), 202)["id"]
        assert queued in refusal(client.delete(f"/v1/datasets/{ids[1]}"), 409)
