"""Fits on more rows than a fit's memory, or one table, may hold."""

from tests.service.api.helpers import ok, parquet, refusal
from tests.service.running import Server


def test_a_list_of_datasets_may_pass_the_limits_of_one_table(tmp_path):
    with Server(tmp_path, fit_workers=1, fit_memory="256MiB", max_rows=100_000) as server, server.client() as client:
        data = [ok(client.post("/v1/datasets", content=parquet(100_000, 2)), 201)["id"]] * 25
        body = {"model": "m", "data": data, "target": "x1"}
        estimator = {"kind": "kernel_ridge", "bandwidth": 1, "ridge": 1}
        assert "without max_rank needs the whole table" in refusal(
            client.post("/v1/fits?wait=100", json=body | {"estimator": estimator})
        )
        body["estimator"] = estimator | {"max_rank": 20}
        result = ok(client.post("/v1/fits?wait=100", json=body), 201)["result"]
        assert (result["rows"]["used"], result["notices"][0]["code"]) == (2_500_000, "streamed")
        assert client.get("/v1/models/m/plots/fit.svg").status_code == 200
