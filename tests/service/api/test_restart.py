"""One server is filled, stopped by SIGTERM with requests in hand, damaged, and started again."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.service.api.helpers import eventually, fit, half_sent, ok, predict, refusal, slow_body, status_of
from tests.service.running import Server

ROWS = range(24)
TABLE = {
    "x": [row * 7 % 24 / 4 for row in ROWS],
    "day": [f"2024-03-{row + 1:02}" for row in ROWS],
    "site": ["abc"[row % 3] for row in ROWS],
    "y": [row * 5 % 7 + row / 8 for row in ROWS],
    "ill": [row % 5 < 2 for row in ROWS],
}
KINDS = {
    "smoother": {"kind": "nadaraya_watson", "kernel": "epanechnikov", "bandwidth": [3, 9, 1]},
    "polynomial": {"kind": "local_polynomial"},
    "ridge": {"kind": "kernel_ridge"},
    "matern": {"kind": "kernel_ridge", "kernel": "matern32", "bandwidth": 3, "ridge": 0.1, "max_rank": 8},
    "descent": {"kind": "kernel_ridge", "bandwidth": 3, "ridge": 0.1, "descent": {"steps": 20}},
    "logistic": {"kind": "kernel_logistic", "bandwidth": 3, "ridge": 0.1},
}


def answers(client, name):
    extras = {} if name == "logistic" else {"interval": {}, "slopes": True}
    return predict(client, f"{name}@live", data=TABLE, **extras), ok(client.get(f"/v1/models/{name}"))


def stop_while_busy(server, client):
    """The statuses of a request that was being sent and of one that was waiting for a fit, and the exit status."""
    with ThreadPoolExecutor(1) as thread, half_sent(server, "/v1/models/damaged/predict", 10, b'{"X":') as sending:
        waiting = thread.submit(client.post, "/v1/fits", json=slow_body("unfinished"))
        eventually(lambda: ok(client.get("/v1/fits?state=running"))["items"])
        server.process.terminate()
        waited = waiting.result()
        sending.sendall(b" [1]}")
        return SimpleNamespace(sent=status_of(sending), waited=waited, exit=server.process.wait(60))


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("restarted")
    with Server(folder, fit_workers=1) as server:
        with server.client() as client:
            fit(client, "damaged")
            (file,) = (path for path in (folder / "models").rglob("*") if path.is_file())
            for name, estimator in KINDS.items():
                target = "ill" if name == "logistic" else "y"
                fit(client, name, data=TABLE, target=target, features=["x", "day", "site"], estimator=estimator)
                ok(client.put(f"/v1/models/{name}/aliases/live", json={"version": 1}))
            before = {name: answers(client, name) for name in KINDS}
            stop = stop_while_busy(server, client)
        server.stop()
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
        with server.start().client() as client:
            yield SimpleNamespace(client=client, before=before, stop=stop)


def test_sigterm_drains_and_leaves_the_fit_to_run_again(restarted):
    stop, client = restarted.stop, restarted.client
    assert (stop.sent, stop.waited.status_code, stop.exit) == (200, 202, 0)
    where = stop.waited.headers["location"]
    eventually(lambda: ok(client.get(where))["state"] == "running")
    assert ok(client.post(f"{where}/cancel"))["attempts"] == 1


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_predicts_as_before(restarted, name):
    assert answers(restarted.client, name) == restarted.before[name]


def test_a_damaged_file_is_named_and_can_be_replaced(restarted):
    client = restarted.client
    reply = client.post("/v1/models/damaged/predict", json={"X": [1]})
    assert "damaged@1" in refusal(reply, 500)
    assert reply.json()["code"] == "damaged_file"
    assert "does not load" in refusal(client.put("/v1/models/damaged/aliases/live", json={"version": 1}), 409)
    fit(client, "damaged")
    assert predict(client, "damaged", X=[1])["version"] == 2
    ok(client.delete("/v1/models/damaged@1"), 204)
