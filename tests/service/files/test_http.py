import csv
import io
import json

import numpy as np
import polars as pl
import pytest

from tests.service.files.helpers import parquet, workbook
from tests.service.running import Server

FRAME = pl.DataFrame({"x": [0.5, 1.5, 2.5, 3.5, 4.5], "=city": ["a", "b", "a", "b", "a"], "y": [1.0, 3, 2.5, 5, 4]})
ARROW = "application/vnd.apache.arrow.stream"


FILES = {
    "csv": FRAME.write_csv().encode(),
    "european": FRAME.write_csv(separator=";", decimal_comma=True).encode("utf-16"),
    "xlsx": workbook({"Data": [FRAME.columns, *FRAME.rows()]}, strings_to_formulas=False),
    "parquet": parquet(FRAME),
    "arrow": FRAME.write_ipc(None).getvalue(),
}


@pytest.fixture(scope="module")
def model(client):
    estimator = {"kind": "nadaraya_watson", "bandwidth": 1}
    request = {"model": "files", "data": FRAME.to_dicts(), "target": "y", "estimator": estimator}
    assert client.post("/v1/fits", json=request).status_code == 201
    return "/v1/models/files"


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "content_type", [None, "application/x-www-form-urlencoded", "text/csv", "application/vnd.ms-excel", "a form"]
)
def test_the_bytes_decide_the_format(client, kind, content_type):
    raw = {"content": FILES[kind], "headers": {"Content-Type": content_type} if content_type else {}}
    reply = client.post(
        "/v1/datasets", **({"files": {"file": ("a.txt", FILES[kind])}} if content_type == "a form" else raw)
    )
    assert reply.status_code == 201, reply.text
    assert reply.json()["preview"] == FRAME.to_dict(as_series=False)


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("action", ["predict", "score"])
def test_a_file_is_answered_as_json_is(client, model, kind, action):
    expected = client.post(f"{model}/{action}", json={"data": FRAME.to_dicts()}).raise_for_status().json()
    for sent in {"content": FILES[kind]}, {"files": {"file": FILES[kind]}}:
        assert {"notices": []} | client.post(f"{model}/{action}", **sent).json() == expected | {"notices": []}


def test_columns_are_matched_by_name_in_any_case(client, model):
    expected = client.post(f"{model}/predict", json={"data": {"x": [2], "=city": ["b"]}}).json()["predictions"]
    assert client.post(f"{model}/predict", content="=CITY , Other, X \nb,7,2\n").json()["predictions"] == expected


def test_an_ambiguity_is_settled_in_the_query_or_the_form(client):
    body = b"day,y\n03/04/2026,1\n"
    refusal = client.post("/v1/datasets", content=body)
    assert refusal.status_code == 422
    assert "dates=dmy or dates=mdy" in refusal.json()["detail"]
    assert client.post("/v1/datasets?dates=dmy", content=body).json()["preview"]["day"] == ["2026-04-03"]
    form = client.post("/v1/datasets", data={"dates": "mdy"}, files={"file": body})
    assert form.json()["preview"]["day"] == ["2026-03-04"]
    assert "dates" in client.post("/v1/datasets?date=dmy", content=body).json()["detail"]


@pytest.mark.parametrize(("accept", "read"), [("text/csv", pl.read_csv), (ARROW, pl.read_ipc_stream)])
def test_predictions_come_as_a_table(client, model, accept, read):
    path, body = f"{model}/predict?interval=prediction&slopes=true", "Rows\nx,=city\n1,a\n,a\n9,c\n"
    expected = client.post(path, content=body).json()
    reply = client.post(path, content=body, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(accept)
    assert read(reply.content).to_dict(as_series=False) == {
        "prediction": expected["predictions"],
        "lower": expected["lower"],
        "upper": expected["upper"],
        "slope_x": expected["slopes"]["x"],
        "lower_slope_x": expected["lower_slopes"]["x"],
        "upper_slope_x": expected["upper_slopes"]["x"],
        "flags": [None, "missing_input", "extrapolated unseen_category"],
        "row": [3, 4, 5],
    }
    assert json.loads(reply.headers["Kernelwright-Notices"]) == expected["notices"] != []


def test_a_name_in_a_csv_reply_stays_text(client):
    name = 'a";=1+1,\n@b'
    request = {"model": "formula", "data": {name: [1, 2, 3], "y": [1, 2, 4]}, "target": "y"}
    client.post("/v1/fits", json=request | {"estimator": {"kind": "nadaraya_watson"}}).raise_for_status()
    reply = client.post("/v1/models/formula/predict", json={"X": [1], "slopes": True}, headers={"Accept": "text/csv"})
    assert next(csv.reader(io.StringIO(reply.text))) == ["prediction", "slope_a\";'=1+1,\n'@b", "flags"]


def test_a_refused_file_leaves_nothing_behind(tmp_path):
    stray = workbook({"Data": [["a"], [1]]}, lambda book: book.worksheets()[0].write("XFD1048576", 1))
    refused = [
        *((FILES[kind][:-40], "cut short") for kind in ("xlsx", "parquet", "arrow")),
        (FILES["csv"][:-6], "cut short"),
        (np.random.default_rng(0).bytes(2000), "known format"),
        (stray, "would expand"),
        (parquet(pl.DataFrame({"a": ["x" * 10**7]})), "would expand"),
        (parquet(pl.DataFrame({"a": np.zeros(1001)})), "1,001 rows"),
        (b"a\n" + b"1\n" * 1001, "1,001 rows"),
    ]
    with Server(tmp_path, max_body="1MB", max_rows=1000, fit_workers=0) as server, server.client() as client:
        for body, message in refused:
            reply = client.post("/v1/datasets", content=body)
            assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")
            assert message in reply.json()["detail"]
        assert client.get("/v1/datasets").json()["items"] == []
    assert list(tmp_path.rglob("*.joblib*")) == []
