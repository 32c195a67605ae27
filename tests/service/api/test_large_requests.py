"""What large predictions may take from a real server of 1 GiB: its threads, its time and its memory."""

import io
import json
from contextlib import ExitStack
from http.client import HTTPResponse, IncompleteRead

import numpy as np
import polars as pl
import psutil
import pytest

from kernelwright.service.api.table_replies import ARROW, CSV
from kernelwright.service.settings import MIB
from tests.service.api.helpers import (
    costing_at_most,
    eventually,
    half_sent,
    metric,
    ok,
    parquet,
    predict,
    refusal,
    wavy_body,
)
from tests.service.running import Server

MODELS = {
    "local": (20_000, 4, {"kind": "local_polynomial", "bandwidth": 1}),
    "line": (2_000, 1, {"kind": "local_polynomial", "bandwidth": 0.2}),
    "ridge": (2_000, 4, {"kind": "kernel_ridge", "kernel": "matern12", "bandwidth": 1, "ridge": 0.1}),
}
CACHE = 40 * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"memory": "1GiB", "model_cache": CACHE, "cores": 2, "predict_time_limit": 60, "body_timeout": 2}
    with Server(tmp_path_factory.mktemp("large"), **settings) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with server.client() as connected:
        for name, shape in MODELS.items():
            ok(connected.post("/v1/fits", json=wavy_body(name, *shape)), 201)
        connected.post("/v1/models/line/predict", content=parquet(1, 1), headers={"Accept": CSV}).raise_for_status()
        yield connected


def in_pool(client, **labels):
    return metric(client, "kernelwright_pool_requests", **labels)


def sending(server, path, content):
    return half_sent(server, path, len(content), content)


def test_small_requests_pass_large_ones_and_abandoned_work_stops(server, client):
    large = parquet(500_000, 4)
    with ExitStack() as clients:
        for count in 1, 2, 3:
            clients.enter_context(sending(server, "/v1/models/local/predict", large))
            eventually(lambda count=count: in_pool(client, lane="large") == count)
        assert (in_pool(client, state="running"), in_pool(client, state="waiting")) == (2, 1)
        row = {"X": [[0, 0, 0, 0]]}
        assert predict(client, "local", **row, interval={})["lower"]
        assert client.post("/v1/models/local/predict", json=row, headers={"Accept": CSV}).text.startswith("prediction")
        ok(client.post("/v1/models/local/score", json=row | {"y": [0]}))
        ok(client.post("/v1/datasets", content=b"x,y\n1,2\n"), 201)
        assert in_pool(client, lane="large") == 3
    with costing_at_most(server, seconds=3, memory=50 * MIB):
        eventually(lambda: in_pool(client) == 0)
    assert metric(client, "kernelwright_model_request_seconds_count", model="local", status="499") == 3
    assert metric(client, "kernelwright_model_rows_total", model="local") == 2
    assert "traceback" not in server.log


def test_the_estimate_counts_intervals_and_slopes(server, client):
    """A plain prediction of these rows would be admitted."""
    with Server(server.data_dir, fit_workers=0, cores=1, predict_time_limit=5) as hurried, hurried.client() as other:
        rows = parquet(300_000, 4)
        for wishes in "level=0.9", "level=0.9&slopes=true":
            detail = refusal(other.post(f"/v1/models/ridge/predict?{wishes}", content=rows))
            assert detail.startswith("Predicting 300,000 rows would take about")
        assert len(ok(other.post("/v1/models/ridge/predict?level=0.9", content=parquet(1_000, 4)))["lower"]) == 1_000
        with sending(hurried, "/v1/models/ridge/predict", rows):
            eventually(lambda: in_pool(other, lane="large") or metric(other, "kernelwright_model_rows_total") > 1_000)


def test_five_million_rows_with_slopes_stay_within_the_memory(server, client):
    with (
        costing_at_most(server, seconds=60, memory=400 * MIB),
        client.stream("POST", "/v1/models/line/predict?slopes=true", content=parquet(5_000_000, 1)) as reply,
    ):
        assert reply.status_code == 200
        assert sum(part.count(b",") for part in reply.iter_bytes()) == pytest.approx(10_000_000, abs=10)


def resident(server):
    return psutil.Process(server.process.pid).memory_info().rss


def test_what_cannot_fit_in_the_memory_is_refused_and_let_go(server, client):
    before = resident(server)
    for rows, setting in (3_500_000, "KERNELWRIGHT_MEMORY"), (5_000_000, "KERNELWRIGHT_MAX_CELLS"):
        assert setting in refusal(client.post("/v1/models/ridge/predict?slopes=true", content=parquet(rows, 4)))
    eventually(lambda: resident(server) < before + 20 * MIB, seconds=10)


def test_chunks_and_pieces_join_row_for_row(client):
    x = np.linspace(-3, 3, 150_001)
    gaps, far = [0, 65_535, 65_536, 150_000], [1, 70_000, 140_000]
    x[gaps], x[far] = np.nan, 4.5
    body = json.dumps({"data": {"x0": [None if np.isnan(value) else value for value in x], "id": list(range(len(x)))}})
    path = "/v1/models/line/predict?slopes=true&level=0.9"
    reply = client.post(path, content=body)
    found, some = ok(reply), [*far, *range(2, len(x), 7_001)]
    assert reply.headers["transfer-encoding"] == "chunked"
    assert (found["flags"]["missing_input"], found["flags"]["extrapolated"]) == (gaps, far)
    alone = predict(client, "line", X=x[some].tolist(), slopes=True, interval={"level": 0.9})
    for name in "predictions", "lower", "upper":
        assert [found[name][row] for row in some] == pytest.approx(alone[name], abs=1e-6)
    assert [found["slopes"]["x0"][row] for row in some] == pytest.approx(alone["slopes"]["x0"], abs=1e-6)
    for media_type, read in (CSV, pl.read_csv), (ARROW, pl.read_ipc_stream):
        table = read(io.BytesIO(client.post(f"{path}&keep=id", content=body, headers={"Accept": media_type}).content))
        assert table["id"].cast(pl.Int64).to_list() == list(range(len(x)))
        assert (table["prediction"].to_list(), table["upper"].to_list()) == (found["predictions"], found["upper"])
        assert table["flags"].is_not_null().arg_true().to_list() == sorted(gaps + far)


def test_a_client_that_does_not_read_is_dropped(server, client):
    with sending(server, "/v1/models/line/predict", parquet(1_500_000, 1)) as connection:
        eventually(lambda: "read too little of its reply" in server.log)
        with HTTPResponse(connection) as reply:
            reply.begin()
            with pytest.raises(IncompleteRead):
                reply.read()


def test_intervals_on_many_models_stay_within_the_cache(server, client):
    names, sizes = [f"many-{index}" for index in range(6)], []
    for name in names:
        ok(client.post("/v1/fits", json=wavy_body(name, *MODELS["ridge"])), 201)
        assert predict(client, name, X=[[0, 0, 0, 0]], interval={})["lower"]
        eventually(lambda: CACHE / 3 < metric(client, "kernelwright_model_cache_bytes") <= CACHE)
        sizes.append(resident(server))
    eventually(lambda: resident(server) < sizes[0] + CACHE, seconds=10)
